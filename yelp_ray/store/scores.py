"""Between the rows of a `scores` table and matrices."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from yelp_ray.errors import YelpRayError
from yelp_ray.store import schemas
from yelp_ray.store.location import Location
from yelp_ray.store.photos import locate
from yelp_ray.store.table import Table, read_file


def scores_table(photos: np.ndarray, probabilities: np.ndarray, embeddings: np.ndarray) -> pa.Table:
    if not (np.isfinite(probabilities).all() and np.isfinite(embeddings).all()):
        raise YelpRayError("The network gave scores that are not numbers, so they were not stored.")
    columns = [photos, list(probabilities), [row.tobytes() for row in embeddings.astype("<f2")]]
    return pa.table(columns, schema=schemas.SCORES)


def read_scores(table: Table, photos: pd.Series, column: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """File by file: the places in `photos` of those that it holds, and their scores."""
    places = locate(table, photos)
    for file, here in places.groupby("file").indices.items():
        yield here, read_rows(table.folder / file, places["row"].to_numpy()[here], column)


def read_rows(file: Location, rows: np.ndarray, column: str) -> np.ndarray:
    return score_matrix(read_file(file, [column]).take(rows), column)


def score_matrix(rows: pa.Table, column: str) -> np.ndarray:
    """The `probabilities` or the `embedding` of each row, as float32."""
    values = rows[column].combine_chunks()
    if column == "probabilities":
        return values.flatten().to_numpy().reshape(len(values), -1)
    halves = np.frombuffer(b"".join(values.to_pylist()), "<f2")
    return halves.reshape(len(values), -1).astype(np.float32)
