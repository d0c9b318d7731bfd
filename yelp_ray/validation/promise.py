"""A promise of precision: cuts beyond which yes, and no, are right at least as often as a target.

Cuts are tested from a strict one downwards, each with an exact binomial bound, until one fails. Tests in a fixed order
need no correction for their number (Angelopoulos and others, "Learn then Test", 2021).
"""

from itertools import product
from typing import Any

import numpy as np
from scipy.special import bdtr, betaincinv

CONFIDENCE = 0.95


def fit_cuts(
    probabilities: np.ndarray, truth: np.ndarray, groups: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each label's `yes_above` and `no_below`, from out-of-fold probabilities. Both are NaN where the target is."""
    yes_above, no_below = np.full((2, len(targets)), np.nan)
    for label in np.flatnonzero(~np.isnan(targets)):
        rows = _independent(~np.isnan(truth[:, label]), groups)
        said, is_true = probabilities[rows, label], truth[rows, label] == 1
        yes_above[label] = _lowest_cut(said, is_true, targets[label])
        no_below[label] = 1 - _lowest_cut(1 - said, ~is_true, targets[label])
    return yes_above, no_below


def is_broken(answers: np.ndarray, truth: np.ndarray, groups: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each label, whether its yeses or its noes are proven less precise than its target.

    The chance of a false alarm is shared among all of these tests.
    """
    promised, broken = np.flatnonzero(~np.isnan(targets)), np.zeros(len(targets), bool)
    for label, side in product(promised, (0, 1)):
        rows = _independent((answers[:, label] == side) & ~np.isnan(truth[:, label]), groups)
        chance = bdtr((truth[rows, label] == side).sum(), len(rows), targets[label])
        broken[label] |= chance < (1 - CONFIDENCE) / (2 * len(promised))
    return broken


def _independent(among: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """One row of each chain in that mask, as a binomial bound needs."""
    return np.flatnonzero(among)[np.unique(groups[among], return_index=True)[1]]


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
