"""The answers that came back on review sheets. No source has them, so the store keeps them: a file for each sheet."""

import io
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from yelp_ray.store import schemas
from yelp_ray.store.location import Location
from yelp_ray.store.table import read_file

KEYS = ["business_id", "label"]


def read_reviews(root: Location) -> pd.DataFrame:
    """The latest `answer` for each business and label, and the source's answer at that time, which it `replaces`."""
    files = sorted(entry.path for entry in (root / "reviews").entries() if entry.extension == "parquet")
    tables = [read_file(root.at(path)) for path in files if not root.at(path).name.startswith(".")]
    return pa.concat_tables([schemas.REVIEWS.empty_table(), *tables]).to_pandas().drop_duplicates(KEYS, keep="last")


def add_reviews(root: Location, rows: pd.DataFrame) -> None:
    if len(rows):
        pq.write_table(pa.Table.from_pandas(rows, schemas.REVIEWS, preserve_index=False), content := io.BytesIO())
        (root / "reviews" / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}.parquet").write_bytes(content.getvalue())
