"""Parquet files, folders of them, and Delta tables, each as its own library sees it."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.parquet as pq
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from yelp_ray.common.errors import InputError
from yelp_ray.store.location import Location

PARQUET_SUFFIX = r"parq|pq|parquet(?:\.(?:gzip|gz|snappy|zstd?|br|lz4))?"
DELTA_LOG = "_delta_log"


@dataclass(frozen=True)
class Part:
    """One Parquet file of a table."""

    file: Location
    partition: Mapping[str, str | None] = field(default_factory=dict)
    """Columns that have one value in the whole file, which does not store them."""
    names: Mapping[str, str] | None = None
    """Where Delta maps columns: the table's name for each of the file's that it still has."""
    kept_rows: np.ndarray | None = None
    """False for each row that Delta has marked as deleted."""

    @contextmanager
    def open(self) -> Iterator[pq.ParquetFile]:
        try:
            # With a buffer, a row group of gigabytes is not read whole.
            with pq.ParquetFile(
                self.file.path, filesystem=self.file.filesystem, buffer_size=1 << 22, pre_buffer=False
            ) as parquet:
                yield parquet
        except pa.ArrowInvalid as error:
            raise InputError(
                f"{self.file} is damaged, cut short, or no Parquet file ({error}). Write it again."
            ) from error

    def fields(self) -> dict[str, pa.Field]:
        """By the table's names."""
        with self.open() as parquet:
            stored = {column.name: column for column in parquet.schema_arrow}
        names = {name: name for name in stored} if self.names is None else self.names
        constants = {name: pa.field(name, pa.string()) for name in self.partition}
        return {name: stored[own] for own, name in names.items() if own in stored} | constants

    def read_text(self, fields: Mapping[str, pa.Field]) -> pd.DataFrame:
        """These columns as text or null, indexed by row number from 1."""
        with self.open() as parquet:
            rows = parquet.read([one.name for name, one in fields.items() if name not in self.partition])
            index = pd.RangeIndex(1, parquet.metadata.num_rows + 1)
        columns = {
            name: pd.Series(self.partition[name], index, "str")
            if name in self.partition
            else as_text(rows[one.name]).set_axis(index)
            for name, one in fields.items()
        }
        table = pd.DataFrame(columns, index)
        return table if self.kept_rows is None else table.drop(1 + np.flatnonzero(~self.kept_rows))


def is_parquet(file: Location) -> bool:
    """Hive gives its files no suffix."""
    if re.search(rf"\.(?:{PARQUET_SUFFIX})$", file.name.lower()):
        return True
    if "." in file.name or not file.info().is_file:
        return False
    with file.filesystem.open_input_file(file.path) as stream:
        return stream.read(4) == b"PAR1"


def is_dataset(folder: Location) -> bool:
    """Whether this folder is a Delta table, or starts as a folder of Parquet files does. It looks at few files."""
    if (folder / DELTA_LOG).exists():
        return True
    entries = sorted((one for one in folder.entries() if one.base_name[0] not in "._"), key=lambda one: one.path)
    partitions = [one for one in entries if not one.is_file and "=" in one.base_name]
    if partitions:
        return is_dataset(folder.at(partitions[0].path))
    return bool(entries) and all(one.is_file for one in entries) and is_parquet(folder.at(entries[0].path))


def parts_of(table: Location, left_out: Sequence[Location] = ()) -> list[Part]:
    if table.info().is_file:
        return [Part(table)]
    if (table / DELTA_LOG).exists():
        return _delta_parts(table)
    files = []
    for entry in table.entries(recursive=True):
        *folders, name = entry.path.removeprefix(f"{table.path}/").split("/")
        # Spark keeps unfinished and bookkeeping files under such names. A partition's column may start with `_` too.
        is_visible = name[0] not in "._" and all(one[0] not in "._" or "=" in one for one in folders)
        is_left_out = any(f"{entry.path}/".startswith(f"{other.path}/") for other in left_out)
        if entry.is_file and is_visible and not is_left_out and is_parquet(table.at(entry.path)):
            files.append(entry.path)
    if not files:
        raise InputError(f"There is no file {table}." if not table.exists() else f"{table} holds no Parquet file.")

    keys = {
        folder.partition("=")[0]
        for file in files
        for folder in file[len(table.path) :].split("/")[:-1]
        if "=" in folder
    }
    # Left to infer their type, Arrow would turn the id 04944 into a number.
    as_texts = pa.schema({unquote(key): pa.string() for key in sorted(keys)})
    dataset = pyarrow.dataset.dataset(
        sorted(files),
        as_texts,
        "parquet",
        table.filesystem,
        pyarrow.dataset.partitioning(as_texts, flavor="hive"),
        partition_base_dir=table.path,
    )
    return [
        Part(table.at(fragment.path), pyarrow.dataset.get_partition_keys(fragment.partition_expression))
        for fragment in dataset.get_fragments()
    ]


def _delta_parts(table: Location) -> list[Part]:
    try:
        delta = DeltaTable(str(table), storage_options=table.delta_options())
        files = pa.table(delta.get_add_actions(flatten=True))
        vectors = pa.table(delta.deletion_vectors())
    except DeltaError as error:
        raise InputError(f"{table} is a Delta table that cannot be read ({error}). Export it as Parquet.") from error
    names = {one.metadata.get("delta.columnMapping.physicalName", one.name): one.name for one in delta.schema().fields}
    partitions = pd.DataFrame(
        {name: as_text(files[f"partition.{name}"]) for name in delta.metadata().partition_columns}
    )
    paths = [unquote(uri.as_py()) for uri in vectors["filepath"]]
    kept = {
        path.partition("://")[2]: mask.values.to_numpy(False)
        for path, mask in zip(paths, vectors["selection_vector"], strict=True)
    }
    parts = []
    for number, uri in enumerate(map(unquote, files["path"].to_pylist())):
        file = Location.parse(uri) if "://" in uri else table / uri
        partition = {name: None if pd.isna(value := column[number]) else value for name, column in partitions.items()}
        parts.append(Part(file, partition, names, kept.get(file.path)))
    return sorted(parts, key=lambda part: part.file.path)


def holds_bytes(column: pa.DataType) -> bool:
    """Hugging Face's datasets keep an image's bytes in a struct."""
    if pa.types.is_struct(column):
        return "bytes" in column.names
    return column in (pa.binary(), pa.large_binary(), pa.binary_view())


def can_be_text(column: pa.DataType, role: str) -> bool:
    is_binary = holds_bytes(column) or pa.types.is_fixed_size_binary(column)
    return not is_binary and (role == "labels" or not pa.types.is_nested(column))


def as_text(values: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_nested(values.type):  # a list of labels
        texts = (None if value is None else json.dumps(value, default=str) for value in values.to_pylist())
    elif pa.types.is_floating(values.type):  # whole numbers that pandas has widened, which would print as 1e+12
        texts = (None if value is None else f"{value:.17g}" for value in values.to_pylist())
    elif values.type == pa.uuid():
        texts = (None if value is None else str(value) for value in values.to_pylist())
    else:
        return pc.utf8_trim_whitespace(values.cast(pa.string())).to_pandas().astype("str")
    return pd.Series(texts, dtype="str")
