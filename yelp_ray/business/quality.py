"""The figures that a model's card records."""

from typing import Any

import numpy as np

from yelp_ray.business import metrics
from yelp_ray.business.split import Split
from yelp_ray.business.thresholds import fit_thresholds

# On hundreds of thousands of photos the search would go on for minutes, for gains in the sixth decimal.
MAX_THRESHOLD_ROWS = 20_000


def holdout_figures(decisions: np.ndarray, truth: np.ndarray, split: Split) -> dict[str, Any]:
    scores = metrics.f1_per_business(decisions[split.holdout], truth[split.holdout])
    return {
        "businesses": len(scores),
        "mean_f1": float(scores.mean()),
        "interval": metrics.bootstrap_interval(scores),
        "f1_by_business": scores.tolist(),  # in id order, for paired comparisons of models
        "labels": metrics.label_figures(decisions[split.holdout], truth[split.holdout]),
        "baselines": baseline_figures(truth[~split.holdout], truth[split.holdout]),
    }


def baseline_figures(known: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """What answers that were learnt from `known`, without any photo, score on `truth`."""
    return {
        "random": metrics.mean_f1(metrics.random_answers(known, len(truth)), truth),
        "majority": metrics.mean_f1(metrics.majority_answer(known), truth),
        "constant": metrics.mean_f1(metrics.best_constant_answer(known), truth),
    }


def level_figures(
    probabilities: np.ndarray,
    business: np.ndarray,
    truth: np.ndarray,
    split: Split,
    thresholds: np.ndarray | None,
) -> dict[str, dict[str, float]]:
    """Train and dev F1, at 0.5 and at fitted thresholds, of rows that each belong to a `business`.

    Without `thresholds`, they are fitted on the training rows, as the paper does for photos.
    """
    rows = {"train": split.train[business], "dev": split.dev[business]}
    truth = truth[business]
    if thresholds is None:
        sample = np.flatnonzero(rows["train"])[:: 1 + rows["train"].sum() // MAX_THRESHOLD_ROWS]
        thresholds = fit_thresholds(probabilities[sample], truth[sample], "per_label")
    return {
        name: {part: metrics.mean_f1(probabilities[mask] > cut, truth[mask]) for part, mask in rows.items()}
        for name, cut in (("half", 0.5), ("fitted", thresholds))
    }
