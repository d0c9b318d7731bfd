"""How many wrong answers `review` finds, and what labelling in its order gains over a random order.

    python benchmarks/review.py DATA --store STORE

First, 5% of the answers are flipped, and the store takes them in, trains and reviews. Then, for each of five folds and
eight partitions, a head starts from 30 random businesses of the other folds, and gets 30 more in each round.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from heads import Sample
from measure import parser_for, print_row

import yelp_ray
from yelp_ray.business.metrics import bootstrap_interval, f1_per_business
from yelp_ray.business.pooling import Pooled
from yelp_ray.review.order import labelling_order
from yelp_ray.validation.folds import FOLDS

FLIPPED_SHARE, SEEDS = 0.05, 5
BATCH, ROUNDS, PARTITIONS = 30, 3, 8


def flips_found(sample: Sample, source: str, store: str, seed: int) -> int:
    truth = sample.data.truth
    is_flipped = (np.random.default_rng(seed).random(truth.shape) < FLIPPED_SHARE) & truth.notna()
    with TemporaryDirectory() as folder:
        truth.mask(is_flipped, 1 - truth).to_csv(file := Path(folder, "flipped.csv"), index_label="business_id")
        yelp_ray.ingest(source, store, labels=file)
    suspects = yelp_ray.review(store, model=yelp_ray.train(store, settings={"epochs": 0}).model).suspects
    return sum(is_flipped.loc[row["business_id"], row["label"]] for row in suspects or ())


def f1_by_round(sample: Sample, tested: np.ndarray, shuffled: np.ndarray) -> np.ndarray:
    """For each round: the F1 of each tested business, in the random order and in review's."""
    pool = Pooled(*(rows[~tested] for rows in vars(sample.businesses).values()))
    reviewed, rounds = np.isin(np.arange(len(tested)), shuffled[:BATCH]), []
    for done in range(1, ROUNDS + 1):
        reviewed[pool.bags[labelling_order(pool, reviewed[~tested], BATCH)]] = True
        at_random = np.isin(np.arange(len(tested)), shuffled[: BATCH * (done + 1)])
        decisions = (sample.predict(sample.fit(labelled))[1] for labelled in (at_random, reviewed))
        rounds.append([f1_per_business(one, sample.truth)[tested] for one in decisions])
    return np.array(rounds)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("data")
    parser.add_argument("--store", required=True, help="a store for this comparison alone")
    arguments = parser.parse_args()
    sample = Sample.embedded(arguments.data, arguments.store, "default")
    try:
        found = [int(flips_found(sample, arguments.data, arguments.store, seed)) for seed in range(SEEDS)]
    finally:
        yelp_ray.ingest(arguments.data, arguments.store, forget_options=True)
    print(f"Flipped answers among the top 30, for {SEEDS} seeds: {found}\n")

    f1 = np.zeros((ROUNDS, 2, len(sample.truth)))
    for partition, fold in np.ndindex(PARTITIONS, FOLDS):
        tested = sample.folds(f"review {partition}") == fold
        shuffled = np.random.default_rng([partition, fold]).permutation(np.flatnonzero(~tested))
        f1[:, :, tested] += f1_by_round(sample, tested, shuffled) / PARTITIONS
    print_row("labelled", "F1, at random", "F1, in review's order", "gain", "95% interval", header=True)
    for done, (at_random, reviewed) in enumerate(f1, 2):
        interval = "{:+.3f} to {:+.3f}".format(*bootstrap_interval(reviewed - at_random, sample.data.groups))
        figures = f"{at_random.mean():.3f}", f"{reviewed.mean():.3f}", f"{(reviewed - at_random).mean():+.3f}"
        print_row(BATCH * done, *figures, interval)


if __name__ == "__main__":
    main()
