"""The user's own table of photos, each given as bytes, a path, an s3:// URI or a web address."""

import posixpath
import unicodedata
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.fs import FileInfo

from yelp_ray.common.errors import InputError
from yelp_ray.common.hashing import short_id
from yelp_ray.ingest.options import ReadOptions
from yelp_ray.ingest.parsing.arrow_tables import Part, as_text, holds_bytes
from yelp_ray.ingest.parsing.columns import IMAGE_ROLES, refuse_rows, roles_of
from yelp_ray.ingest.parsing.tables import read_table
from yelp_ray.ingest.sources.photo_files import BAD_ADDRESS, MISSING, ON_THE_WEB, changed_while_read, stamp_of
from yelp_ray.ingest.sources.source import Source
from yelp_ray.ingest.sources.truth import own_truth
from yelp_ray.store.location import S3_SCHEME, Location, bucket_of

KEYS = ["photo_id", "business_id"]
ROWS_AT_ONCE = 16
LISTINGS_AT_ONCE = 16


def read_photo_table(
    root: Location, parts: list[Part] | list[Location], base: Location, labels: Location | None, options: ReadOptions
) -> Source:
    """Relative paths start at `base`."""
    with ThreadPoolExecutor(LISTINGS_AT_ONCE) as threads:
        frames = list(threads.map(partial(_read_part, renamed=options.columns), parts))
    empty = pd.DataFrame(columns=[*KEYS, "file", "stamp", "archive"], dtype="str")
    rows = pd.concat([empty, *frames], ignore_index=True)
    is_named = rows["archive"] == ""
    rows.loc[is_named, ["file", "stamp"]] = _found(rows.loc[is_named, "file"], base)
    files = rows.drop(columns="business_id").sort_values("photo_id").drop_duplicates("file", ignore_index=True)
    names = next((part.names for part in parts if isinstance(part, Part)), None)
    unpack = partial(_photos_in_parquet, renamed=options.columns, names=names)
    truth, links = own_truth(labels, rows["business_id"], options), rows[[*KEYS, "file"]].drop_duplicates()
    return Source(root, truth, links, files, unpack=unpack)


def _read_part(part: Part | Location, renamed: Mapping[str, str]) -> pd.DataFrame:
    """`file` is the key of the bytes in an `archive`, or else the path or address as it is written."""
    file = part.file if isinstance(part, Part) else part
    stamp = stamp_of(file.info())  # before the reading, so that a change during it shows
    rows = read_table(part, KEYS, optional=IMAGE_ROLES, renamed=renamed)
    if isinstance(part, Part) and (column := _bytes_column(part, renamed)):
        inside = rows[KEYS].assign(file=f"{file}/" + rows.index.astype("str"), stamp=stamp, archive=str(file))
        paths = _paths_in_place_of_bytes(part, column).reindex(rows.index).dropna()
        return pd.concat([inside.drop(paths.index), inside.loc[paths.index].assign(file=paths, archive="")])

    present = [role for role in IMAGE_ROLES if role in rows]
    if not present:
        raise InputError(
            f"{file} has no column of photos. Call it one of {', '.join(IMAGE_ROLES)}, or give --column image=NAME."
        )
    paths = rows[max(present, key=lambda role: role in renamed)]
    refuse_rows(file, rows[paths == ""], "the photo's path is empty. Fill it in or remove the row")
    return rows[KEYS].assign(file=paths, stamp=MISSING, archive="")


def _bytes_column(part: Part, renamed: Mapping[str, str]) -> pa.Field | None:
    fields, roles = part.fields(), [role for role in IMAGE_ROLES if role in renamed] or IMAGE_ROLES
    columns = zip(fields.values(), roles_of(list(fields), renamed), strict=True)
    return next((column for column, role in columns if role in roles and holds_bytes(column.type)), None)


def _paths_in_place_of_bytes(part: Part, column: pa.Field) -> pd.Series:
    """By row number. Hugging Face's struct may have a path and no bytes."""
    if not (pa.types.is_struct(column.type) and "path" in column.type.names):
        return pd.Series(dtype="str")
    with part.open() as parquet:
        metadata = parquet.metadata
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        chunks = (group.column(number) for group in groups for number in range(group.num_columns))
        statistics = [chunk.statistics for chunk in chunks if chunk.path_in_schema == f"{column.name}.bytes"]
        if all(one and one.has_null_count and not one.null_count for one in statistics):
            return pd.Series(dtype="str")  # which spares reading all the bytes
        images = (batch[0] for batch in parquet.iter_batches(ROWS_AT_ONCE, columns=[column.name], use_threads=False))
        paths = [
            pc.if_else(pc.struct_field(some, "bytes").is_null(), pc.struct_field(some, "path"), None) for some in images
        ]
    texts = as_text(pa.chunked_array(paths))
    return texts.set_axis(texts.index + 1)


def _photos_in_parquet(
    file: Location, wanted: Mapping[str, str], renamed: Mapping[str, str], names: Mapping[str, str] | None
) -> Iterator[tuple[str, bytes]]:
    """A key is a row number, which means the same photo only while the file stays as it was listed."""
    part = Part(file, names=names)
    column, row = _bytes_column(part, renamed), 0
    ids = read_table(part, [], optional=["photo_id"], renamed=renamed).get("photo_id")  # unless it is a partition's
    if not column or not (
        ids is None or wanted.items() <= dict(zip(ids.index.astype("str"), ids, strict=True)).items()
    ):
        raise changed_while_read(file)
    with part.open() as parquet:
        for batch in parquet.iter_batches(ROWS_AT_ONCE, columns=[column.name], use_threads=False):
            for image in pc.struct_field(batch[0], "bytes") if pa.types.is_struct(column.type) else batch[0]:
                row += 1
                if str(row) in wanted:
                    yield str(row), image.as_py() or b""


def _found(written: pd.Series, base: Location) -> pd.DataFrame:
    """The `file` and `stamp` of each path or address."""
    written = written.str.removeprefix("file://")
    is_web = written.str.contains(r"(?i)^https?://[^/@]+(?:/|$)")
    is_path = ~written.str.contains(r"^(?:\w+://|data:)") | written.str.contains(r"^s3://[^/@:]+/.")
    found = (
        _stamps({path: _uri_of(path, base) for path in written[is_path].unique()})
        .reindex(written)
        .set_axis(written.index)
    )
    # What is no usable address may hold a password or a whole file, so only its kind and a hash are kept.
    unusable = written[~is_path & ~is_web].map(lambda text: f"{text.partition(':')[0]}:...{short_id(text)}")
    files = found["file"].fillna(written.where(is_web)).fillna(unusable)
    return pd.DataFrame(
        {"file": files, "stamp": found["stamp"].fillna(is_web.map({True: ON_THE_WEB, False: BAD_ADDRESS}))}
    )


def _uri_of(path: str, folder: Location) -> str:
    if path.startswith(S3_SCHEME):
        return path
    path = posixpath.expanduser(path.replace("\\", "/"))
    return (
        posixpath.normpath(path)
        if path.startswith("/")
        else folder.scheme + posixpath.normpath(f"{folder.path}/{path}")
    )


def _stamps(uris: dict[str, str]) -> pd.DataFrame:
    """Listing their folders takes a request for every thousand files, where asking for each would take one each."""
    root_of = cache(Location.parse)

    @cache
    def entries_of(uri: str) -> dict[str, FileInfo]:
        """Each under its own name and, since file systems differ in how they spell accents, under the composed one."""
        folder = root_of(bucket_of(uri) or "/").at_uri(uri)
        entries = [] if folder.info().is_file else folder.entries()
        return {_composed(entry.base_name): entry for entry in entries} | {entry.base_name: entry for entry in entries}

    def find(uri: str) -> FileInfo | None:
        folder, name = posixpath.split(uri)
        if not (entries := entries_of(folder)) and not folder.isascii() and (respelt := find(folder)):
            entries = entries_of(S3_SCHEME * uri.startswith(S3_SCHEME) + respelt.path)
        return entries.get(name) or entries.get(_composed(name))

    with ThreadPoolExecutor(LISTINGS_AT_ONCE) as threads:
        list(threads.map(entries_of, set(map(posixpath.dirname, uris.values()))))
    rows = [
        (S3_SCHEME * uri.startswith(S3_SCHEME) + entry.path, stamp_of(entry))
        if (entry := find(uri)) and entry.is_file
        else (uri, MISSING)
        for uri in uris.values()
    ]
    return pd.DataFrame(rows, pd.Index(list(uris), dtype="str"), ["file", "stamp"], dtype="str")


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)
