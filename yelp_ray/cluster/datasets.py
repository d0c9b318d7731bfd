"""The one way in which stages start a Ray Dataset."""

import logging
import time
from collections.abc import Iterator, Sequence

import pandas as pd
import pyarrow as pa
import ray.data
from ray.data._internal.execution.execution_callback import ExecutionCallback

# Small blocks keep every worker busy and memory flat.
BLOCK_BYTES = 32 << 20
MIN_EXECUTOR_STEP_S = 0.05


def dataset_of(work: Sequence[pd.DataFrame], ordered: bool = False) -> ray.data.Dataset:
    """A dataset with one block for each piece of work. The first operator reads what the piece names."""
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)  # failures arrive as exceptions
    dataset = ray.data.from_blocks([_block(piece) for piece in work])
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
    dataset.context.custom_execution_callback_classes = [_NoBusyLoop]
    [split] = dataset.streaming_split(1)
    yield from split.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=2)


class _NoBusyLoop(ExecutionCallback):
    """Throttles the executor, which otherwise spins on a whole core while a slow consumer holds all tasks back."""

    _last_step = 0.0

    def on_execution_step(self, executor: object) -> None:
        time.sleep(max(0.0, self._last_step + MIN_EXECUTOR_STEP_S - time.monotonic()))
        self._last_step = time.monotonic()


def _block(piece: pd.DataFrame) -> pa.Table:
    """Drop unused categories: a piece refers to few of a table's files, and need not carry the other names."""
    used = {name: piece[name].cat.remove_unused_categories() for name in piece.select_dtypes("category")}
    return pa.Table.from_pandas(piece.assign(**used), preserve_index=False, nthreads=1)


def cpus() -> int:
    """The number of CPUs on the nodes that are up."""
    return max(1, int(ray.cluster_resources().get("CPU", 0)))


def pieces(rows: pd.DataFrame, size: int) -> list[pd.DataFrame]:
    return [rows.iloc[start : start + size] for start in range(0, len(rows), size)]
