"""The Ray Data part of ingest: read source files, check them, and write each distinct photo once."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import ray
import ray.data

from yelp_ray.cluster.datasets import cpus, dataset_of, pieces
from yelp_ray.cluster.events import start_beside_driver
from yelp_ray.cluster.session import connect, uses_given_cluster
from yelp_ray.common.progress import track
from yelp_ray.common.threads import futures_ahead
from yelp_ray.ingest.dedupe import Deduplicator
from yelp_ray.ingest.normalise import Photo, UnreadablePhoto, normalise
from yelp_ray.ingest.sources.photo_files import MISSING, changed_while_read, is_unchanged, read_photo_file, size_in
from yelp_ray.ingest.sources.source import Source, Unpack
from yelp_ray.store import schemas
from yelp_ray.store.location import Location, bucket_of
from yelp_ray.store.table import DataFile, Table, write_file

READS_AHEAD = 8
# A core idles for a moment between two tasks, so each should last a second or two.
MAX_FILES_PER_TASK = 12
ARCHIVE_BATCH_BYTES = 30 << 20
# One core checks this much in the time that a private Ray takes to start.
MAX_BYTES_WITHOUT_RAY = 100 << 20

KeepNew = Callable[[dict[str, str]], list[str]]

OUTCOME_COLUMNS = ["file", "stamp", "photo", "reason"]
# `stamp` is set only where the file must be tried again next time. `written` describes a new Parquet file.
_OUTCOME = pa.schema(
    {name: pa.string() for name in OUTCOME_COLUMNS}
    | {"written": pa.struct({"name": pa.string(), "size": pa.int64(), "rows": pa.int64()})}
)


def read_photos(source: Source, files: pd.DataFrame, photos: Table) -> tuple[pd.DataFrame, list[DataFile]]:
    """The outcome for each file that was found, and the Parquet files to commit to `photos`."""
    is_small = not uses_given_cluster() and _total_bytes(files) <= MAX_BYTES_WITHOUT_RAY
    parts = [_OUTCOME.empty_table()]
    with track("ingest", len(files)) as advance:
        for part in (_read_here if is_small else _read_on_ray)(source, files, photos):
            parts.append(part)
            advance(part.num_rows)
    results = pa.concat_tables(parts)
    written = [DataFile(**file) for file in results["written"].drop_null().to_pylist()]
    return results.select(OUTCOME_COLUMNS).to_pandas(), written


def _total_bytes(files: pd.DataFrame) -> int:
    """The members of an archive all have the archive's stamp."""
    distinct = files[(files["archive"] == "") | ~files["archive"].duplicated()]
    return sum(map(size_in, distinct["stamp"].to_list()))


def _by_file_system(files: pd.DataFrame) -> Iterator[tuple[Location, bool, pd.DataFrame]]:
    """Each file system's loose files, and apart from them its archives' members."""
    for (bucket, is_loose), rows in files.groupby([files["file"].map(bucket_of), files["archive"] == ""]):
        yield Location.parse(bucket or "/"), is_loose, rows  # made here, so that workers get the driver's keys


def _read_here(source: Source, files: pd.DataFrame, photos: Table) -> Iterator[pa.Table]:
    sink = photos.folder, Deduplicator(photos.read(["photo"])["photo"]).keep_new
    for root, is_loose, rows in _by_file_system(files):
        if is_loose:
            yield from _store_loose_files(pa.table({"file": rows["file"]}), root, *sink)
            continue
        for _, wanted in rows.groupby("archive"):
            for members in _stream_archive(wanted, root, source.unpack):
                yield from _store_members(members, *sink)


def _read_on_ray(source: Source, files: pd.DataFrame, photos: Table) -> Iterator[pa.Table]:
    connect()
    deduplicator = start_beside_driver(Deduplicator, photos.read(["photo"])["photo"])
    sink = {"folder": photos.folder, "keep_new": lambda wanted: ray.get(deduplicator.keep_new.remote(wanted))}
    for root, is_loose, rows in _by_file_system(files):
        dataset = _from_loose_files(rows, root, sink) if is_loose else _from_archives(rows, root, source, sink)
        yield from dataset.iter_batches(batch_size=None, batch_format="pyarrow")
    ray.kill(deduplicator)


def _from_loose_files(files: pd.DataFrame, root: Location, sink: dict[str, Any]) -> ray.data.Dataset:
    # `train` scores the labelled photos alone, and reads fewest files if those are together.
    ordered = files.sort_values(["is_labelled", "file"])[["file"]]
    files_per_task = int(np.clip(len(ordered) / schemas.PHOTOS_PER_FILE / (4 * cpus()), 1, MAX_FILES_PER_TASK))
    return dataset_of(pieces(ordered, files_per_task * schemas.PHOTOS_PER_FILE)).map_batches(
        _store_loose_files, batch_size=None, batch_format="pyarrow", fn_kwargs={"root": root, **sink}
    )


def _from_archives(files: pd.DataFrame, root: Location, source: Source, sink: dict[str, Any]) -> ray.data.Dataset:
    """A light task streams each archive. Its different `num_cpus` keeps Ray from fusing the checks into it."""
    return (
        dataset_of([rows[["archive", "file", "stamp", "photo_id"]] for _, rows in files.groupby("archive")])
        .map_batches(
            _stream_archive,
            batch_size=None,
            batch_format="pandas",
            fn_args=[root, source.unpack],
            num_cpus=0,
            compute=ray.data.TaskPoolStrategy(size=min(cpus(), files["archive"].nunique())),
        )
        .map_batches(_store_members, batch_size=None, batch_format="pyarrow", fn_kwargs=sink, num_cpus=1)
    )


def _stream_archive(wanted: pd.DataFrame, root: Location, unpack: Unpack) -> Iterator[pa.Table]:
    archive = wanted["archive"].iloc[0]
    batch, size = [], 0
    photo_ids = dict(zip(wanted["file"].str.removeprefix(f"{archive}/"), wanted["photo_id"], strict=True))
    for key, content in unpack(root.at_uri(archive), photo_ids):
        batch.append({"file": f"{archive}/{key}", "content": content})
        size += len(content)
        if size > ARCHIVE_BATCH_BYTES:
            yield pa.Table.from_pylist(batch)
            batch, size = [], 0
    if not is_unchanged(root.at_uri(archive).info(), wanted["stamp"].iloc[0]):
        raise changed_while_read(archive)
    if batch:
        yield pa.Table.from_pylist(batch)


def _store_members(members: pa.Table, folder: Location, keep_new: KeepNew) -> Iterator[pa.Table]:
    yield from _store(map(_check, members["file"].to_pylist(), members["content"].to_pylist()), folder, keep_new)


def _store_loose_files(files: pa.Table, root: Location, folder: Location, keep_new: KeepNew) -> Iterator[pa.Table]:
    uris = files["file"].to_pylist()
    # Even a local disk takes as long to find a file as the check does. Few reads wait, since each may be large.
    reads = futures_ahead(read_photo_file, map(root.at_uri, uris), READS_AHEAD)
    yield from _store(map(_check_when_read, uris, reads), folder, keep_new)


Checked = tuple[dict[str, Any], Photo | None]


def _check_when_read(file: str, read: Future[bytes]) -> Checked:
    """Other errors, such as an outage, are no fault of the photo and stop the job."""
    try:
        return _check(file, read.result())
    except UnreadablePhoto as reason:
        return {"file": file, "reason": str(reason)}, None
    except FileNotFoundError:
        return {"file": file, "stamp": MISSING, "reason": MISSING}, None
    except PermissionError:
        return {"file": file, "stamp": "unread", "reason": "permission denied"}, None


def _check(file: str, content: bytes) -> Checked:
    try:
        photo = normalise(content)
    except UnreadablePhoto as reason:
        return {"file": file, "reason": str(reason)}, None
    return {"file": file, "photo": photo.photo}, photo


def _store(checked: Iterator[Checked], folder: Location, keep_new: KeepNew) -> Iterator[pa.Table]:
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
