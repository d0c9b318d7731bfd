"""Rewriting a table of photos or scores: without deleted photos, and with small files merged."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

from yelp_ray.store import schemas
from yelp_ray.store.jpeg.metadata import without_metadata
from yelp_ray.store.photos import stored_byte_ranges
from yelp_ray.store.table import DataFile, Table, read_file, write_file

REWRITES_AT_ONCE = 4


@dataclass
class Compaction:
    table: Table
    groups: list[list[DataFile]]
    """Each becomes one file."""
    is_live: dict[DataFile, pa.BooleanArray]

    @property
    def retired(self) -> list[DataFile]:
        return [file for group in self.groups for file in group]

    def __str__(self) -> str:
        dropped = sum(self.is_live[file].false_count for file in self.retired)
        return f"drop {dropped:,} deleted photos, and rewrite {len(self.retired):,} files"

    def run(self) -> None:
        with ThreadPoolExecutor(REWRITES_AT_ONCE) as threads:
            self.table.commit(filter(None, threads.map(self._rewrite, self.groups)), self.retired, is_compaction=True)

    def _rewrite(self, group: list[DataFile]) -> DataFile | None:
        rows = pa.concat_tables(read_file(self.table.folder / file.name).filter(self.is_live[file]) for file in group)
        if self.table.schema == schemas.PHOTOS:  # format 1 stored photos with their metadata
            jpegs = pa.array(map(without_metadata, rows["jpeg"].to_pylist()), pa.binary())
            rows = rows.drop_columns("jpeg").append_column("jpeg", jpegs)
        return write_file(self.table.folder, rows) if rows.num_rows else None


def plan_compaction(table: Table, live: pd.Index | None, rows_per_file: int) -> Compaction | None:
    """With `live` None, no row is dropped."""
    contents = table.read_each(["photo"])
    # The index keeps its hash table from one file to the next, where `is_among` would build it again for each.
    is_live = {
        file: pa.array([True] * file.rows if live is None else live.get_indexer(rows["photo"].to_pandas()) >= 0)
        for file, rows in contents.items()
    }

    def must_change(file: DataFile) -> bool:
        is_format_1 = table.schema == schemas.PHOTOS and stored_byte_ranges(table.folder / file.name) is None
        return is_format_1 or is_live[file].false_count > 0

    outdated = set(filter(must_change, contents))
    groups: list[list[DataFile]] = [[]]
    for file in contents:
        if file in outdated or file.rows < rows_per_file // 2:
            if sum(is_live[one].true_count for one in (*groups[-1], file)) > rows_per_file:
                groups.append([])
            groups[-1].append(file)
    groups = [group for group in groups if len(group) > 1 or outdated.intersection(group)]
    return Compaction(table, groups, is_live) if groups else None
