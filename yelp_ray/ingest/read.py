"""The Ray Data part of ingest: read source files, check them, and write each distinct photo once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, starmap
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import ray
import ray.data

from yelp_ray.cluster.datasets import cpus, dataset_of
from yelp_ray.cluster.events import start_beside_driver
from yelp_ray.cluster.session import connect, uses_given_cluster
from yelp_ray.common.progress import track
from yelp_ray.common.threads import map_ahead
from yelp_ray.ingest import fetch
from yelp_ray.ingest.dedupe import Deduplicator
from yelp_ray.ingest.normalise import PassingFailure, Photo, UnreadablePhoto, normalise
from yelp_ray.ingest.progress import OUTCOME_COLUMNS, Progress
from yelp_ray.ingest.sources.photo_files import ON_THE_WEB, changed_while_read, is_unchanged, read_photo_file, size_in
from yelp_ray.ingest.sources.source import Source, Unpack
from yelp_ray.store import schemas
from yelp_ray.store.location import Location, bucket_of
from yelp_ray.store.table import DataFile, Table, write_file

READS_AHEAD = 8
# A core idles for a moment between two tasks, so each should last a second or two.
MAX_FILES_PER_TASK = 12
ARCHIVE_BLOCK_BYTES = 30 << 20
# However large the cluster, a site gets the requests of only this many tasks at once.
MAX_FETCHING_TASKS = 8
UNREAD = "unread"  # matches no file's stamp
# One core checks this much in the time that a private Ray takes to start.
MAX_BYTES_WITHOUT_RAY = 100 << 20

KeepNew = Callable[[dict[str, str]], list[str]]
Read = tuple[str, bytes | UnreadablePhoto]

# `stamp` is set only where the file must be tried again next time. `written` describes a new Parquet file.
_OUTCOME = pa.schema(
    {name: pa.string() for name in OUTCOME_COLUMNS}
    | {"written": pa.struct({"name": pa.string(), "size": pa.int64(), "rows": pa.int64()})}
)


@dataclass
class _Job:
    """Files that are read in the same way."""

    files: pd.DataFrame
    read: Callable[[pd.DataFrame], Iterator[Read]]
    max_tasks: int | None = None


def read_photos(source: Source, files: pd.DataFrame, photos: Table, progress: Progress) -> pd.DataFrame:
    """The outcome for each file that was found. `progress` gets the Parquet files to commit to `photos`."""
    is_small = not uses_given_cluster() and _total_bytes(files) <= MAX_BYTES_WITHOUT_RAY
    stamps, parts = files.set_index("file")["stamp"], [_OUTCOME.empty_table().select(OUTCOME_COLUMNS).to_pandas()]
    with track("ingest", len(files)) as advance:
        for block in (_read_here if is_small else _read_on_ray)(source, files, photos):
            outcomes = block.select(OUTCOME_COLUMNS).to_pandas()
            outcomes["stamp"] = outcomes["stamp"].fillna(stamps.reindex(outcomes["file"]).set_axis(outcomes.index))
            progress.add(outcomes, [DataFile(**file) for file in block["written"].drop_null().to_pylist()])
            parts.append(outcomes)
            advance(block.num_rows)
    return pd.concat(parts)


def _total_bytes(files: pd.DataFrame) -> int:
    """The members of an archive all have the archive's stamp."""
    distinct = files[(files["archive"] == "") | ~files["archive"].duplicated()]
    return sum(map(size_in, distinct["stamp"].to_list()))


def _jobs(source: Source, files: pd.DataFrame) -> Iterator[_Job]:
    # `train` scores the labelled photos alone, and reads fewest files if those are together.
    files = files.sort_values(["archive", "is_labelled", "file"])
    is_web = files["stamp"] == ON_THE_WEB
    if is_web.any():
        yield _Job(files[is_web], partial(_fetch, allowed_hosts=source.allowed_hosts), MAX_FETCHING_TASKS)
    files = files[~is_web]
    for (bucket, is_loose), rows in files.groupby([files["file"].map(bucket_of), files["archive"] == ""]):
        root = Location.parse(bucket or "/")  # made here, so that workers get the driver's keys
        yield _Job(
            rows, partial(_read_loose, root=root) if is_loose else partial(_unpack, root=root, unpack=source.unpack)
        )


def _read_here(source: Source, files: pd.DataFrame, photos: Table) -> Iterator[pa.Table]:
    keep_new = Deduplicator(photos.read(["photo"])["photo"]).keep_new
    for job in _jobs(source, files):
        yield from _store(job.read(job.files), photos.folder, keep_new)


def _read_on_ray(source: Source, files: pd.DataFrame, photos: Table) -> Iterator[pa.Table]:
    connect()
    deduplicator = start_beside_driver(Deduplicator, photos.read(["photo"])["photo"])
    store = partial(_store, folder=photos.folder, keep_new=lambda new: ray.get(deduplicator.keep_new.remote(new)))
    for job in _jobs(source, files):
        yield from _dataset(job, store).iter_batches(batch_size=None, batch_format="pyarrow")
    ray.kill(deduplicator)


def _dataset(job: _Job, store: Callable[[Iterable[Read]], Iterator[pa.Table]]) -> ray.data.Dataset:
    files, read = job.files[["file", "stamp", "archive", "photo_id"]], job.read
    files_per_task = int(np.clip(len(files) / schemas.PHOTOS_PER_FILE / (12 * cpus()), 1, MAX_FILES_PER_TASK))
    per_task = files_per_task * schemas.PHOTOS_PER_FILE
    # An archive is read from start to end, so one task must have all of it.
    is_start = (files["archive"] == "") | ~files["archive"].duplicated()
    task_numbers = pd.Series(np.arange(len(files)), files.index).where(is_start).ffill() // per_task
    work = [rows for _, rows in files.groupby(task_numbers)]

    def read_and_store(rows: pd.DataFrame) -> Iterator[pa.Table]:
        yield from store(read(rows))

    if max(map(len, work)) <= max(2 * per_task, len(files) // (2 * cpus())):
        limit = ray.data.TaskPoolStrategy(size=job.max_tasks)
        return dataset_of("ingest", work).map_batches(
            read_and_store, batch_size=None, batch_format="pandas", compute=limit
        )

    def stream(rows: pd.DataFrame) -> Iterator[pa.Table]:
        yield from _in_blocks(read(rows))

    def store_block(block: pa.Table) -> Iterator[pa.Table]:
        yield from store(zip(block["file"].to_pylist(), block["content"].to_pylist(), strict=True))

    # Few large archives would leave cores idle, so light tasks stream them to others that check the photos.
    # Their different `num_cpus` keeps Ray from fusing the two.
    streamers = ray.data.TaskPoolStrategy(size=min(cpus(), len(work)))
    return (
        dataset_of("ingest", work)
        .map_batches(stream, batch_size=None, batch_format="pandas", num_cpus=0, compute=streamers)
        .map_batches(store_block, batch_size=None, batch_format="pyarrow", num_cpus=1)
    )


def _in_blocks(reads: Iterator[Read]) -> Iterator[pa.Table]:
    block, size = [], 0
    for file, content in reads:
        assert isinstance(content, bytes), "a member of an archive cannot fail by itself"
        block.append({"file": file, "content": content})
        if (size := size + len(content)) > ARCHIVE_BLOCK_BYTES:
            yield pa.Table.from_pylist(block)
            block, size = [], 0
    if block:
        yield pa.Table.from_pylist(block)


def _unpack(files: pd.DataFrame, root: Location, unpack: Unpack) -> Iterator[Read]:
    for archive, wanted in files.groupby("archive"):
        photo_ids = dict(zip(wanted["file"].str.removeprefix(f"{archive}/"), wanted["photo_id"], strict=True))
        for key, content in unpack(root.at_uri(archive), photo_ids):
            yield f"{archive}/{key}", content
        if not is_unchanged(root.at_uri(archive).info(), wanted["stamp"].iloc[0]):
            raise changed_while_read(archive)


def _read_loose(files: pd.DataFrame, root: Location) -> Iterator[Read]:
    # Even a local disk takes as long to find a file as the check does. Few reads wait, since each may be large.
    return _read_ahead(files, lambda uri: read_photo_file(root.at_uri(uri)), READS_AHEAD)


def _fetch(files: pd.DataFrame, allowed_hosts: Sequence[str]) -> Iterator[Read]:
    return _read_ahead(files, fetch.Fetcher(allowed_hosts), fetch.REQUESTS_AT_ONCE)


def _read_ahead(files: pd.DataFrame, read: Callable[[str], bytes], ahead: int) -> Iterator[Read]:
    def attempt(file: str) -> Read:
        """Other errors, such as an outage, are no fault of the photo and stop the job."""
        try:
            return file, read(file)
        except UnreadablePhoto as reason:
            return file, reason

    return map_ahead(attempt, files["file"].to_list(), ahead)


Checked = tuple[dict[str, Any], Photo | None]


def _check(file: str, content: bytes | UnreadablePhoto) -> Checked:
    try:
        if isinstance(content, UnreadablePhoto):
            raise content
        photo = normalise(content)
    except UnreadablePhoto as reason:
        stamp = UNREAD if isinstance(reason, PassingFailure) else None
        return {"file": file, "stamp": stamp, "reason": str(reason)}, None
    return {"file": file, "photo": photo.photo}, photo


def _store(reads: Iterable[Read], folder: Location, keep_new: KeepNew) -> Iterator[pa.Table]:
    checked = starmap(_check, reads)
    while batch := list(islice(checked, schemas.PHOTOS_PER_FILE)):
        yield _write_new_photos(batch, folder, keep_new)


def _write_new_photos(checked: list[Checked], folder: Location, keep_new: KeepNew) -> pa.Table:
    outcomes, photos, files = [], {}, {}
    for outcome, photo in checked:
        outcomes.append(outcome)
        if photo:
            photos[outcome["photo"]], files[outcome["photo"]] = photo, outcome["file"]
    if ours := keep_new(files):
        rows = pa.Table.from_pylist([vars(photos[name]) for name in ours], schemas.PHOTOS)
        outcomes[0]["written"] = vars(write_file(folder, rows))
    return pa.Table.from_pylist(outcomes, _OUTCOME)
