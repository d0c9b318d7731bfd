"""The one way in which stages start a Ray Dataset."""

from collections.abc import Iterator, Sequence

import pandas as pd
import pyarrow as pa
import ray.data

from yelp_ray.cluster import internals
from yelp_ray.cluster.session import quieten

# Small blocks keep every worker busy and memory flat.
BLOCK_BYTES = 32 << 20


def dataset_of(name: str, work: Sequence[pd.DataFrame], ordered: bool = False) -> ray.data.Dataset:
    """A dataset with one block for each piece of work. The first operator reads what the piece names."""
    quieten("ray.data")
    dataset = ray.data.from_blocks([_block(piece) for piece in work])
    dataset.set_name(f"yelp-ray-{name}")  # for Ray's dashboard
    context = dataset.context
    context.enable_progress_bars = context.print_on_execution_start = False
    context.raise_original_map_exception = True
    context.target_max_block_size = BLOCK_BYTES
    context.execution_options.preserve_order = ordered
    return dataset


def iterate_elsewhere(dataset: ray.data.Dataset) -> Iterator[pa.Table]:
    """Yield the dataset's blocks, running its executor in a separate actor.

    As a thread of this process, the executor would hold the GIL, which a GPU step needs for every kernel launch.
    """
    internals.slow_down_executor(dataset)
    [split] = dataset.streaming_split(1)
    yield from split.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=2)


def start_data_actors_here() -> None:
    """A cluster's first Dataset leaves actors on its caller's node for good, and a node with an actor is never idle.

    So that must be the driver, and not a training worker on a node that is paid for by the hour.
    """
    dataset_of("warm-up", [pd.DataFrame({"row": [0]})]).map_batches(lambda rows: rows, num_cpus=0).take_all()


def _block(piece: pd.DataFrame) -> pa.Table:
    """Drop unused categories: a piece refers to few of a table's files, and need not carry the other names."""
    used = {name: piece[name].cat.remove_unused_categories() for name in piece.select_dtypes("category")}
    return pa.Table.from_pandas(piece.assign(**used), preserve_index=False, nthreads=1)


def cpus() -> int:
    """The number of CPUs on the nodes that are up."""
    return max(1, int(ray.cluster_resources().get("CPU", 0)))


def pieces(rows: pd.DataFrame, size: int) -> list[pd.DataFrame]:
    return [rows.iloc[start : start + size] for start in range(0, len(rows), size)]
