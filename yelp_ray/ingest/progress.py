"""Keeping what a long ingest has read so far, so that after a crash only the rest is read."""

import time
from contextlib import suppress

import pandas as pd
import pyarrow as pa

from yelp_ray.common.errors import DamagedStoreError
from yelp_ray.store.location import Location
from yelp_ray.store.table import DataFile, Table, read_file, write_file

SAVE_INTERVAL_S = 30
OUTCOME_COLUMNS = ["file", "stamp", "photo", "reason"]
_SCHEMA = pa.schema(dict.fromkeys(OUTCOME_COLUMNS, pa.string()))


class Progress:
    """Photos are committed early, which no stage notices until they are linked. Outcomes wait in `folder`."""

    def __init__(self, folder: Location, photos: Table) -> None:
        self._folder, self._photos, self._saved_at = folder, photos, time.monotonic()
        self._unsaved: list[pd.DataFrame] = []
        self.uncommitted: list[DataFile] = []

    def saved(self) -> pd.DataFrame:
        parts = [_SCHEMA.empty_table()]
        for entry in self._folder.entries():
            with suppress(DamagedStoreError):  # those files are simply read again
                parts += [read_file(self._folder / entry.base_name)] if entry.extension == "parquet" else []
        return pa.concat_tables(parts).to_pandas()

    def add(self, outcomes: pd.DataFrame, written: list[DataFile]) -> None:
        self._unsaved.append(outcomes)
        self.uncommitted += written
        if time.monotonic() - self._saved_at > SAVE_INTERVAL_S:
            self._photos.commit(self.uncommitted)
            write_file(self._folder, pa.Table.from_pandas(pd.concat(self._unsaved), _SCHEMA, preserve_index=False))
            self._unsaved, self.uncommitted, self._saved_at = [], [], time.monotonic()

    def clear(self) -> None:
        if self._folder.exists():
            self._folder.remove()
