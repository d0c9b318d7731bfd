"""Fitting and evaluating a model's heads from stored embeddings, for very many businesses.

    python benchmarks/large_head.py FOLDER [--businesses 150000]

The embeddings are made up: 1,024 dimensions with a weak signal for nine labels. A fifth of the answers are unknown.
"""

import json
import resource
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd
from measure import parser_for, print_row, python

from yelp_ray.recipes import load_recipe
from yelp_ray.store import schemas
from yelp_ray.store.scores import scores_table
from yelp_ray.store.store import Store
from yelp_ray.store.table import write_file
from yelp_ray.train.data import TrainingData
from yelp_ray.train.fit_head import StoredHeadFit, probe_embeddings
from yelp_ray.train.validate import Validation

WIDTH, LABELS, UNKNOWN_SHARE, MEAN_PHOTOS = 1024, 9, 0.2, 7


def made_up_data(store: Store, businesses: int) -> tuple[TrainingData, np.ndarray]:
    """The training data, and its true labels before some were made unknown."""
    rng = np.random.default_rng(0)
    answers = (rng.random((businesses, LABELS)) < 0.45).astype(np.float32)
    truth = pd.DataFrame(np.where(rng.random(answers.shape) < UNKNOWN_SHARE, np.nan, answers)).add_prefix("label_")
    owners = np.repeat(np.arange(businesses), rng.geometric(1 / MEAN_PHOTOS, businesses))
    pairs = pd.DataFrame({"business": owners, "photo": [f"{n:032x}" for n in range(len(owners))]})
    ids = truth.index.astype("str")
    return TrainingData(truth.set_axis(ids), pairs, store.photos(), ids, {}, pairs[:0]), answers


def write_embeddings(store: Store, businesses: int) -> None:
    (data, answers), rng, scores = made_up_data(store, businesses), np.random.default_rng(1), store.scores("made-up")
    files, shuffled = [], data.pairs.sample(frac=1, random_state=0)
    for start in range(0, len(shuffled), schemas.SCORES_PER_FILE):
        rows = shuffled[start : start + schemas.SCORES_PER_FILE]
        embeddings = rng.standard_normal((len(rows), WIDTH), np.float32)
        embeddings[:, :LABELS] += answers[rows["business"]]
        table = scores_table(rows["photo"].to_numpy(object), embeddings[:, :0], embeddings / WIDTH**0.5)
        files.append(write_file(scores.folder, table))
    scores.commit(files)


def fit(store: Store, businesses: int) -> dict[str, float]:
    """All that `train` does once the photos are scored."""
    data, recipe, scores = made_up_data(store, businesses)[0], load_recipe(), store.scores("made-up")
    started = time.perf_counter()
    probe = probe_embeddings(data, recipe, scores).probe
    holdout = Validation(StoredHeadFit(data, recipe, scores, probe, is_fine_tuned=False, ships=True), recipe).figures()[
        "holdout"
    ]
    return {
        "photos": len(data.pairs),
        "seconds": time.perf_counter() - started,
        "gib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        "f1": holdout["mean_f1"],
        "constant": holdout["baselines"]["constant"],
    }


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--businesses", type=int, default=150_000)
    parser.add_argument("--only-fit", action="store_true", help="only fit; the benchmark runs this in a subprocess")
    arguments = parser.parse_args()
    store = Store.open(arguments.folder / "large-head", create=True)
    if arguments.only_fit:
        return print(json.dumps(fit(store, arguments.businesses)))
    write_embeddings(store, arguments.businesses)
    result = python(__file__, arguments.folder, "--businesses", arguments.businesses, "--only-fit").result
    shutil.rmtree(store.root.path)
    print_row("businesses", "photos", "time", "peak memory", "held-out F1 (constant answer)", header=True)
    cells = "{photos:,}|{seconds:.0f} s|{gib:.1f} GiB|{f1:.3f} ({constant:.3f})".format(**result).split("|")
    print_row(f"{arguments.businesses:,}", *cells)


if __name__ == "__main__":
    main()
