"""The tables at ten times Kaggle's size, without photos.

    python benchmarks/big_tables.py TABLES STORE [--times 10]

TABLES holds Kaggle's real tables. STORE holds a model, whose network's scores are made up here, with no embeddings:
`predict` runs on a copy of that model which pools probabilities.
"""

import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from measure import command, parser_for, print_row
from photo_sets import TEST_LINKS, TEST_PHOTOS, long_tailed_links

from yelp_ray.business.head import BusinessHead
from yelp_ray.cluster.datasets import pieces
from yelp_ray.ingest.sources import kaggle
from yelp_ray.store import schemas
from yelp_ray.store.models import Model
from yelp_ray.store.scores import scores_table
from yelp_ray.store.store import Store
from yelp_ray.store.table import write_file


def write_tables(tables: Path, data: Path, times: int) -> int:
    sizes = pd.read_csv(tables / kaggle.TRAIN_LINKS)["business_id"].value_counts().to_numpy()
    photos, businesses = np.arange(times * (TEST_PHOTOS + sizes.sum())), np.arange(times * 12_000)
    links = long_tailed_links(photos, businesses, sizes, times * (TEST_LINKS + sizes.sum()))
    (data / kaggle.TEST_PHOTOS).mkdir(parents=True)
    links.to_csv(data / kaggle.TEST_LINKS, index=False)
    return len(links)


def make_up_scores(store: Store, model: Model) -> None:
    catalog = store.catalog()
    links = catalog.links.read()
    hashes = pa.compute.utf8_lpad(links["photo_id"], 32, "0")
    catalog.links.replace(links.set_column(2, "photo", hashes))
    catalog.businesses.replace(catalog.businesses.read(), {"links": catalog.links.version})
    scores, rng, files = store.scores(model.network.id), np.random.default_rng(0), []
    for piece in pieces(hashes.unique().to_pandas(), schemas.SCORES_PER_FILE):
        rows = scores_table(piece, rng.random((len(piece), len(model.labels)), np.float32), np.zeros((len(piece), 1)))
        files.append(write_file(scores.folder, rows))
    scores.commit(files)

    head = BusinessHead("mean", model.head.thresholds, model.head.base_rates, model.head.constant_answer)
    copy = replace(model, folder=store.model_folder(model.id).folder)
    shutil.copytree(model.folder.path, copy.folder.path)
    assert model.validation, "STORE's model must be of today's format"
    copy.write(
        copy.network, head, model.validation, model.card | {"recipe": model.card["recipe"] | {"pooling": "mean"}}
    )
    store.serve(copy)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("store")
    parser.add_argument("--times", type=int, default=10)
    arguments = parser.parse_args()

    def step(title: str, *flags: object) -> None:
        run = command(*flags, "--store", store, watch_memory=True)
        print_row(title, f"{run.seconds:.0f} s", f"{run.peak_bytes / 2**30:.1f} GiB")

    with TemporaryDirectory() as name:
        data, store = Path(name, "data"), Path(name, "store")
        print_row(
            f"{write_tables(arguments.tables, data, arguments.times):,} links", "time", "peak memory", header=True
        )
        step("ingest, with every photo missing", "ingest", data, "--max-rejected-share", 1)
        make_up_scores(Store.open(store), Store.open(arguments.store).model())
        step("predict", "predict", "--output", Path(name, "submission.csv"))


if __name__ == "__main__":
    main()
