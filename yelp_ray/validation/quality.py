"""The metrics that a model's card records."""

from typing import Any

import numpy as np
import pandas as pd

from yelp_ray.business import metrics
from yelp_ray.business.split import Split
from yelp_ray.business.thresholds import fit_thresholds
from yelp_ray.validation import intervals

# On hundreds of thousands of photos the search would go on for minutes, for gains in the sixth decimal.
MAX_THRESHOLD_ROWS = 20_000
CALIBRATION_BINS = 5
MIN_USEFUL_AUC = 0.55


def holdout_figures(
    probabilities: np.ndarray, decisions: np.ndarray, photos: np.ndarray, truth: np.ndarray, groups: np.ndarray
) -> dict[str, Any]:
    """Each row is a business, as a head that never saw it decided."""
    scores, sizes = metrics.f1_per_business(decisions, truth), size_class(photos)
    return {
        **intervals.f1_figures(scores, groups),
        "f1_by_business": scores.tolist(),  # in id order, for paired comparisons of recipes
        "labels": intervals.label_figures(decisions, truth, groups),
        "by_photos": [
            {"photos": int(size), **intervals.f1_figures(scores[sizes == size], groups[sizes == size])}
            for size in np.unique(sizes)
        ],
        "calibration": _reliability(probabilities.ravel(), truth.ravel()),
        "label_calibration": list(map(_reliability, probabilities.T, truth.T)),
    }


def has_skill(probabilities: np.ndarray, truth: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each label, whether it is shown to rank businesses better than its base rate does, which has AUC 0.5."""
    true, false = truth == 1, truth == 0
    ranks = pd.DataFrame(probabilities).where(true | false).rank().fillna(0).to_numpy()
    yes, no = true.sum(0), false.sum(0)
    auc = ((ranks * true).sum(0) - yes * (yes + 1) / 2) / (yes * no).clip(1)
    yes, no = ((intervals.group_sums(side, groups) > 0).sum(0) for side in (true, false))
    return auc - intervals.Z * np.sqrt((yes + no + 1) / (12 * yes * no).clip(1)) > MIN_USEFUL_AUC


def size_class(photos: np.ndarray) -> np.ndarray:
    """Each count rounded down to a power of two. A count of 0 stays 0."""
    return np.where(photos > 0, 2 ** np.log2(np.maximum(photos, 1)).astype(int), 0)


def _reliability(probabilities: np.ndarray, truth: np.ndarray) -> list[dict[str, float]]:
    """For each band of probabilities: their mean, and how often the label was true."""
    known = ~np.isnan(truth)
    probabilities, truth = probabilities[known], truth[known]
    bands = np.minimum(probabilities * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return [
        {"said": float(probabilities[rows].mean()), "true": float(truth[rows].mean()), "answers": int(rows.sum())}
        for rows in (bands == band for band in np.unique(bands))
    ]


def baseline_figures(known: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """The mean F1 on `truth` of baselines that are fitted on `known` and use no photo."""
    return {
        "random": metrics.mean_f1(metrics.random_answers(known, len(truth)), truth),
        "majority": metrics.mean_f1(metrics.majority_answer(known), truth),
        "constant": metrics.mean_f1(metrics.best_constant_answer(known), truth),
    }


def fold_baselines(truth: np.ndarray, folds: np.ndarray, tested: np.ndarray) -> dict[str, float]:
    """The same over the businesses in `tested`, with each fold's baselines fitted on the other folds."""
    numbers, sizes = np.unique(folds[tested], return_counts=True)
    each = [baseline_figures(truth[folds != fold], truth[tested & (folds == fold)]) for fold in numbers]
    return {name: float(np.average([one[name] for one in each], weights=sizes)) for name in each[0]}


def level_figures(
    probabilities: np.ndarray,
    business: np.ndarray,
    truth: np.ndarray,
    split: Split,
    thresholds: np.ndarray | None,
) -> dict[str, dict[str, float]]:
    """Train and dev F1, at 0.5 and at fitted thresholds. `business` maps each row to its row in `truth`.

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
