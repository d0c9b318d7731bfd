"""Time a new described label and a search on a large store, such as the one that `scale.py` leaves.

    python benchmarks/sentences.py SAMPLE STORE

Scoring so many photos with CLIP needs a GPU, so STORE is given the sample's embeddings in turn. That makes its
CLIP scores wrong: use a store that you will throw away.
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from measure import command, parser_for, print_row

import yelp_ray
from yelp_ray.store.photos import absent_from
from yelp_ray.store.scores import score_matrix, scores_table
from yelp_ray.store.store import Store
from yelp_ray.store.table import write_file

ROWS_IN_A_FILE = 4096


def borrow_scores(sample: Path, store: Store) -> None:
    with TemporaryDirectory() as folder:
        yelp_ray.run(sample, folder)
        model = Store.open(folder).model()
        embeddings = score_matrix(Store.open(folder).scores(model.network.id).read(), "embedding")
        shutil.copytree(model.folder.path, store.model_folder(model.id).folder.path, dirs_exist_ok=True)
    scores = store.scores(model.network.id)
    photos, files = absent_from(scores, store.catalog().photos).to_numpy(object), []
    for start in range(0, len(photos), ROWS_IN_A_FILE):
        some = photos[start : start + ROWS_IN_A_FILE]
        rows = embeddings[(start + np.arange(len(some))) % len(embeddings)]
        files.append(write_file(scores.folder, scores_table(some, rows[:, :0], rows)))
    scores.commit(files)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("sample", type=Path)
    parser.add_argument("store")
    arguments = parser.parse_args()
    borrow_scores(arguments.sample, Store.open(arguments.store))

    def timed(title: str, *words: str) -> dict:
        run = command(*words, "--store", arguments.store, watch_memory=True)
        print_row(title, f"{run.seconds:.1f} s", f"{run.peak_bytes / 2**30:.1f} GiB")
        return run.result

    print_row("command", "time", "memory", header=True)
    trained = timed("`train` with a new described label", "train", "--describe", "serves_pizza=a photo of pizza")
    assert trained["trained"] and trained["photos_scored"] == 0
    model = "--model", trained["model"]
    timed("`predict` with it", "predict", *model)
    timed("`search` for a new sentence", "search", "a sunny patio", *model)
    timed("`search` for a known sentence", "search", "a sunny patio", *model)
    timed("`search --label --per-business 1`", "search", "--label", "serves_pizza", "--per-business", "1", *model)


if __name__ == "__main__":
    main()
