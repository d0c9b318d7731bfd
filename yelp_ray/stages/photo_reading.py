"""The Ray Data part of ingest: read source files, check them, and write each distinct photo once."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import ray
import ray.data
from ray.actor import ActorHandle

from yelp_ray.hashing import content_hash, uniform
from yelp_ray.progress import track
from yelp_ray.sources.photo_files import MISSING, read_photo_file
from yelp_ray.sources.photos import Photo, UnreadablePhoto, normalise
from yelp_ray.sources.source import Source, Unpack
from yelp_ray.stages.claims import Claims
from yelp_ray.stages.datasets import cpus, dataset_of, pieces
from yelp_ray.stages.mailbox import start_beside_driver
from yelp_ray.stages.session import connect
from yelp_ray.store import schemas
from yelp_ray.store.location import Location, bucket_of
from yelp_ray.store.table import DataFile, Table, write_file

READS_AHEAD = 8
# A core idles for a moment between two tasks, so each should last a second or two.
MAX_FILES_PER_TASK = 12
ARCHIVE_BATCH_BYTES = 30 << 20

OUTCOME_COLUMNS = ["file", "stamp", "photo", "reason"]
# `stamp` is set only where the file must be tried again next time. `written` describes a new Parquet file.
_OUTCOME = pa.schema(
    {name: pa.string() for name in OUTCOME_COLUMNS}
    | {"written": pa.struct({"name": pa.string(), "size": pa.int64(), "rows": pa.int64()})}
)


def read_photos(source: Source, files: pd.DataFrame, photos: Table) -> tuple[pd.DataFrame, list[DataFile]]:
    """The outcome for each file that was found, and the Parquet files to commit to `photos`."""
    connect()
    claims = start_beside_driver(Claims, photos.read(["photo"])["photo"])
    sink = {"folder": photos.folder, "claims": claims}
    datasets = []
    for (bucket, is_loose), rows in files.groupby([files["file"].map(bucket_of), files["archive"] == ""]):
        root = Location.parse(bucket or "/")  # made here, so that workers get the driver's keys
        datasets.append(_from_loose_files(rows, root, sink) if is_loose else _from_archives(rows, root, source, sink))

    parts = [_OUTCOME.empty_table()]
    with track("ingest", len(files)) as advance:
        for dataset in datasets:
            for part in dataset.iter_batches(batch_size=None, batch_format="pyarrow"):
                parts.append(part)
                advance(part.num_rows)
    ray.kill(claims)
    results = pa.concat_tables(parts)
    written = [DataFile(**file) for file in results["written"].drop_null().to_pylist()]
    return results.select(OUTCOME_COLUMNS).to_pandas(), written


def _from_loose_files(files: pd.DataFrame, root: Location, sink: dict[str, Any]) -> ray.data.Dataset:
    # Training reads whole Parquet files, so each must hold a mix of businesses, and better none without labels.
    mixed = files[["file"]].iloc[np.lexsort([uniform(files["file"].to_list(), "mix"), files["is_labelled"]])]
    files_per_task = int(np.clip(len(mixed) / schemas.PHOTOS_PER_FILE / (4 * cpus()), 1, MAX_FILES_PER_TASK))
    return dataset_of(pieces(mixed, files_per_task * schemas.PHOTOS_PER_FILE)).map_batches(
        _store_loose_files, batch_size=None, batch_format="pyarrow", fn_kwargs={"root": root, **sink}
    )


def _from_archives(files: pd.DataFrame, root: Location, source: Source, sink: dict[str, Any]) -> ray.data.Dataset:
    """A light task streams each archive. Its different `num_cpus` keeps Ray from fusing the checks into it."""
    return (
        dataset_of([rows[["archive", "file"]] for _, rows in files.groupby("archive")])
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
    for key, content in unpack(root.at_uri(archive), set(wanted["file"].str.removeprefix(f"{archive}/"))):
        batch.append({"file": f"{archive}/{key}", "content": content})
        size += len(content)
        if size > ARCHIVE_BATCH_BYTES:
            yield pa.Table.from_pylist(batch)
            batch, size = [], 0
    if batch:
        yield pa.Table.from_pylist(batch)


def _store_members(members: pa.Table, folder: Location, claims: ActorHandle) -> Iterator[pa.Table]:
    yield from _store(map(_check, members["file"].to_pylist(), members["content"].to_pylist()), folder, claims)


def _store_loose_files(files: pa.Table, root: Location, folder: Location, claims: ActorHandle) -> Iterator[pa.Table]:
    uris = files["file"].to_pylist()
    yield from _store(map(_check_when_read, uris, _read_ahead(map(root.at_uri, uris))), folder, claims)


def _read_ahead(files: Iterable[Location]) -> Iterator[Future[bytes]]:
    """Even a local disk takes as long to find a file as the check does. Few reads wait, since each may be large."""
    with ThreadPoolExecutor(READS_AHEAD) as threads:
        reads: deque[Future[bytes]] = deque()
        for file in files:
            reads.append(threads.submit(read_photo_file, file))
            if len(reads) > READS_AHEAD:
                yield reads.popleft()
        yield from reads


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
    return {"file": file, "photo": content_hash(photo.jpeg)}, photo


def _store(checked: Iterator[Checked], folder: Location, claims: ActorHandle) -> Iterator[pa.Table]:
    while batch := list(islice(checked, schemas.PHOTOS_PER_FILE)):
        yield _write_new_photos(batch, folder, claims)


def _write_new_photos(checked: list[Checked], folder: Location, claims: ActorHandle) -> pa.Table:
    outcomes, photos, files = [], {}, {}
    for outcome, photo in checked:
        outcomes.append(outcome)
        if photo:
            photos[outcome["photo"]], files[outcome["photo"]] = photo, outcome["file"]
    if ours := ray.get(claims.claim.remote(files)):
        rows = pa.Table.from_pylist([{"photo": name, **vars(photos[name])} for name in ours], schemas.PHOTOS)
        outcomes[0]["written"] = vars(write_file(folder, rows))
    return pa.Table.from_pylist(outcomes, _OUTCOME)
