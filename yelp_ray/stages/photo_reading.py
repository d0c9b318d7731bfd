"""The Ray Data part of ingest: read source files, check them, and write each distinct photo once."""

import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import ray
from ray.actor import ActorHandle

from yelp_ray.errors import InputError
from yelp_ray.hashing import content_hash, uniform
from yelp_ray.progress import track
from yelp_ray.sources.archives import read_members
from yelp_ray.sources.photos import MAX_PHOTO_BYTES, Photo, UnreadablePhoto, normalise
from yelp_ray.sources.source import MISSING, photo_id_of
from yelp_ray.stages.claims import Claims
from yelp_ray.stages.datasets import cpus, dataset_of, pieces
from yelp_ray.stages.mailbox import start_beside_driver
from yelp_ray.stages.session import connect
from yelp_ray.store import schemas
from yelp_ray.store.location import Location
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


def read_photos(root: Location, files: pd.DataFrame, photos: Table) -> tuple[pd.DataFrame, list[DataFile]]:
    """The outcome for each file that was found, and the Parquet files to commit to `photos`."""
    connect()
    claims = start_beside_driver(Claims, photos.read(["photo"])["photo"])
    sink = {"folder": photos.folder, "claims": claims}

    datasets = []
    loose = files.loc[files["archive"] == "", ["file", "is_labelled"]]
    if len(loose):
        # Training reads whole Parquet files, so each must hold a mix of businesses, and better none without labels.
        mixed = loose[["file"]].iloc[np.lexsort([uniform(loose["file"].to_list(), "mix"), loose["is_labelled"]])]
        per_task = schemas.PHOTOS_PER_FILE * int(
            np.clip(len(mixed) / schemas.PHOTOS_PER_FILE / (4 * cpus()), 1, MAX_FILES_PER_TASK)
        )
        datasets.append(
            dataset_of(pieces(mixed, per_task)).map_batches(
                _store_loose_files, batch_size=None, batch_format="pyarrow", fn_kwargs={"root": root, **sink}
            )
        )
    packed = files.loc[files["archive"] != "", ["archive", "photo_id", "file"]]
    if len(packed):
        # One light task streams each archive. Its different `num_cpus` keeps Ray from fusing the checks into it.
        datasets.append(
            dataset_of([rows for _, rows in packed.groupby("archive")])
            .map_batches(_stream_archive, batch_size=None, batch_format="pandas", fn_args=[root], num_cpus=0)
            .map_batches(_store_members, batch_size=None, batch_format="pyarrow", fn_kwargs=sink, num_cpus=1)
        )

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


def _stream_archive(wanted: pd.DataFrame, root: Location) -> Iterator[pa.Table]:
    files = dict(zip(wanted["photo_id"], wanted["file"], strict=True))
    archive = root.at(wanted["archive"].iloc[0])
    batch, size = [], 0
    seen: dict[str, int] = {}
    for name, content in read_members(archive, lambda name: photo_id_of(name) in files, MAX_PHOTO_BYTES + 1):
        file, checksum = files[photo_id_of(name)], zlib.crc32(content)
        if file in seen:
            if seen[file] != checksum:
                raise InputError(f"{archive} holds two different photos with the id of {name}. Remove or rename one.")
            continue
        seen[file] = checksum
        batch.append({"file": file, "content": content})
        size += len(content)
        if size > ARCHIVE_BATCH_BYTES:
            yield pa.Table.from_pylist(batch)
            batch, size = [], 0
    if batch:
        yield pa.Table.from_pylist(batch)


def _store_members(members: pa.Table, folder: Location, claims: ActorHandle) -> Iterator[pa.Table]:
    yield from _store(map(_check, members["file"].to_pylist(), members["content"].to_pylist()), folder, claims)


def _store_loose_files(files: pa.Table, root: Location, folder: Location, claims: ActorHandle) -> Iterator[pa.Table]:
    paths = files["file"].to_pylist()
    yield from _store(map(_check_when_read, paths, _read_ahead(map(root.at, paths))), folder, claims)


def _read_ahead(files: Iterable[Location]) -> Iterator[Future[bytes]]:
    """Even a local disk takes as long to find a file as the check does. Few reads wait, since each may be large."""
    with ThreadPoolExecutor(READS_AHEAD) as threads:
        reads: deque[Future[bytes]] = deque()
        for file in files:
            reads.append(threads.submit(file.read_start, MAX_PHOTO_BYTES + 1))
            if len(reads) > READS_AHEAD:
                yield reads.popleft()
        yield from reads


Checked = tuple[dict[str, Any], Photo | None]


def _check_when_read(file: str, read: Future[bytes]) -> Checked:
    """Other errors, such as an outage, are no fault of the photo and stop the job."""
    try:
        return _check(file, read.result())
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
