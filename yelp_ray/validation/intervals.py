"""95% intervals and paired tests. The branches of a chain repeat each other, so they count as one business."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from yelp_ray.business import metrics

Z = 1.96
# From fewer, an interval would look like knowledge and be none.
MIN_GROUPS = 10

Interval = list[float] | None


def group_sums(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return pd.DataFrame(values).groupby(groups).sum().to_numpy()


def mean_interval(values: np.ndarray, groups: np.ndarray) -> Interval:
    return list(metrics.bootstrap_interval(values, groups)) if len(np.unique(groups)) >= MIN_GROUPS else None


def f1_figures(scores: np.ndarray, groups: np.ndarray) -> dict[str, Any]:
    """`scores` has each business's F1."""
    return {"businesses": len(scores), "mean_f1": float(scores.mean()), "interval": mean_interval(scores, groups)}


def share_intervals(hits: np.ndarray, among: np.ndarray, groups: np.ndarray) -> list[Interval]:
    """For each column of these masks, Wilson's interval of the share of `among` that is in `hits`."""
    sizes = (group_sums(among, groups) > 0).sum(0)
    share, spread = hits.sum(0) / among.sum(0).clip(1), Z**2 / sizes.clip(1)
    half = np.sqrt(spread * share * (1 - share) + spread**2 / 4)
    ends = (np.column_stack([-half, half]) + (share + spread / 2)[:, None]) / (1 + spread)[:, None]
    return [pair.tolist() if size >= MIN_GROUPS else None for pair, size in zip(ends.clip(0, 1), sizes, strict=True)]


def label_figures(decisions: np.ndarray, truth: np.ndarray, groups: np.ndarray) -> list[dict[str, Any]]:
    """Those of `metrics.label_figures`, with their intervals."""
    claimed, true = decisions & ~np.isnan(truth), truth == 1
    intervals = (share_intervals(claimed & true, among, groups) for among in (claimed, true, claimed | true))
    return [
        {
            **figures,
            "precision_interval": precision,
            "recall_interval": recall,
            "f1_interval": jaccard and [2 * end / (1 + end) for end in jaccard],  # F1 is this function of that share
        }
        for figures, precision, recall, jaccard in zip(metrics.label_figures(decisions, truth), *intervals, strict=True)
    ]


def standard_errors(influences: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Of each column's figure, given how much each business moves it."""
    return np.sqrt(np.square(group_sums(influences, groups)).sum(0))


@dataclass
class Gap:
    """The second model's mean F1 less the first's, on the same businesses."""

    difference: float
    interval: Interval
    winner: int | None
    """0 or 1, or None if the data cannot tell."""


def paired_gap(first: np.ndarray, second: np.ndarray, truth: np.ndarray, groups: np.ndarray) -> Gap:
    gains = metrics.f1_per_business(second, truth) - metrics.f1_per_business(first, truth)
    difference, count = float(gains.mean()), len(np.unique(groups))
    if count < MIN_GROUPS:
        return Gap(difference, None, None)
    # Student's interval: on a few dozen businesses a bootstrap names a winner twice as often as it should.
    [error] = standard_errors((gains - difference) / len(gains), groups) * np.sqrt(count / (count - 1))
    margin = float(stdtrit(count - 1, 0.975) * error)
    is_clear = abs(difference) > margin and len(np.unique(groups[gains != 0])) >= MIN_GROUPS
    return Gap(difference, [difference - margin, difference + margin], int(difference > 0) if is_clear else None)


def label_gaps(first: np.ndarray, second: np.ndarray, truth: np.ndarray, groups: np.ndarray) -> list[dict[str, Any]]:
    """Each label's F1 under both models, and their difference with its interval by the delta method."""
    true, f1, influences = truth == 1, [], []
    for decisions in (first, second):
        claimed = decisions & ~np.isnan(truth)
        sizes = claimed.astype(int) + true
        f1.append(metrics.f1_per_label(decisions, truth))
        influences.append((2 * (claimed & true) - f1[-1] * sizes) / sizes.sum(0).clip(1))
    margins = Z * standard_errors(influences[1] - influences[0], groups)
    has_enough = (group_sums(true, groups) > 0).sum(0) >= MIN_GROUPS
    return [
        {"f1_a": a, "f1_b": b, "difference": b - a, "interval": [b - a - margin, b - a + margin] if enough else None}
        for a, b, margin, enough in zip(f1[0].tolist(), f1[1].tolist(), margins.tolist(), has_enough, strict=True)
    ]


def has_fallen(now: dict[str, Any], before: dict[str, Any]) -> bool:
    """Whether one of `f1_figures` is below another by more than the uncertainty of both together."""
    if not (now["interval"] and before["interval"]):
        return False
    margin = np.hypot(now["interval"][1] - now["mean_f1"], before["mean_f1"] - before["interval"][0])
    return bool(before["mean_f1"] - now["mean_f1"] > margin)
