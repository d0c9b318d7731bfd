"""How often `compare` names a winner: between two equal models, and where one is better by 0.02 of F1.

    python benchmarks/compare.py [--businesses 2000] [--trials 100]

The businesses are made up, with nine correlated labels. Each model sees them through noise of its own, and is fitted
and cross-validated as `train` does it. The true gain is measured on 50,000 further businesses.
"""

import numpy as np
from measure import parser_for, print_row

from yelp_ray.business.cross_fit import HeadFit, HeadRows
from yelp_ray.business.head import BusinessHead
from yelp_ray.business.metrics import mean_f1
from yelp_ray.business.pooling import Pooled
from yelp_ray.validation.folds import FOLDS
from yelp_ray.validation.intervals import paired_gap

LABELS, WIDTH, FURTHER = 9, 64, 50_000
SIGNAL, BETTER_SIGNAL = 0.95, 1.10
SHARED_NOISE = 0.5  # of its variance: what the photos do not show, no model sees


def made_up(businesses: int, rng: np.random.Generator) -> tuple[np.ndarray, list[np.ndarray]]:
    """The truth, and its embeddings for a model, its equal, and its better."""
    truth = rng.normal(size=(businesses, 1)) * np.linspace(-1, 2, LABELS) + rng.normal(size=(businesses, LABELS)) > 0
    shared, *own = rng.normal(size=(4, businesses, WIDTH))
    noises = [SHARED_NOISE**0.5 * shared + (1 - SHARED_NOISE) ** 0.5 * noise for noise in own]
    signals = (strength * truth @ np.eye(LABELS, WIDTH) for strength in (SIGNAL, SIGNAL, BETTER_SIGNAL))
    return truth.astype(float), [signal + noise for signal, noise in zip(signals, noises, strict=True)]


def fit(embeddings: np.ndarray, truth: np.ndarray, rows: np.ndarray) -> BusinessHead:
    each = np.arange(len(truth))
    pooled = Pooled(each, np.ones_like(each), embeddings)
    return HeadFit("embedding", "bagged", pooled, truth, HeadRows(rows, rows, each < 0, each)).head


def decide(head: BusinessHead, embeddings: np.ndarray) -> np.ndarray:
    return head.probabilities(head.evidence(embeddings), np.ones(len(embeddings))) > head.thresholds


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--businesses", type=int, default=2_000)
    parser.add_argument("--trials", type=int, default=100)
    arguments = parser.parse_args()
    rng, each = np.random.default_rng(0), np.arange(arguments.businesses)
    further_truth, further = made_up(FURTHER, rng)

    winners, true_f1 = [], []
    for _ in range(arguments.trials):
        truth, models = made_up(arguments.businesses, rng)
        decisions = np.empty((len(models), *truth.shape), bool)
        for number, fold in np.ndindex(len(models), FOLDS):
            tested = each % FOLDS == fold
            decisions[number, tested] = decide(fit(models[number], truth, ~tested), models[number][tested])
        winners.append([paired_gap(decisions[0], rival, truth, each).winner for rival in decisions[1:]])
        shipped = (decide(fit(one, truth, each >= 0), more) for one, more in zip(models, further, strict=True))
        true_f1.append([mean_f1(one, further_truth) for one in shipped])

    first, *rivals = np.mean(true_f1, axis=0)
    print_row("true F1", "true gain", "the first wins", "the second wins", "cannot tell", header=True)
    for f1, verdicts in zip(rivals, zip(*winners, strict=True), strict=True):
        print_row(f"{f1:.3f}", f"{f1 - first:+.3f}", *(verdicts.count(verdict) for verdict in (0, 1, None)))


if __name__ == "__main__":
    main()
