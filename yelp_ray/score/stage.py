"""Score: give every photo that the network has not seen its embedding and, if the network has labels, probabilities."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import ray.data

from yelp_ray.cluster.datasets import dataset_of, pieces
from yelp_ray.cluster.plan import Placement, Plan
from yelp_ray.cluster.session import uses_given_cluster
from yelp_ray.common.progress import track
from yelp_ray.common.summary import Facts
from yelp_ray.score.actor import Scorer
from yelp_ray.store.location import Location
from yelp_ray.store.models import StoredNetwork
from yelp_ray.store.photos import absent_from, locate_jpegs
from yelp_ray.store.store import Store
from yelp_ray.store.table import DataFile, Table

# A killed run loses the work since its last commit, and the tasks under way.
COMMIT_INTERVAL_S = 20

# Minimum and maximum photos in a task, which writes one file. The maximum takes 1 s on a GPU, and 10 s on a core.
CPU_TASK_PHOTOS, GPU_TASK_PHOTOS = (16, 512), (2048, 8192)
# With this many tasks each, the actors finish at nearly the same moment.
TASKS_PER_WORKER = 24
TASKS_IN_FLIGHT = 2
# Up to this many photos, starting a private Ray and its actors would add a quarter or more to the time.
MAX_PHOTOS_WITHOUT_RAY = 2_000


@dataclass
class Scored:
    table: Table
    photos: int
    """How many photos this call scored."""

    def facts(self) -> Facts:
        return {"photos_scored": self.photos}


def score(store: Store, photo_table: Table, photos: pd.Index, network: StoredNetwork, plan: Plan) -> Scored:
    scored = Scored(store.scores(network.id), 0)
    scored.table.drop_damaged_files()
    # There is a second round only if `gc` has meanwhile dropped the score of a photo that came back.
    while len(pending := absent_from(scored.table, photos)):
        locations = locate_jpegs(photo_table, pending).sort_values(["file", "offset"])
        score_into(scored.table, photo_table.folder, locations, network, plan)
        scored.photos += len(pending)
    return scored


def score_into(
    table: Table, photos_folder: Location, locations: pd.DataFrame, network: StoredNetwork, plan: Plan
) -> None:
    wants_actors = uses_given_cluster() or plan.gpus or plan.asked.score_workers
    run = _score_on_ray if wants_actors or len(locations) > MAX_PHOTOS_WITHOUT_RAY else _score_here
    files = run(photos_folder, table.folder, locations, network, plan)
    written: list[DataFile] = []
    committed_at = time.monotonic()
    with track("score", len(locations)) as advance:
        for block in files:
            written += [DataFile(**file) for file in block.to_pylist()]
            advance(sum(block["rows"].to_pylist()))
            if time.monotonic() - committed_at > COMMIT_INTERVAL_S:
                _commit(table, written)
                written, committed_at = [], time.monotonic()
        _commit(table, written)


def _commit(table: Table, files: list[DataFile]) -> None:
    if files:
        table.commit(files)


def _score_here(
    photos_folder: Location, scores_folder: Location, locations: pd.DataFrame, network: StoredNetwork, plan: Plan
) -> Iterator[pa.Table]:
    """Run the actor's code in this process, on all cores."""
    placement = Placement(1, plan.cpus, 0, "cpu")
    scorer = Scorer(network, placement, plan.asked.score_batch_size, photos_folder, scores_folder, len(locations))
    return map(scorer, pieces(locations, CPU_TASK_PHOTOS[1]))


def _score_on_ray(
    photos_folder: Location, scores_folder: Location, locations: pd.DataFrame, network: StoredNetwork, plan: Plan
) -> Iterator[pa.Table]:
    placement = plan.scoring()
    replace(placement, workers=1).wait_for_room()
    dataset = scoring_dataset(photos_folder, scores_folder, locations, network, placement, plan.asked.score_batch_size)
    return dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)


def scoring_dataset(
    photos_folder: Location,
    scores_folder: Location,
    locations: pd.DataFrame,
    network: StoredNetwork,
    placement: Placement,
    batch_size: int,
) -> ray.data.Dataset:
    """A row for each file of scores that an actor has written."""
    fewest, most = GPU_TASK_PHOTOS if placement.gpus else CPU_TASK_PHOTOS
    even_share = len(locations) // (placement.workers * TASKS_PER_WORKER)
    work = pieces(locations, int(np.clip(even_share // fewest * fewest, fewest, most)))
    dataset = dataset_of("score", work)
    # The pool may be smaller than planned if the cluster is growing or has lost nodes, but it keeps its idle actors.
    dataset.context.autoscaling_config.actor_pool_util_downscaling_threshold = -1
    workers = min(placement.workers, len(work))
    return dataset.map_batches(
        Scorer,
        fn_constructor_args=[network, placement, batch_size, photos_folder, scores_folder, len(locations) // workers],
        batch_size=len(work[0]),
        batch_format="pandas",
        compute=ray.data.ActorPoolStrategy(
            min_size=1,
            initial_size=workers,
            max_size=workers,
            max_tasks_in_flight_per_actor=TASKS_IN_FLIGHT,
            max_concurrent_calls_per_actor=TASKS_IN_FLIGHT,
            enable_true_multi_threading=True,
        ),
        num_cpus=placement.cpus,
        num_gpus=placement.gpus,
    )
