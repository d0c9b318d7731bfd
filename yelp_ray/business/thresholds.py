"""Thresholds that maximise mean F1. A label applies when its score is above its threshold.

Lowering a threshold past one score changes one business's F1 by a known amount, so a cumulative sum over
the sorted scores tries every threshold there is.
"""

from typing import Literal

import numpy as np

from yelp_ray.business.metrics import f1_from_counts

Method = Literal["half", "single", "per_label", "bagged"]

RESAMPLES = 24
# Bagging stabilises thresholds on small sets. Beyond this many businesses over all resamples, it only costs time.
RESAMPLED_BUSINESSES = 400_000
_TOLERANCE = 1e-9


def fit_thresholds(
    scores: np.ndarray,
    truth: np.ndarray,
    method: Method,
    groups: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """One threshold for each label. `scores` lie between 0 and 1."""
    if method == "half":
        return np.full(scores.shape[1], 0.5)
    search = _Search(scores, truth)
    weights = np.ones(len(scores)) if weights is None else weights
    if method == "single":
        return search.single(weights)
    if method == "per_label":
        return search.per_label(weights)
    rng = np.random.default_rng(0)
    resamples = np.clip(RESAMPLED_BUSINESSES // len(scores), 2, RESAMPLES)
    # Businesses of one group are resampled together.
    groups = np.arange(len(scores)) if groups is None else np.unique(groups, return_inverse=True)[1]
    resampled = (weights * rng.exponential(size=groups.max() + 1)[groups] for _ in range(resamples))
    return np.mean(list(map(search.per_label, resampled)), axis=0)


class _Cuts:
    """The candidate thresholds for these scores: one for each distinct way to split them."""

    def __init__(self, scores: np.ndarray) -> None:
        self._order = np.argsort(-scores, kind="stable")
        edges = np.concatenate([[1.0], scores[self._order], [0.0]])
        possible = edges[:-1] > edges[1:]
        possible[[0, -1]] = True
        self._passed = np.flatnonzero(possible)
        self._thresholds = ((edges[:-1] + edges[1:]) / 2)[possible]
        if edges[-2] <= 0:
            self._thresholds[-1] = -_TOLERANCE

    def best(self, gains: np.ndarray) -> float:
        """The threshold that maximises the sum of `gains` over the scores above it."""
        totals = np.concatenate([[0.0], np.cumsum(gains[self._order])])[self._passed]
        best = np.argmax(totals >= totals.max() - _TOLERANCE)
        return self._thresholds[best]


class _Search:
    def __init__(self, scores: np.ndarray, truth: np.ndarray) -> None:
        self._scores = scores.astype(np.float64)
        self._true, self._known = truth == 1, ~np.isnan(truth)
        self._label_cuts = [_Cuts(column) for column in self._scores.T]

        # As a shared threshold falls, each business gains its labels in order of descending score.
        ranking = np.argsort(-self._scores, axis=1, kind="stable")
        hits, predicted = (
            np.pad(np.take_along_axis(mask, ranking, 1).cumsum(1), ((0, 0), (1, 0)))
            for mask in (self._true, self._known)
        )
        self._shared_gains = np.diff(f1_from_counts(hits, predicted + hits[:, -1:]), axis=1)
        self._shared_cuts = _Cuts(np.take_along_axis(self._scores, ranking, 1).ravel())

    def single(self, weights: np.ndarray) -> np.ndarray:
        threshold = self._shared_cuts.best((self._shared_gains * weights[:, None]).ravel())
        return np.full(self._scores.shape[1], threshold)

    def per_label(self, weights: np.ndarray) -> np.ndarray:
        """Coordinate ascent: start at the best shared threshold, and move one label's at a time until none helps."""
        thresholds = self.single(weights)
        predicted = (self._scores > thresholds) & self._known
        hits, size = (predicted & self._true).sum(1), predicted.sum(1) + self._true.sum(1)
        improved = True
        while improved:
            improved = False
            for label, cuts in enumerate(self._label_cuts):
                scores, true, known = self._scores[:, label], self._true[:, label], self._known[:, label]
                chosen = (scores > thresholds[label]) & known
                hits, size = hits - (chosen & true), size - chosen
                gains = weights * (f1_from_counts(hits + true, size + known) - f1_from_counts(hits, size))
                threshold = cuts.best(gains)
                # Between two adjacent floats the midpoint is one of them, so the gain is that of what it does choose.
                moved = (scores > threshold) & known
                if gains @ moved > gains @ chosen + _TOLERANCE:
                    thresholds[label], improved, chosen = threshold, True, moved
                hits, size = hits + (chosen & true), size + chosen
        return thresholds
