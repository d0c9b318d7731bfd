"""Run the GPU code paths on CPUs with a trivial network, to measure only reading, decoding and Ray's overhead.

    python benchmarks/plumbing.py SAMPLE TABLES FOLDER

FOLDER keeps a set of 47,000 photos with a tenth of the real links, and its store.
"""

import os
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import ray
from measure import CORES, parser_for, print_row
from photo_sets import write_real_shape

import yelp_ray
from yelp_ray.cluster.datasets import pieces
from yelp_ray.cluster.nodes import Node
from yelp_ray.cluster.plan import Placement, Plan
from yelp_ray.cluster.session import connect, session
from yelp_ray.recipes import load_recipe, load_resources
from yelp_ray.score import stage as score
from yelp_ray.store.location import Location
from yelp_ray.store.models import StoredNetwork
from yelp_ray.store.photos import locate_jpegs, read_jpegs
from yelp_ray.store.scores import scores_table
from yelp_ray.store.store import Store
from yelp_ray.store.table import write_file
from yelp_ray.train.data import TrainingData
from yelp_ray.train.loader import PHOTOS_PER_TASK, Loader, draw_epoch
from yelp_ray.vision.images import decode_into

SIZE, WIDTH, GPUS, FULL_SIZE = 224, 1024, 8, 472_000
SLOW_STEPS = {16: 0.06, 128: 0.2}  # seconds, for each batch size
WATCH_S = 15


class StandInNetwork(StoredNetwork):
    def torch_network(self) -> object:
        import torch

        class FirstPixels(torch.nn.Module):
            def forward(self, images: torch.Tensor) -> tuple[torch.Tensor]:
                return (images.flatten(1)[:, :WIDTH].float(),)

        return FirstPixels()


class LogicalGpus(Plan):
    def scoring(self) -> Placement:
        return replace(super().scoring(), device="cpu")


class ReadyMadeScorer:
    def __init__(self, *arguments: object) -> None:
        self.folder, self.embeddings = arguments[4], np.ones((score.GPU_TASK_PHOTOS[1], WIDTH), np.float16)

    def __call__(self, locations: pd.DataFrame) -> pa.Table:
        count = len(locations)
        rows = scores_table(locations["photo"].to_numpy(object), np.empty((count, 0)), self.embeddings[:count])
        return pa.Table.from_pylist([vars(write_file(self.folder, rows))])


def decoding_rate(jpegs: list[bytes]) -> float:
    batch, started = np.empty((len(jpegs), SIZE, SIZE, 3), np.uint8), 0.0
    for repeat in range(9):
        started = started if repeat > 1 else time.perf_counter()  # the first repeat is a warm-up
        decode_into(jpegs, batch)
    return 8 * len(jpegs) / (time.perf_counter() - started)


def scoring_rates(store: Store, locations: pd.DataFrame, gpus: int) -> tuple[float, float, float]:
    """Photos/s after the first files, photos/s over the whole stage, and photos for each CPU second of the driver."""
    network = StandInNetwork(store.root).finish({"id": "stand-in", "image_size": SIZE, "crops": 1})
    plan, table = LogicalGpus((Node(CORES, gpus),), load_resources()), store.scores(network.id)
    progress: list[tuple[float, int]] = []

    @contextmanager
    def timed(*_: object) -> Iterator[object]:
        yield lambda photos: progress.append((time.perf_counter(), photos))

    score.track, started, used = timed, time.perf_counter(), time.process_time()
    score.score_into(table, store.photos().folder, locations, network, plan)
    seconds, used = time.perf_counter() - started, time.process_time() - used
    assert table.count() == len(locations)
    shutil.rmtree(table.folder.path)
    times, photos = np.array(progress).T
    warm = gpus  # each actor's first file includes its start-up time
    return photos[warm:].sum() / (times[-1] - times[warm - 1]), len(locations) / seconds, len(locations) / used


def bytes_read() -> int:
    return psutil.Process().io_counters().read_chars


@ray.remote(num_cpus=0)
def busy_shares(folder: Location, photos: pd.DataFrame, batch_size: int) -> tuple[float, float]:
    """The share of a core that a training worker uses outside a slow step, and that Ray Data's executor uses."""
    loader = Loader(folder, Placement(1, 0, 1, "cpu", decoders=CORES), rank=0)
    batches = loader.stream([loader.training_pass(photos, SIZE, batch_size)])
    next(batches)
    all_processes = psutil.process_iter(["cmdline", "create_time"])
    executors = (one for one in all_processes if "ray::SplitCoordinator" in " ".join(one.info["cmdline"] or ()))
    processes = psutil.Process(), max(executors, key=lambda one: one.info["create_time"])
    for process in processes:
        process.cpu_percent()
    for _ in islice(batches, round(WATCH_S / SLOW_STEPS[batch_size])):
        time.sleep(SLOW_STEPS[batch_size])
    worker, executor = (process.cpu_percent() / 100 for process in processes)
    return worker, executor


def main() -> None:
    parser = parser_for(__doc__)
    for name in ("sample", "tables", "folder"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    if not (data := arguments.folder / "data-10").exists():
        write_real_shape(arguments.sample, arguments.tables, data, every=10)
    store = Store.open(yelp_ray.ingest(data, arguments.folder / "plumbing-store").store)
    catalog, recipe = store.catalog(), load_recipe()
    locations = locate_jpegs(store.photos(), catalog.photos).sort_values(["file", "offset"])

    print_row(f"{len(locations):,} photos, {CORES} cores", "", header=True)
    jpegs = list(map(bytes, read_jpegs(store.photos().folder, locations.sample(1000, random_state=0))))
    with ProcessPoolExecutor(CORES) as processes:
        bare = sum(processes.map(decoding_rate, [jpegs] * CORES))
    print_row("bare decoding, a process for each core", f"{bare:,.0f} photos/s")

    training = TrainingData.of(catalog)
    before, photos = bytes_read(), training.locations
    epoch = draw_epoch(photos[training.split(recipe).train[photos["business"]]], recipe.photos_per_business, 0, 0)
    used = sum(len(jpeg) for task in pieces(epoch, PHOTOS_PER_TASK) for jpeg in read_jpegs(store.photos().folder, task))
    print_row("bytes read for an epoch, with the files' footers", f"{(bytes_read() - before) / used:.2f} of those used")

    os.environ["RAY_OVERRIDE_RESOURCES"] = f'{{"GPU": {GPUS}}}'
    with session():
        connect()
        sustained, whole, _ = scoring_rates(store, locations, gpus=1)
        print_row("scoring, once under way", f"{sustained:,.0f} photos/s, {sustained / bare:.0%} of bare decoding")
        print_row("scoring, with the actor's start", f"{whole:,.0f} photos/s, {whole / bare:.0%}")
        for batch_size, seconds in SLOW_STEPS.items():
            shares = ray.get(busy_shares.remote(store.photos().folder, photos, batch_size))
            print_row(
                f"a step of {seconds} s for {batch_size} photos",
                "{:.1%} of a core in the worker, {:.1%} in the executor".format(*shares),
            )
        score.Scorer = ReadyMadeScorer
        sustained, _, driver = scoring_rates(store, locations.iloc[np.arange(FULL_SIZE) % len(locations)], GPUS)
        print_row(
            f"{FULL_SIZE:,} ready-made scores from {GPUS} actors",
            f"{sustained:,.0f} photos/s with the actors on these cores; {driver:,.0f} for each second of the driver's",
        )


if __name__ == "__main__":
    main()
