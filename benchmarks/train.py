"""Training against its peers, and the time that `train` takes on the sample.

    python benchmarks/train.py SAMPLE [--photos 160]

It needs `pip install '.[peers]'`. One peer starts a stock Ray, which listens on every interface and queries cloud
metadata addresses.
"""

import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq
from measure import PEERS, command, parser_for, print_row, python

import yelp_ray
from yelp_ray.cluster.plan import make_plan
from yelp_ray.cluster.session import session
from yelp_ray.recipes import load_recipe
from yelp_ray.store.photos import read_jpegs
from yelp_ray.store.store import Store
from yelp_ray.train.data import TrainingData
from yelp_ray.train.launch import train_on_workers
from yelp_ray.train.networks import NetworkMaker


def compare_rates(store: Store, photos: int, file: Path) -> None:
    """All layers of ResNet-50, on the same photos, crops and batches. Each side's second epoch counts."""
    recipe = load_recipe("paper", {"backbone": "resnet50", "epochs": 2})
    data = TrainingData.of(store.catalog())
    with session():
        job = NetworkMaker(store, data, plan := make_plan(recipe)).job(
            recipe, recipe.training_runs()[0], plan.training()
        )
        job = replace(job, train=job.train.head(photos), dev=job.dev.head(16))
        job.placement.wait_for_room()
        ours = [event for event in train_on_workers(job) if isinstance(event, dict)][-1]
    truth = list(job.truth[job.train["business"]])
    pq.write_table(pa.table({"jpeg": list(map(bytes, read_jpegs(job.photos_folder, job.train))), "truth": truth}), file)

    print_row(f"ResNet-50, 224 pixels, batch {recipe.batch_size}", "photos/s", "ours is faster by", header=True)
    print_row(f"`train` ({ours['data_wait_share']:.1%} waiting for data)", f"{ours['photos_per_s']:.2f}", "")
    for title, script in (("stock Ray Train", "stock_ray_train.py"), ("fastai", "fastai_learner.py")):
        rate = python(PEERS / script, file, recipe.batch_size).result
        print_row(title, f"{rate:.2f}", f"{ours['photos_per_s'] / rate:.2f}")


def compare_times(store: Path) -> None:
    """`paper` is stopped after one epoch, which is a lower bound on its time even if its best epoch were known."""
    print_row("`train` on the sample", "whole process", header=True)
    for recipe, *flags in (["paper", "--set", "epochs=1"], ["fast"]):
        run = command("train", "--store", store, "--recipe", recipe, *flags)
        print_row(f"`{' '.join([recipe, *flags])}`", f"{run.seconds:.0f} s")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("sample", type=Path)
    parser.add_argument("--photos", type=int, default=160)
    arguments = parser.parse_args()
    with TemporaryDirectory() as name:
        store = Path(name, "store")
        yelp_ray.ingest(arguments.sample, store)
        compare_rates(Store.open(store), arguments.photos, Path(name, "photos.parquet"))
        print()
        shutil.rmtree(store / "work")
        compare_times(store)


if __name__ == "__main__":
    main()
