"""Between the rows of a `scores` table and matrices."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from yelp_ray.business.pooling import BagReducer, Pooled, Reduction
from yelp_ray.common.errors import YelpRayError
from yelp_ray.common.lookup import is_among
from yelp_ray.common.threads import compute_ahead
from yelp_ray.store import schemas
from yelp_ray.store.location import Location
from yelp_ray.store.photos import absent_from, locate
from yelp_ray.store.table import Table, read_file

FILES_READ_AHEAD = 3

Transform = Callable[[np.ndarray], np.ndarray]


def scores_table(photos: np.ndarray, probabilities: np.ndarray, embeddings: np.ndarray) -> pa.Table:
    if not (np.isfinite(probabilities).all() and np.isfinite(embeddings).all()):
        raise YelpRayError("The network gave scores that are not numbers, so they were not stored.")
    halves, steps = np.ascontiguousarray(embeddings, "<f2"), np.arange(len(photos) + 1, dtype=np.int32)
    lists = pa.ListArray.from_arrays(steps * probabilities.shape[1], probabilities.astype(np.float32).ravel())
    buffers = [None, pa.py_buffer(steps * halves.strides[0]), pa.py_buffer(halves)]
    return pa.table([photos, lists, pa.Array.from_buffers(pa.binary(), len(photos), buffers)], schema=schemas.SCORES)


def score_matrix(rows: pa.Table, column: str) -> np.ndarray:
    """The `probabilities` or the `embedding` of each row, as float32."""
    values = rows[column].combine_chunks()
    if column == "probabilities":
        return values.flatten().to_numpy().reshape(len(values), -1)
    fixed = values.cast(pa.binary(values[0].as_buffer().size))
    halves = pa.Array.from_buffers(pa.float16(), len(fixed) * fixed.type.byte_width // 2, [None, fixed.buffers()[1]])
    return halves.to_numpy().reshape(len(fixed), -1).astype(np.float32)


def read_scores(table: Table, photos: pd.Series, column: str, transform: Transform | None = None) -> np.ndarray:
    """A row for each of `photos`. Only one file's untransformed scores are in memory at a time."""
    parts = [
        (wanted, values[rows])
        for wanted, rows, values in _by_file(table.folder, locate(table, photos), column, transform)
    ]
    wanted, values = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    return values[np.argsort(wanted)]


def sample_scores(table: Table, column: str, photos: int) -> np.ndarray:
    """The same for every caller, from as few files as will do. Their names are random."""
    files = table.files()
    needed = files[: 1 + np.searchsorted(np.cumsum([file.rows for file in files]), photos)]
    parts = (read_file(table.folder / file.name, [column])[:photos] for file in needed)
    return np.vstack([score_matrix(rows, column) for rows in parts])


def scored_pairs(table: Table, pairs: pd.DataFrame) -> pd.DataFrame:
    """Those of the businesses whose photos all have scores."""
    unscored = absent_from(table, pd.Index(pairs["photo"].unique()))
    return (
        pairs[~pairs["business"].isin(pairs["business"][is_among(pairs["photo"], unscored)])]
        if len(unscored)
        else pairs
    )


def business_links(table: Table, pairs: pd.DataFrame) -> pd.DataFrame:
    """The `links` of `reduce_scores` that make each business a bag."""
    return locate(table, pairs["photo"]).assign(bag=pairs["business"].to_numpy(np.int64))


def reduce_scores(
    folder: Location, links: pd.DataFrame, column: str, reduction: Reduction, transform: Transform | None = None
) -> Pooled:
    """Pool the scores that `links` point to (`file` and `row`) into each link's `bag`."""
    bags = links["bag"].to_numpy()
    reducer = BagReducer(bags, reduction)
    for wanted, rows, values in _by_file(folder, links, column, transform):
        reducer.add(bags[wanted], rows, values)
    return reducer.finish()


def _by_file(
    folder: Location, locations: pd.DataFrame, column: str, transform: Transform | None
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each file: the positions in `locations` that point into it, their rows in its matrix, and that matrix."""
    all_rows = locations["row"].to_numpy()

    def read(item: tuple[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        file, wanted = item
        needed, rows = np.unique(all_rows[wanted], return_inverse=True)
        stored = read_file(folder / file, [column])
        values = score_matrix(stored.take(needed) if len(needed) < len(stored) else stored, column)
        return wanted, rows, transform(values) if transform else values

    return compute_ahead(read, locations.groupby("file").indices.items(), FILES_READ_AHEAD)
