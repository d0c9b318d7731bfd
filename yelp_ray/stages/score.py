"""Score: give every photo that the network has not seen its probabilities and embedding."""

import time
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import ray.data

from yelp_ray.progress import track
from yelp_ray.stages.datasets import dataset_of, pieces
from yelp_ray.stages.plan import Placement, Plan
from yelp_ray.store import schemas
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.location import Location
from yelp_ray.store.models import StoredNetwork
from yelp_ray.store.photos import absent_from, locate, read_jpegs
from yelp_ray.store.scores import scores_table
from yelp_ray.store.store import Store
from yelp_ray.store.table import Table, write_file
from yelp_ray.vision.images import decode

# A killed run loses at most the work since its last commit.
COMMIT_INTERVAL_S = 60

PHOTOS_PER_TASK = (16, 32, 64, 128, 256)  # whole batches of any OpenVINO graph
# With this many tasks each, the actors finish at nearly the same moment.
TASKS_PER_WORKER = 32


@dataclass
class Scored:
    table: Table
    photos: int
    """Scored by this call."""


def score(store: Store, catalog: Catalog, network: StoredNetwork, plan: Plan, photos: pd.Index | None = None) -> Scored:
    """Score `photos`, or all of the catalog's."""
    scored = Scored(store.scores(network.id), 0)
    # There is a second round only if `gc` has meanwhile dropped the score of a photo that came back.
    while len(pending := absent_from(scored.table, catalog.photos if photos is None else photos)):
        _score_into(scored.table, catalog.photo_table, pending, network, plan)
        scored.photos += len(pending)
    return scored


def _score_into(table: Table, stored: Table, pending: pd.Index, network: StoredNetwork, plan: Plan) -> None:
    replace(plan.scoring(), workers=1).wait_for_room()
    places = locate(stored, pending).sort_values(["file", "row"])
    dataset = scoring_dataset(stored.folder, places, network, plan.scoring(), plan.asked.score_batch_size)
    waiting: list[pa.Table] = []
    committed_at = time.monotonic()
    with track("score", len(pending)) as advance:
        for rows in dataset.iter_batches(batch_size=None, batch_format="pyarrow"):
            waiting.append(rows)
            advance(rows.num_rows)
            is_due = time.monotonic() - committed_at > COMMIT_INTERVAL_S
            if is_due or sum(map(len, waiting)) >= schemas.SCORES_PER_FILE:
                _commit(table, waiting)
                waiting, committed_at = [], time.monotonic()
        _commit(table, waiting)


def _commit(table: Table, parts: list[pa.Table]) -> None:
    if parts:
        table.commit([write_file(table.folder, pa.concat_tables(parts))])


def scoring_dataset(
    folder: Location,
    places: pd.DataFrame,
    network: StoredNetwork,
    placement: Placement,
    batch_size: int,
) -> ray.data.Dataset:
    size = network.input_size
    even_share = len(places) / (placement.workers * TASKS_PER_WORKER)
    per_task = min(PHOTOS_PER_TASK, key=lambda size: abs(size - even_share))
    work = pieces(places, min(per_task, batch_size))
    dataset = dataset_of(work)
    # A growing or damaged cluster may hold fewer actors than the plan. But none is let go while it waits for data.
    dataset.context.autoscaling_config.actor_pool_util_downscaling_threshold = -1
    workers = min(placement.workers, len(work))
    pool = partial(ray.data.ActorPoolStrategy, min_size=1, initial_size=workers, max_size=workers)
    if not placement.gpus:
        # Decoding is light beside a CPU's network, and pixels that stay in the actor need no copy.
        return dataset.map_batches(
            CpuScorer,
            fn_constructor_args=[network, placement.threads, folder, size],
            batch_size=None,
            batch_format="pandas",
            compute=pool(max_tasks_in_flight_per_actor=2),
            num_cpus=placement.cpus,
        )
    decoded = dataset.map_batches(_load, fn_args=[folder, size], batch_size=None, batch_format="pandas", num_cpus=1)
    return decoded.map_batches(
        GpuScorer,
        fn_constructor_args=[network, placement.device, batch_size],
        batch_size=len(work[0]),
        compute=pool(
            max_tasks_in_flight_per_actor=4, max_concurrent_calls_per_actor=2, enable_true_multi_threading=True
        ),
        num_cpus=0,
        num_gpus=1,
    )


def _load(places: pd.DataFrame, folder: Location, size: int) -> dict[str, np.ndarray]:
    return {"photo": places["photo"].to_numpy(object), "image": decode(read_jpegs(folder, places), size)}


class CpuScorer:
    def __init__(self, network: StoredNetwork, threads: int, folder: Location, size: int) -> None:
        self._engine = network.cpu_engine(threads)
        self._folder, self._size = folder, size

    def __call__(self, places: pd.DataFrame) -> pa.Table:
        batch = _load(places, self._folder, self._size)
        return scores_table(batch["photo"], *self._engine(batch["image"]))


class GpuScorer:
    def __init__(self, network: StoredNetwork, device: str, batch_size: int) -> None:
        from yelp_ray.vision.devices import open_device
        from yelp_ray.vision.torch_engine import TorchEngine

        loaded = network.torch_network()
        self._engine = TorchEngine(loaded, open_device(device, threads=1), max(1, batch_size // loaded.crops))

    def __call__(self, batch: dict[str, np.ndarray]) -> pa.Table:
        return scores_table(batch["photo"], *self._engine(batch["image"]))
