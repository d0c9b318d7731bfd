"""The user's own table of photos, each given as bytes, a path or an s3:// URI."""

import posixpath
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from yelp_ray.common.errors import InputError
from yelp_ray.ingest.options import ReadOptions
from yelp_ray.ingest.parsing.tables import (
    IMAGE_ROLES,
    holds_bytes,
    is_parquet,
    open_parquet,
    parts_of,
    read_table,
    refuse_first,
    roles_of,
)
from yelp_ray.ingest.sources.photo_files import MISSING, changed_while_read, stamp_of
from yelp_ray.ingest.sources.source import Source
from yelp_ray.ingest.sources.truth import own_truth
from yelp_ray.store.location import S3_SCHEME, Location, bucket_of

KEYS = ["photo_id", "business_id"]
ROWS_AT_ONCE = 16
LISTINGS_AT_ONCE = 16


def read_photo_table(root: Location, tables: list[Location], labels: Location | None, options: ReadOptions) -> Source:
    rows = pd.concat(
        [_read_part(part, table.parent, options.columns) for table in tables for part in parts_of(table)],
        ignore_index=True,
    )
    files = rows.drop(columns="business_id").sort_values("photo_id").drop_duplicates("file", ignore_index=True)
    is_loose = files["archive"] == ""
    files.loc[is_loose, "stamp"] = _stamps(files.loc[is_loose, "file"])
    truth = own_truth(labels, rows["business_id"], options)
    links = rows[[*KEYS, "file"]].drop_duplicates()
    return Source(root, truth, links, files, unpack=partial(_photos_in_parquet, renamed=options.columns))


def _read_part(part: Location, folder: Location, renamed: Mapping[str, str]) -> pd.DataFrame:
    stamp = stamp_of(part.info())  # before the reading, so that a change during it shows
    rows = read_table(part, KEYS, optional=IMAGE_ROLES, renamed=renamed)
    if is_parquet(part) and _bytes_column(part, renamed):
        files = f"{part}/" + rows.index.astype("str")
        return rows[KEYS].assign(file=files, stamp=stamp, archive=str(part))

    present = [role for role in IMAGE_ROLES if role in rows]
    if not present:
        raise InputError(
            f"{part} has no column of photos. Call it one of {', '.join(IMAGE_ROLES)}, or give --column image=NAME."
        )
    rows = rows[KEYS].assign(path=rows[max(present, key=lambda role: role in renamed)].str.removeprefix("file://"))
    refuse_first(part, rows[rows["path"] == ""], "the photo's path is empty. Fill it in or remove the row")
    is_uri = rows["path"].str.contains(r"^(?:\w+://|data:)")
    refuse_first(
        part,
        rows[is_uri & ~rows["path"].str.contains(r"^s3://[^/@:]+/.")],
        "the photo is at neither a path nor an s3://bucket/key. Download it first",
    )
    uris = rows["path"].map({path: _uri_of(path, folder) for path in rows["path"].unique()}).astype("str")
    return rows[KEYS].assign(file=uris, stamp=MISSING, archive="")


def _uri_of(path: str, folder: Location) -> str:
    if path.startswith(S3_SCHEME):
        return path
    path = posixpath.expanduser(path.replace("\\", "/"))
    return (
        posixpath.normpath(path)
        if path.startswith("/")
        else folder.scheme + posixpath.normpath(f"{folder.path}/{path}")
    )


def _stamps(uris: pd.Series) -> pd.Series:
    """Listing their folders takes a request for every thousand files, where asking for each would take one each."""
    root_of = cache(Location.parse)

    def stamps_in(uri: str) -> dict[str, str]:
        folder = root_of(bucket_of(uri) or "/").at_uri(uri)
        entries = [] if folder.info().is_file else folder.entries()
        return {folder.scheme + entry.path: stamp_of(entry) for entry in entries if entry.is_file}

    found: dict[str, str] = {}
    with ThreadPoolExecutor(LISTINGS_AT_ONCE) as threads:
        for stamps in threads.map(stamps_in, set(map(posixpath.dirname, uris.to_list()))):
            found |= stamps
    return uris.map(found).fillna(MISSING).astype("str")


def _bytes_column(part: Location, renamed: Mapping[str, str]) -> str | None:
    with open_parquet(part) as parquet:
        schema = parquet.schema_arrow
    roles = [role for role in IMAGE_ROLES if role in renamed] or IMAGE_ROLES
    columns = zip(schema, roles_of(schema.names, renamed), strict=True)
    return next((column.name for column, role in columns if role in roles and holds_bytes(column.type)), None)


def _photos_in_parquet(
    part: Location, wanted: Mapping[str, str], renamed: Mapping[str, str]
) -> Iterator[tuple[str, bytes]]:
    """Rows count from 1, as in `read_table`."""
    column, row = _bytes_column(part, renamed), 0
    ids = read_table(part, ["photo_id"], renamed=renamed)["photo_id"]
    if not wanted.items() <= dict(zip(ids.index.astype("str"), ids, strict=True)).items():
        raise changed_while_read(part)
    with open_parquet(part) as parquet:
        for batch in parquet.iter_batches(ROWS_AT_ONCE, columns=[column], use_threads=False):
            images = pc.struct_field(batch[0], "bytes") if pa.types.is_struct(batch[0].type) else batch[0]
            for image in images:
                row += 1
                if str(row) in wanted:
                    yield str(row), image.as_py() or b""
