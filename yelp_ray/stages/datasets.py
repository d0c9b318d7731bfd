"""The one way in which stages start a Ray Dataset."""

import logging
from collections.abc import Sequence

import pandas as pd
import pyarrow as pa
import ray.data

# Small blocks keep every worker busy and memory flat.
BLOCK_BYTES = 32 << 20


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


def _block(piece: pd.DataFrame) -> pa.Table:
    """A piece names few of a table's files, and need not carry the names of the rest."""
    used = {name: piece[name].cat.remove_unused_categories() for name in piece.select_dtypes("category")}
    return pa.Table.from_pandas(piece.assign(**used), preserve_index=False)


def cpus() -> int:
    """Those that are up now."""
    return max(1, int(ray.cluster_resources().get("CPU", 0)))


def pieces(rows: pd.DataFrame, size: int) -> list[pd.DataFrame]:
    return [rows.iloc[start : start + size] for start in range(0, len(rows), size)]
