"""Whether a promise of precision holds on new businesses, and what it covers, beside a plain cut of the probability.

    python benchmarks/promise.py DATA --store STORE [--recipe accurate]

Each of five folds is decided by a model that `train` would make of the other four, over four partitions.
The plain cut says yes above the target and no below one minus it.
"""

from dataclasses import replace

import numpy as np
from heads import Sample
from measure import parser_for, print_row

from yelp_ray.business.head import BusinessHead
from yelp_ray.recipes import load_recipe
from yelp_ray.train.fit_head import StoredHeadFit
from yelp_ray.train.validate import Validation
from yelp_ray.validation.folds import FOLDS
from yelp_ray.validation.promise import promise_figures

TARGETS, PARTITIONS = (0.8, 0.9), 4
MIN_ANSWERS = 20  # of one label and side in a partition, for it to count as the worst


def promising_head(sample: Sample, labelled: np.ndarray, target: float) -> BusinessHead:
    data, recipe = sample.data, load_recipe("default", {"min_precision": target})
    pairs = data.pairs[labelled[data.pairs["business"]]]
    pairs = pairs.assign(business=np.unique(pairs["business"], return_inverse=True)[1])
    part = replace(data, truth=data.truth[labelled], pairs=pairs, anchors=data.anchors[labelled])
    return Validation(StoredHeadFit(part, recipe, sample.scores, None, is_fine_tuned=False, ships=True), recipe).head


def worst_label(answers: np.ndarray, truth: np.ndarray) -> float | None:
    sides = [(answers[:, n] == side) & ~np.isnan(truth[:, n]) for n in range(truth.shape[1]) for side in (0, 1)]
    enough = [(n // 2, rows) for n, rows in enumerate(sides) if rows.sum() >= MIN_ANSWERS * PARTITIONS]
    return min((float((answers[rows, n] == truth[rows, n]).mean()) for n, rows in enough), default=None)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("data")
    parser.add_argument("--store", required=True, help="a store for this comparison alone")
    parser.add_argument("--recipe", default="default")
    arguments = parser.parse_args()
    sample = Sample.embedded(arguments.data, arguments.store, arguments.recipe)

    print_row("target", "cuts", "yes is right", "no is right", "worst label", "coverage", "yeses", header=True)
    for target in TARGETS:
        promised, plain = np.empty((2, PARTITIONS, *sample.truth.shape))
        for partition, fold in np.ndindex(PARTITIONS, FOLDS):
            tested = sample.folds(f"partition {partition}") == fold
            head = promising_head(sample, ~tested, target)
            probabilities, decisions = (rows[tested] for rows in sample.predict(head))
            promised[partition, tested] = head.answers(probabilities, decisions, sample.businesses.counts[tested])
            plain[partition, tested] = np.select([probabilities > target, probabilities < 1 - target], [1, 0], np.nan)
        truth = np.tile(sample.truth, (PARTITIONS, 1))
        for name, answers in (("promise", np.vstack(promised)), ("plain", np.vstack(plain))):
            figures, yeses = promise_figures(answers, truth), (answers[~np.isnan(truth)] == 1).sum() / PARTITIONS
            shares = figures["yes_precision"], figures["no_precision"], worst_label(answers, truth)
            cells = ("" if share is None else f"{share:.3f}" for share in shares)
            print_row(target, name, *cells, f"{figures['coverage']:.0%}", f"{yeses:.0f}")


if __name__ == "__main__":
    main()
