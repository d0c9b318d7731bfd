"""Ridge regression from pooled embeddings to labels, with exact leave-one-group-out scores.

A group is a set of businesses that must be left out together. Most hold one business.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

# Penalties to try, as multiples of the mean eigenvalue of the embeddings' scatter matrix.
PENALTIES = np.geomspace(0.01, 100, 17)
MIN_GROUPS = 3
ROWS_AT_ONCE = 8192


@dataclass
class Ridge:
    """Scores are `embeddings @ projection + offset`: how far each label's probability is from its base rate."""

    projection: np.ndarray
    offset: np.ndarray
    left_out_scores: np.ndarray
    """For each bag given, its score from a fit that never saw its group."""


def fit_ridge(
    embeddings: np.ndarray,
    truth: np.ndarray,
    photos: np.ndarray,
    groups: np.ndarray,
    validation_rows: np.ndarray,
    bags: np.ndarray,
    bag_groups: np.ndarray,
) -> Ridge:
    """Fit each label on the businesses for which it is known. Choose its penalty on `validation_rows`.

    The Gram matrix of all businesses is computed once. Each pattern of unknown answers then subtracts its
    unknown rows from it, so no matrix to decompose is larger than the embedding width.
    """
    known, labels = ~np.isnan(truth), truth.shape[1]
    usable = known.any(axis=1)
    basis = None
    if 0 < usable.sum() < embeddings.shape[1]:
        # With fewer businesses than dimensions, it is cheaper to work in their span, where the solution lies.
        basis = np.linalg.qr(embeddings[usable].T.astype(np.float64)).Q
        embeddings, bags = embeddings @ basis, bags @ basis

    weights = photos / (photos + 1)  # the mean of few photos is a noisy picture of a business
    whole_gram = _gram(embeddings, weights, usable)
    is_left_out = validation_rows | np.isin(groups, bag_groups)
    ridge = Ridge(np.zeros((embeddings.shape[1], labels)), np.zeros(labels), np.zeros((len(bags), labels)))
    for rows, columns in _patterns(known):
        if len(np.unique(groups[rows])) < MIN_GROUPS:
            continue
        if rows.sum() > usable.sum() / 2:
            gram = whole_gram - _gram(embeddings, weights, usable & ~rows)
        else:
            gram = _gram(embeddings, weights, rows)
        targets = np.nan_to_num(truth[:, columns] - truth[rows][:, columns].mean(axis=0))
        fit = _Regression(embeddings, targets, weights * rows, gram)
        left_out = _LeftOut(fit, rows & is_left_out, groups)
        penalty = left_out.best_penalty(validation_rows[rows & is_left_out])
        ridge.projection[:, columns], ridge.offset[columns] = fit.coefficients(penalty)
        ridge.left_out_scores[:, columns] = left_out.scores(bags, bag_groups, penalty)
    if basis is not None:
        ridge.projection = basis @ ridge.projection
    return ridge


def _patterns(known: np.ndarray) -> Iterator[tuple[np.ndarray, list[int]]]:
    """Each different mask of known businesses, with the labels that have it."""
    columns: dict[bytes, list[int]] = {}
    for label, rows in enumerate(known.T):
        columns.setdefault(np.packbits(rows).tobytes(), []).append(label)
    return ((known[:, labels[0]], labels) for labels in columns.values())


def _gram(embeddings: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    gram, row_numbers = np.zeros((embeddings.shape[1],) * 2), np.flatnonzero(rows)
    for start in range(0, len(row_numbers), ROWS_AT_ONCE):
        chunk = row_numbers[start : start + ROWS_AT_ONCE]
        weighted = embeddings[chunk] * np.sqrt(weights[chunk])[:, None]
        gram += weighted.T @ weighted
    return gram


class _Regression:
    """A weighted regression with a free intercept, diagonalised so that any penalty is cheap to solve for."""

    def __init__(self, embeddings: np.ndarray, targets: np.ndarray, weights: np.ndarray, gram: np.ndarray) -> None:
        self.embeddings, self.weights, self.total_weight = embeddings, weights, weights.sum()
        self.centre = weights @ embeddings / self.total_weight
        self.target_centre = weights @ targets / self.total_weight
        self.targets = targets - self.target_centre
        spectrum, self.axes = np.linalg.eigh(gram - self.total_weight * np.outer(self.centre, self.centre))
        self.spectrum = spectrum.clip(0)
        self.rotated_targets = self.axes.T @ ((weights[:, None] * self.targets).T @ embeddings).T
        rank = min(np.count_nonzero(weights), len(spectrum))
        self.penalties = PENALTIES * max(self.spectrum.sum() / rank, 1e-12)

    def rotated_coefficients(self, penalty: float) -> np.ndarray:
        return self.rotated_targets / (self.spectrum + penalty)[:, None]

    def coefficients(self, penalty: float) -> tuple[np.ndarray, np.ndarray]:
        projection = self.axes @ self.rotated_coefficients(penalty)
        return projection, self.target_centre - self.centre @ projection


class _LeftOut:
    """Leave-one-group-out predictions for these rows, from the regression's hat matrix and with no refit."""

    def __init__(self, fit: _Regression, rows: np.ndarray, groups: np.ndarray) -> None:
        self._fit = fit
        self._sqrt_weights = np.sqrt(fit.weights[rows])[:, None]
        self._features = self._sqrt_weights * (fit.embeddings[rows] - fit.centre) @ fit.axes
        self._targets = self._sqrt_weights * fit.targets[rows]
        self._group_rows = _rows_by_group(groups[rows])
        by_size: dict[int, list[np.ndarray]] = {}
        for group_rows in self._group_rows.values():
            by_size.setdefault(len(group_rows), []).append(group_rows)
        self._equal_sized_groups = [np.array(same_size) for same_size in by_size.values()]

    def residuals(self, penalty: float) -> np.ndarray:
        fit = self._fit
        residuals = self._targets - self._features @ fit.rotated_coefficients(penalty)
        for group_rows in self._equal_sized_groups:
            features, sqrt_weights = self._features[group_rows], self._sqrt_weights[group_rows]
            hat = (
                features / (fit.spectrum + penalty)
            ) @ features.mT + sqrt_weights @ sqrt_weights.mT / fit.total_weight
            residuals[group_rows] = np.linalg.solve(np.eye(group_rows.shape[1]) - hat, residuals[group_rows])
        return residuals

    def best_penalty(self, is_validation: np.ndarray) -> float:
        if not is_validation.any():
            return float(np.median(self._fit.penalties))
        return min(self._fit.penalties, key=lambda penalty: np.square(self.residuals(penalty)[is_validation]).sum())

    def scores(self, bags: np.ndarray, bag_groups: np.ndarray, penalty: float) -> np.ndarray:
        """Removing a business moves a bag's score by its influence on that bag times its left-out residual."""
        fit, residuals = self._fit, self.residuals(penalty)
        projection, offset = fit.coefficients(penalty)
        scores = bags @ projection + offset
        directions = (self._features / (fit.spectrum + penalty)) @ fit.axes.T
        intercepts = self._sqrt_weights[:, 0] / fit.total_weight - directions @ fit.centre
        for group, rows in _rows_by_group(bag_groups).items():
            if (group_rows := self._group_rows.get(group)) is not None:
                influence = bags[rows] @ directions[group_rows].T + intercepts[group_rows]
                scores[rows] -= influence @ residuals[group_rows]
                # Without its group, a label's base rate moves against that group's answers. Calibration would learn
                # to read the answers from this shift, so scores are relative to the rate that the fit itself saw.
                weights = self._sqrt_weights[group_rows, 0]
                scores[rows] += weights @ self._targets[group_rows] / (fit.total_weight - weights @ weights)
        return scores


def _rows_by_group(groups: np.ndarray) -> dict[int, np.ndarray]:
    return pd.Series(groups).groupby(groups).indices
