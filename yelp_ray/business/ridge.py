"""Ridge regression from pooled embeddings to labels, with exact leave-one-business-out scores."""

from dataclasses import dataclass

import numpy as np

# Penalties to try, as multiples of the mean eigenvalue of the embeddings' scatter.
PENALTIES = np.geomspace(0.01, 100, 17)
MIN_BUSINESSES = 3


@dataclass
class Ridge:
    """Scores are `embeddings @ projection + offset`: how far each label's chance is from its base rate."""

    projection: np.ndarray
    offset: np.ndarray
    left_out_scores: np.ndarray
    """For each bag given, its score from a fit that never saw its business."""


def fit_ridge(
    embeddings: np.ndarray,
    truth: np.ndarray,
    photos: np.ndarray,
    judges: np.ndarray,
    bags: np.ndarray,
    bag_owners: np.ndarray,
) -> Ridge:
    """Fit on whole businesses. The `judges` among them choose the penalty, by their left-out error.

    Each label learns only from the businesses for which it is known. Labels with the same ones share a fit.
    """
    labels = truth.shape[1]
    ridge = Ridge(np.zeros((embeddings.shape[1], labels)), np.zeros(labels), np.zeros((len(bags), labels)))
    known = ~np.isnan(truth)
    for rows in np.unique(known, axis=1).T:
        if rows.sum() < MIN_BUSINESSES:
            continue
        columns, own = (known == rows[:, None]).all(axis=0), rows[bag_owners]
        choosers = judges[rows] if judges[rows].any() else rows[rows]
        owners = rows.cumsum()[bag_owners[own]] - 1
        fit = _fit_known(embeddings[rows], truth[np.ix_(rows, columns)], photos[rows], choosers, bags[own], owners)
        ridge.projection[:, columns], ridge.offset[columns] = fit.projection, fit.offset
        ridge.left_out_scores[np.ix_(own, columns)] = fit.left_out_scores
        ridge.left_out_scores[np.ix_(~own, columns)] = bags[~own] @ fit.projection + fit.offset
    return ridge


def _fit_known(
    embeddings: np.ndarray,
    truth: np.ndarray,
    photos: np.ndarray,
    judges: np.ndarray,
    bags: np.ndarray,
    bag_owners: np.ndarray,
) -> Ridge:
    targets = truth - truth.mean(axis=0)
    weights = photos / (photos + 1)  # the mean of few photos is a noisy picture of a business
    root = np.sqrt(weights)[:, None]
    centre, target_centre = (np.average(x, axis=0, weights=weights) for x in (embeddings, targets))
    left, singular, right = np.linalg.svd((embeddings - centre) * root, full_matrices=False)
    spectrum = singular**2
    weighted_targets = (targets - target_centre) * root
    rotated_targets = left.T @ weighted_targets

    def left_out_residuals(penalty: float) -> np.ndarray:
        kept = spectrum / (spectrum + penalty)
        leverage = left**2 @ kept + weights / weights.sum()
        return (weighted_targets - (left * kept) @ rotated_targets) / (1 - leverage)[:, None]

    penalties = PENALTIES * max(spectrum.mean(), 1e-12)
    penalty = min(penalties, key=lambda penalty: np.square(left_out_residuals(penalty)[judges]).sum())
    inverse = singular / (spectrum + penalty)
    projection = right.T @ (inverse[:, None] * rotated_targets)
    offset = target_centre - centre @ projection

    # Removing a business moves a bag's score by its pull on that bag times its left-out residual.
    pull = (((bags - centre) @ right.T) * inverse * left[bag_owners]).sum(1, keepdims=True)
    pull += root[bag_owners] / weights.sum()
    left_out = bags @ projection + offset - pull * left_out_residuals(penalty)[bag_owners]
    return Ridge(projection, offset, left_out)
