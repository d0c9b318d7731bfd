"""A promise of precision: cuts beyond which yes, and no, are right at least as often as a target.

Cuts are tested from a strict one downwards, each with an exact binomial bound, until one fails. Tests in a fixed order
need no correction for their number (Angelopoulos and others, "Learn then Test", 2021).
"""

from typing import Any

import numpy as np
from scipy.special import betaincinv

CONFIDENCE = 0.95


def fit_cuts(
    probabilities: np.ndarray, truth: np.ndarray, groups: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each label's `yes_above` and `no_below`, from out-of-fold probabilities. Both are NaN where the target is."""
    yes_above, no_below = np.full((2, len(targets)), np.nan)
    for label in np.flatnonzero(~np.isnan(targets)):
        known = np.flatnonzero(~np.isnan(truth[:, label]))
        rows = known[np.unique(groups[known], return_index=True)[1]]  # the bound needs independent businesses
        said, is_true = probabilities[rows, label], truth[rows, label] == 1
        yes_above[label] = _lowest_cut(said, is_true, targets[label])
        no_below[label] = 1 - _lowest_cut(1 - said, ~is_true, targets[label])
    return yes_above, no_below


def _lowest_cut(said: np.ndarray, is_right: np.ndarray, target: float) -> float:
    """It is never below even odds, so yes and no cannot overlap. It is 1 if no cut is proven."""
    order = np.argsort(-said)[: (said > 0.5).sum()]
    ranked = np.append(said[order], 0.5)
    sizes = 1 + np.flatnonzero(ranked[:-1] > ranked[1:])
    if not len(sizes):
        return 1.0

    def margins(hits: np.ndarray) -> np.ndarray:
        right = hits.cumsum()[sizes - 1]
        return np.where(right > 0, betaincinv(right, sizes - right + 1, 1 - CONFIDENCE), 0) - target

    # The strictest cuts leave too few businesses to prove anything. The tests start where the probabilities, and
    # not the answers, say that a pass is likeliest.
    start = np.argmax(margins(ranked) * np.sqrt(sizes))
    passed = np.argmin(np.append(margins(is_right[order])[start:] >= 0, False))
    return float(ranked[sizes[start + passed - 1]]) if passed else 1.0


def promise_figures(answers: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
    """Of any number of labels together. `answers` are NaN where unsure. A precision is None without such answers."""
    known = ~np.isnan(truth)

    def precision(given: np.ndarray) -> float | None:
        return float((answers == truth)[given & known].mean()) if (given & known).any() else None

    return {
        "precision": precision(~np.isnan(answers)),
        "coverage": float((~np.isnan(answers) & known).sum() / max(known.sum(), 1)),
        "yes_precision": precision(answers == 1),
        "no_precision": precision(answers == 0),
    }
