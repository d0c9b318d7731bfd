"""Fitting the business head, and cross-validating it."""

from dataclasses import dataclass

import numpy as np

from yelp_ray.business.calibration import fit_calibration
from yelp_ray.business.head import BusinessHead, Pooling
from yelp_ray.business.metrics import best_constant_answer, label_rates
from yelp_ray.business.pooling import Pooled
from yelp_ray.business.prior import MadeUp, Prior
from yelp_ray.business.ridge import fit_ridge
from yelp_ray.business.thresholds import Method, fit_thresholds

FOLDS = 4
# The penalty, calibration and thresholds have few parameters, so a larger validation set only costs time and memory.
MAX_VALIDATION_BUSINESSES = 5_000
MIN_VALIDATION_ANSWERS = 500  # known answers for each label, if the data has that many


@dataclass(frozen=True)
class HeadRows:
    """Masks for the fit, validation and dev sets. Each holds whole groups, and is a subset of `fit`."""

    fit: np.ndarray
    """The projection is fitted on these."""
    validation: np.ndarray
    """The penalty, calibration and thresholds are fitted on these, each scored by a fit that left it out."""
    dev: np.ndarray
    """`HeadFit.cross_validate` predicts these."""
    groups: np.ndarray
    """Each business's group number. A group's businesses are left out together."""


def bounded_sample(rows: np.ndarray, truth: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Sample whole groups from `rows` up to the validation limit, plus more for labels that are seldom known."""
    shuffled = np.random.default_rng(0).permutation(groups.max(initial=0) + 1)[groups]
    order = np.flatnonzero(rows)[np.argsort(shuffled[rows], kind="stable")]
    known = ~np.isnan(truth[order])
    is_needed = (known & (known.cumsum(axis=0) <= MIN_VALIDATION_ANSWERS)).any(axis=1)
    is_needed[:MAX_VALIDATION_BUSINESSES] = True
    return rows & np.isin(groups, groups[order[is_needed]])


class HeadFit:
    """Fits `head`. `pooled` holds the bags of `with_sub_bags`, so its first rows are the whole businesses."""

    def __init__(
        self,
        pooling: Pooling,
        method: Method,
        pooled: Pooled,
        truth: np.ndarray,
        rows: HeadRows,
        prior: Prior | None = None,
    ) -> None:
        self._pooling, self._method, self._truth, self._rows, self._prior = pooling, method, truth, rows, prior
        businesses = len(truth)
        owners = pooled.bags % businesses
        needed = (rows.validation | rows.dev)[owners]
        self._owners, self._photos, self._scores = owners[needed], pooled.counts[needed], pooled.values[needed]
        self._is_whole = pooled.bags[needed] < businesses
        self._projection = self._offset = None
        if pooling == "embedding":
            # The regression learns only what the sentences get wrong, so its penalty shrinks towards them.
            targets = truth - prior.scores(pooled.values[:businesses]) if prior else truth
            ridge = fit_ridge(
                pooled.values[:businesses],
                np.where(rows.fit[:, None], targets, np.nan),
                pooled.counts[:businesses],
                rows.groups,
                rows.validation,
                bags=self._scores,
                bag_groups=rows.groups[self._owners],
            )
            if prior:
                ridge.left_out_scores += prior.scores(self._scores)
                ridge.projection += prior.projection
                ridge.offset += prior.offset
            self._projection, self._offset, self._scores = ridge.projection, ridge.offset, ridge.left_out_scores
        known = truth[rows.fit]
        self._base_rates = label_rates(known)
        self._constant_answer = best_constant_answer(known) if len(known) else np.zeros(truth.shape[1], bool)
        self._is_never_known = np.isnan(known).all(axis=0) & (~prior.is_described if prior else True)
        self.head = self._calibrated_on(rows.validation)
        if prior:
            self.head.base_rates = np.where(prior.is_described, prior.blended_rates(known), self._base_rates)
            is_likely = self.head.base_rates > self.head.thresholds
            self.head.constant_answer = np.where(prior.is_described, is_likely, self._constant_answer)

    def cross_validate(self) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities and decisions for the dev rows, each from a head that never saw that business's group."""
        rows = self._rows
        folds = np.unique(rows.groups[rows.dev], return_inverse=True)[1] % FOLDS
        probabilities = np.empty((len(folds), self._truth.shape[1]))
        decisions = np.empty(probabilities.shape, bool)
        for fold in np.unique(folds):
            left_out = np.zeros_like(rows.dev)
            left_out[np.flatnonzero(rows.dev)[folds == fold]] = True
            head = self._calibrated_on(rows.validation & ~left_out) if folds.any() else self.head
            probabilities[folds == fold] = self._probabilities(head, left_out)
            decisions[folds == fold] = probabilities[folds == fold] > head.thresholds
        return probabilities, decisions

    def _probabilities(self, head: BusinessHead, businesses: np.ndarray) -> np.ndarray:
        bags = self._is_whole & businesses[self._owners]
        return head.probabilities(self._scores[bags], self._photos[bags])

    def _calibrated_on(self, businesses: np.ndarray) -> BusinessHead:
        head = BusinessHead(
            self._pooling, np.empty(0), self._base_rates, self._constant_answer, self._projection, self._offset
        )
        groups, made_up = self._rows.groups, self._made_up(head)
        if self._pooling == "embedding":
            bags = businesses[self._owners]
            owners = self._owners[bags]
            # A business's sub-bags together weigh as much as the business.
            weights = np.where(self._is_whole[bags], 1, 1 / np.maximum(np.bincount(owners)[owners] - 1, 1))
            # The branches of a chain repeat each other, and together count as one business.
            weights /= np.bincount(groups[businesses])[groups[owners]]
            head.calibration, head.halfway = fit_calibration(
                np.vstack([self._scores[bags], made_up.scores]),
                np.append(self._photos[bags], made_up.photos),
                np.vstack([self._truth[owners], made_up.answers]),
                np.append(weights, made_up.weights),
                counts=np.append(np.ones(len(owners)), made_up.weights),
            )
        head.thresholds = fit_thresholds(
            np.vstack([self._probabilities(head, businesses), head.probabilities(made_up.scores, made_up.photos)]),
            np.vstack([self._truth[businesses], made_up.answers]),
            self._method,
            np.append(groups[businesses], len(groups) + np.arange(len(made_up.weights))),
            np.append(np.ones(businesses.sum()), made_up.weights),
        )
        head.thresholds[self._is_never_known] = 1  # a label with no training answers is never predicted
        return head

    def _made_up(self, head: BusinessHead) -> MadeUp:
        if not self._prior:
            return MadeUp(self._scores[:0], self._photos[:0], self._truth[:0], np.empty(0))
        return self._prior.made_up(head.evidence(self._prior.embeddings))
