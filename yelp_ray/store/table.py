"""A Delta Lake table whose Parquet files workers write and the driver commits."""

import io
import json
import re
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import CommitProperties, DeltaTable, PostCommitHookProperties, Transaction
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction

from yelp_ray.common.errors import ConflictError
from yelp_ray.common.progress import log
from yelp_ray.store.damage import damaged, reading
from yelp_ray.store.jpeg import byte_index
from yelp_ray.store.location import Location

READ_THREADS = 16
# A transaction marker that grows with each commit that changes the table's rows, which a compaction does not.
# It follows the clock, so that a table which was lost and made again counts as newer than before.
WRITES = "writes"
# How Delta reports a log that is incomplete or unreadable. Its network errors have the same type, and say "Generic".
_LOG_DAMAGE = re.compile(
    r"(?s)^(?!.*Generic).*(missing or unavailable|not contiguous|Json error|Parquet error|No table meta)"
)
# Or else Delta deletes month-old versions, and one of them may be pinned.
_KEEP_LOG = PostCommitHookProperties(cleanup_expired_logs=False)


@dataclass(frozen=True)
class DataFile:
    name: str
    size: int
    rows: int


def write_file(folder: Location, rows: pa.Table) -> DataFile:
    """Write rows beside a table's files. Readers do not see them until they are committed."""
    # JPEG bytes and embeddings do not compress, and statistics on them would copy whole values.
    blobs = {column.name for column in rows.schema if column.type == pa.binary()}
    compression = {name: "none" if name in blobs else "snappy" for name in rows.column_names}
    buffer = io.BytesIO()
    with pq.ParquetWriter(
        buffer, rows.schema, compression=compression, use_dictionary=not blobs, write_statistics=False
    ) as writer:
        writer.write_table(rows)
        if byte_index.COLUMN in blobs:
            ranges = byte_index.find_ranges(buffer.getvalue(), rows[byte_index.COLUMN])
            writer.add_key_value_metadata(byte_index.to_metadata(ranges))
    name = f"part-{uuid.uuid4().hex}.parquet"
    (folder / name).write_bytes(content := buffer.getvalue())
    return DataFile(name, len(content), rows.num_rows)


@contextmanager
def open_file(file: Location) -> Iterator[pq.ParquetFile]:
    with reading(file), pq.ParquetFile(file.path, filesystem=file.filesystem, pre_buffer=not file.is_local) as parquet:
        yield parquet


def read_file(file: Location, columns: Sequence[str] | None = None) -> pa.Table:
    with open_file(file) as parquet:
        return parquet.read(columns, use_threads=False)


class Table:
    """A view of one version of a table. It moves on only through its own commits."""

    def __init__(self, folder: Location, schema: pa.Schema, version: int | None = None) -> None:
        self.folder = folder
        self.schema = schema
        self._delta: DeltaTable | None = None
        if version != 0 and folder.exists():
            with suppress(TableNotFoundError):
                self._delta = self._open(version)
        if version and not self._delta:
            raise damaged(folder, "has lost its Delta log")

    def _open(self, version: int | None) -> DeltaTable:
        try:
            return DeltaTable(str(self.folder), version, storage_options=self.folder.delta_options())
        except DeltaError as error:
            if isinstance(error, TableNotFoundError) or not _LOG_DAMAGE.search(str(error)):
                raise
            if version is not None:
                self._open(None)  # raises if more than this version is lost
                raise damaged(self.folder, f"has lost version {version} of its Delta log") from None
            raise damaged(self.folder, "has a damaged Delta log", delete_first=True) from error

    @property
    def version(self) -> int:
        """Delta's version. Version 0 is always the empty table."""
        return self._delta.version() if self._delta else 0

    def marker(self, name: str) -> int:
        """The number last committed under this name, or 0."""
        return (self._delta and self._delta.transaction_version(name)) or 0

    @property
    def writes(self) -> int:
        return self.marker(WRITES)

    def files(self) -> list[DataFile]:
        if not self._delta:
            return []
        actions = pa.table(self._delta.get_add_actions(flatten=True))
        columns = (actions[name].to_pylist() for name in ("path", "size_bytes", "num_records"))
        return sorted(map(DataFile, *columns), key=lambda file: file.name)

    def count(self) -> int:
        return sum(file.rows for file in self.files())

    def damaged_files(self) -> list[DataFile]:
        """Those that are missing, or do not have the size that was committed."""
        sizes = {entry.base_name: entry.size for entry in self.folder.entries()}
        return [file for file in self.files() if sizes.get(file.name) != file.size]

    def check_files(self) -> None:
        for file in self.damaged_files():
            raise damaged(self.folder / file.name, "is missing or cut short")

    def drop_damaged_files(self) -> None:
        """For a table whose rows the caller can make again."""
        if files := self.damaged_files():
            log.warning(
                "%s: %d files are missing or cut short, so their rows will be made again", self.folder, len(files)
            )
            self.commit(removed=files)

    def read_each(self, columns: Sequence[str] | None = None) -> dict[DataFile, pa.Table]:
        files = self.files()
        with ThreadPoolExecutor(READ_THREADS) as threads:
            parts = threads.map(lambda file: read_file(self.folder / file.name, columns), files)
            return dict(zip(files, parts, strict=True))

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        empty = self.schema.empty_table().select(columns or self.schema.names)
        # A column that an older format lacks is null.
        return pa.concat_tables([empty, *self.read_each(columns).values()], promote_options="default")

    def commit(
        self,
        added: Iterable[DataFile] = (),
        removed: Iterable[DataFile] = (),
        markers: Mapping[str, int] | None = None,
        is_compaction: bool = False,
        mode: str = "append",
    ) -> None:
        """Add and remove files, and set markers, in one step.

        It fails if another run has written since this view. If a write and a compaction conflict, the compaction fails.
        """
        now_ms = int(time.time() * 1000)
        additions = [AddAction(f.name, f.size, {}, now_ms, True, json.dumps({"numRecords": f.rows})) for f in added]
        removals = [RemoveAction(f.name, True, now_ms, f.size, {}) for f in removed]
        writes = self.writes
        markers = {**(markers or {}), WRITES: writes if is_compaction else max(writes + 1, time.time_ns() // 1000)}
        self._delta = self._delta or self._create()
        while True:
            transactions = [Transaction(*marker) for marker in markers.items()]
            try:
                self._delta.create_write_transaction(
                    [*additions, *removals],
                    mode,
                    self.schema,
                    commit_properties=CommitProperties(app_transactions=transactions, max_commit_retries=0),
                    post_commithook_properties=_KEEP_LOG,
                )
            except CommitFailedError as error:
                latest = self._open(None)
                if latest.version() == self.version:
                    raise  # no rival: the disk or the server has failed
                if is_compaction or (latest.transaction_version(WRITES) or 0) != writes:
                    raise ConflictError(
                        f"Another run changed {self.folder} first, so this one stopped. Nothing is lost: "
                        "run again when the other has finished."
                    ) from error
                self._delta = latest
            else:
                return self._delta.load_as_version(self.version + 1)

    def retired_files(self, grace_hours: int) -> set[str]:
        """The names of files that no version has used for this long, other than this view's."""
        if not self._delta:
            return set()
        stale = self._open(None).vacuum(
            grace_hours, dry_run=True, enforce_retention_duration=False, full=True, keep_versions=[self.version]
        )
        return {name.rpartition("/")[2] for name in stale}

    def write_checkpoint(self) -> None:
        """So that opening the table does not replay its whole history."""
        self._open(None).create_checkpoint()

    def replace(self, rows: pa.Table, markers: Mapping[str, int] | None = None) -> None:
        """This also gives a table of an older format today's columns."""
        self.commit([write_file(self.folder, rows.cast(self.schema))], markers=markers, mode="overwrite")

    def _create(self) -> DeltaTable:
        try:
            DeltaTable.create(str(self.folder), self.schema, mode="ignore", storage_options=self.folder.delta_options())
        except DeltaError:
            # Losing the race to create it is no fault: the commit that follows decides who goes on.
            if not DeltaTable.is_deltatable(str(self.folder), self.folder.delta_options()):
                raise
        return self._open(version=0)
