"""The competition's metric, and the baselines that use no photo."""

import numpy as np

BOOTSTRAP_SAMPLES = 2000


def f1_from_counts(hits: np.ndarray, size: np.ndarray) -> np.ndarray:
    """`size` counts true and predicted labels together. Predicting nothing when nothing is true scores 1."""
    return np.where(size > 0, 2 * hits / np.maximum(size, 1), 1.0)


def _f1(decisions: np.ndarray, truth: np.ndarray, axis: int) -> np.ndarray:
    predicted, true = decisions.astype(bool) & ~np.isnan(truth), truth == 1
    return f1_from_counts((predicted & true).sum(axis), predicted.sum(axis) + true.sum(axis))


def f1_per_business(decisions: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return _f1(decisions, truth, axis=1)


def f1_per_label(decisions: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return _f1(decisions, truth, axis=0)


def mean_f1(decisions: np.ndarray, truth: np.ndarray) -> float:
    return float(f1_per_business(decisions, truth).mean())


def label_figures(decisions: np.ndarray, truth: np.ndarray) -> list[dict[str, float | None]]:
    """Precision, recall, F1 and support for each label. A metric is None where its denominator is zero."""

    def share(part: int, whole: int) -> float | None:
        return part / whole if whole else None

    predicted, true = decisions.astype(bool) & ~np.isnan(truth), truth == 1
    counts = zip(*(mask.sum(0).tolist() for mask in (predicted & true, predicted, true)), strict=True)
    return [
        {
            "precision": share(hits, claimed),
            "recall": share(hits, support),
            "f1": share(2 * hits, claimed + support),
            "support": support,
        }
        for hits, claimed, support in counts
    ]


def bootstrap_interval(values: np.ndarray, groups: np.ndarray | None = None) -> tuple[float, float]:
    """The 95% interval of the mean, whatever the order of the values. Those of one group are resampled together."""
    groups = np.arange(len(values)) if groups is None else np.unique(groups, return_inverse=True)[1]
    totals = np.column_stack([np.bincount(groups, values), np.bincount(groups)])
    distinct, counts = np.unique(totals, axis=0, return_counts=True)
    draws = np.random.default_rng(0).multinomial(len(totals), counts / len(totals), BOOTSTRAP_SAMPLES)
    low, high = np.quantile(np.divide(*(draws @ distinct).T), [0.025, 0.975])
    return float(low), float(high)


def logistic_losses(logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Written out, as `np.logaddexp` is not vectorised and takes several times as long."""
    return np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits))) - targets * logits


def log_loss_per_row(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Binary cross-entropy, summed over the known labels."""
    likelihood = np.where(truth == 1, probabilities, 1 - probabilities).clip(1e-7)
    return -np.where(np.isnan(truth), 0, np.log(likelihood)).sum(1)


def label_rates(truth: np.ndarray) -> np.ndarray:
    return (truth == 1).sum(0) / np.maximum((~np.isnan(truth)).sum(0), 1)


def majority_answer(truth: np.ndarray) -> np.ndarray:
    return label_rates(truth) > 0.5


def random_answers(truth: np.ndarray, businesses: int) -> np.ndarray:
    """Draw each label at random, at its base rate."""
    return np.random.default_rng(0).random((businesses, truth.shape[1])) < label_rates(truth)


def best_constant_answer(truth: np.ndarray) -> np.ndarray:
    """The one label set with the highest mean F1.

    Among sets of one size, each label adds a fixed amount to the mean, so the best is a top-k. Unknown labels
    break that argument, so the sets of the most frequent labels are tried too.
    """
    true, labels = truth == 1, truth.shape[1]
    answers = np.zeros((2, labels + 1, labels), bool)
    for size in range(1, labels + 1):
        for answer, gains in zip(
            answers[:, size], ((1 / (size + true.sum(1))) @ true, label_rates(truth)), strict=True
        ):
            answer[np.argsort(-gains, kind="stable")[:size]] = True
    return max(np.unique(answers.reshape(-1, labels), axis=0), key=lambda answer: mean_f1(answer, truth))
