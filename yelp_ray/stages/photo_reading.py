"""The Ray Data part of ingest: read source files, check them, and write each distinct photo once."""

import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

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
from yelp_ray.stages.datasets import dataset_of, pieces
from yelp_ray.stages.mailbox import start_beside_driver
from yelp_ray.stages.session import connect
from yelp_ray.store import schemas
from yelp_ray.store.location import Location
from yelp_ray.store.table import DataFile, Table, write_file

BUCKET_READS_AT_ONCE = 16
ARCHIVE_BATCH_BYTES = 8 << 20

OUTCOME_COLUMNS = ["file", "stamp", "photo", "reason"]
# `stamp` is set only where the file must be tried again next time. `written` describes a new Parquet file.
_OUTCOME = pa.schema(
    {name: pa.string() for name in OUTCOME_COLUMNS}
    | {"written": pa.struct({"name": pa.string(), "size": pa.int64(), "rows": pa.int64()})}
)


class Claims:
    """Decides which of the files that hold the same photo stores it. A retried task gets the same answer."""

    def __init__(self, stored: pa.ChunkedArray) -> None:
        self._owners: dict[str, str | None] = dict.fromkeys(stored.to_pylist())

    def claim(self, files_by_photo: dict[str, str]) -> list[str]:
        return [photo for photo, file in files_by_photo.items() if self._owners.setdefault(photo, file) == file]


def read_photos(root: Location, files: pd.DataFrame, photos: Table) -> tuple[pd.DataFrame, list[DataFile]]:
    """The outcome for each file that was found, and the Parquet files to commit to `photos`."""
    connect()
    claims = start_beside_driver(Claims, photos.read(["photo"])["photo"])
    sink = {"folder": photos.folder, "claims": claims}

    datasets = []
    loose = files.loc[files["archive"] == "", ["file"]]
    if len(loose):
        # Training reads whole Parquet files, so each must hold a mix of businesses.
        mixed = loose.iloc[uniform(loose["file"].to_list(), "mix").argsort()]
        datasets.append(
            dataset_of(pieces(mixed, schemas.PHOTOS_PER_FILE)).map_batches(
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
    for start in range(0, members.num_rows, schemas.PHOTOS_PER_FILE):
        rows = members.slice(start, schemas.PHOTOS_PER_FILE).to_pylist()
        yield _store((_check(row["file"], row["content"]) for row in rows), folder, claims)


def _store_loose_files(files: pa.Table, root: Location, folder: Location, claims: ActorHandle) -> pa.Table:
    with ThreadPoolExecutor(1 if root.is_local else BUCKET_READS_AT_ONCE) as threads:
        return _store(threads.map(_read_and_check, map(root.at, files["file"].to_pylist())), folder, claims)


Checked = tuple[dict[str, Any], Photo | None]


def _read_and_check(file: Location) -> Checked:
    """Other errors, such as an outage, are no fault of the photo and stop the job."""
    try:
        with file.filesystem.open_input_file(file.path) as stream:
            content = stream.read(min(stream.size(), MAX_PHOTO_BYTES + 1))
    except FileNotFoundError:
        return {"file": file.path, "stamp": MISSING, "reason": MISSING}, None
    except PermissionError:
        return {"file": file.path, "stamp": "unread", "reason": "permission denied"}, None
    return _check(file.path, content)


def _check(file: str, content: bytes) -> Checked:
    try:
        photo = normalise(content)
    except UnreadablePhoto as reason:
        return {"file": file, "reason": str(reason)}, None
    return {"file": file, "photo": content_hash(photo.jpeg)}, photo


def _store(checked: Iterable[Checked], folder: Location, claims: ActorHandle) -> pa.Table:
    outcomes, photos, files = [], {}, {}
    for outcome, photo in checked:
        outcomes.append(outcome)
        if photo:
            photos[outcome["photo"]], files[outcome["photo"]] = photo, outcome["file"]
    if ours := ray.get(claims.claim.remote(files)):
        rows = pa.Table.from_pylist([{"photo": name, **vars(photos[name])} for name in ours], schemas.PHOTOS)
        outcomes[0]["written"] = vars(write_file(folder, rows))
    return pa.Table.from_pylist(outcomes, _OUTCOME)
