"""Telling from what DATA holds which kind of source it is."""

from collections import Counter
from contextlib import suppress

from yelp_ray.common.errors import InputError
from yelp_ray.common.progress import log
from yelp_ray.ingest.options import ReadOptions
from yelp_ray.ingest.parsing.archives import ARCHIVE_SUFFIXES
from yelp_ray.ingest.parsing.arrow_tables import DELTA_LOG, is_dataset, is_parquet, parts_of
from yelp_ray.ingest.parsing.columns import ROLES
from yelp_ray.ingest.parsing.tables import is_arrow_table, read_table, table_stem
from yelp_ray.ingest.sources import folders, kaggle, open_dataset, walk
from yelp_ray.ingest.sources.photo_table import KEYS, read_photo_table
from yelp_ray.ingest.sources.source import Source
from yelp_ray.store.location import Location

LABELS, PHOTOS = "labels", "photos"
# Among more subfolders than this, only one with a table's name is looked at as a table. The rest are businesses.
MAX_FOLDERS_TRIED = 8
_ROUTINE = (walk.HIDDEN, folders.TABLE, folders.STORE)


def read_source(data: Location, options: ReadOptions) -> Source:
    source = _read_by_kind(data, options)
    if not len(source.truth):
        raise InputError(f"{data} names no business, as if an export had failed. Check that its tables have rows.")
    for rule, count in Counter(source.ignored.values()).items():
        if rule not in _ROUTINE:
            example = min(path for path, its_rule in source.ignored.items() if its_rule == rule)
            log.warning("ingest: ignored %s files (%s), such as %s", f"{count:,}", rule, example)
    if names := source.labelled_without_photos:
        log.warning(
            "ingest: %d labelled businesses have no photo. Check their ids: %s", len(names), ", ".join(names[:20])
        )
    return source


def _read_by_kind(data: Location, options: ReadOptions) -> Source:
    if unknown := set(options.columns) - set(ROLES):
        raise InputError(f"There is no column {min(unknown)!r} to name. Give --column one of: {', '.join(ROLES)}.")
    if not data.exists():
        raise InputError(f"There is no folder or table {data}.")
    if table_stem(data.name) or (data.info().is_file and is_parquet(data)):
        return _read_table(data, data, options.labels or _named(_tables(data.parent), LABELS), options)
    if data.name.lower().endswith(ARCHIVE_SUFFIXES) and data.info().is_file:
        raise InputError(folders.still_packed(data))
    if data.info().is_file:
        raise InputError(f"{data} is no table. Give a .csv, .tsv, .parquet, .xlsx or .jsonl file, or its folder.")
    if kaggle.is_in(data):
        return kaggle.read_kaggle(data, options)
    if open_dataset.is_in(data):
        return open_dataset.read_open_dataset(data, options)

    tables = _tables(data)
    labels = options.labels or _named(tables, LABELS)
    others = [table for table in tables if _stem(table) != LABELS]
    if table := data if (data / DELTA_LOG).exists() else _photo_table(data, others, options):
        return _read_table(data, table, labels, options)
    return folders.read_folders(data, labels, options)


def _read_table(data: Location, table: Location, labels: Location | None, options: ReadOptions) -> Source:
    is_whole_folder = table == data and not table_stem(data.name) and not data.info().is_file
    left_out = [labels] if labels and is_whole_folder and labels != data else []
    parts = parts_of(table, left_out) if is_arrow_table(table) else [table]
    return read_photo_table(data, parts, data if is_whole_folder else table.parent, labels, options)


def _stem(table: Location) -> str:
    return table_stem(table.name) or table.name.lower()


def _tables(folder: Location) -> list[Location]:
    entries = sorted((one for one in folder.entries() if not walk.is_hidden(one.base_name)), key=lambda one: one.path)
    by_name = {one.path for one in entries if table_stem(one.base_name)}
    taken = {table_stem(one.base_name) for one in entries}
    subfolders = [one for one in entries if not one.is_file and "=" not in one.base_name and one.base_name[0] != "_"]
    tried = [
        one.path
        for one in subfolders
        if one.base_name.lower() not in taken
        and (len(subfolders) <= MAX_FOLDERS_TRIED or one.base_name.lower() in (LABELS, PHOTOS))
    ]
    return list(map(folder.at, sorted(by_name.union(path for path in tried if _is_readable_dataset(folder.at(path))))))


def _is_readable_dataset(folder: Location) -> bool:
    with suppress(PermissionError):  # a folder of a business, whose reader will say so
        return is_dataset(folder)
    return False


def _named(tables: list[Location], stem: str) -> Location | None:
    named = [table for table in tables if _stem(table) == stem]
    if len(named) > 1:
        raise InputError(f"{named[0]} and {named[1].name} could both be the table of {stem}. Remove or rename one.")
    return named[0] if named else None


def _photo_table(data: Location, tables: list[Location], options: ReadOptions) -> Location | None:
    """One of `tables`, or `data` itself if its Parquet files are the parts of one table."""

    def has_columns(table: Location, *columns: str) -> bool:
        with suppress(InputError):
            read_table(table, columns, renamed=options.columns, header_only=True)
            return True
        return False

    if named := _named(tables, PHOTOS):
        return named
    found = [table for table in tables if has_columns(table, *KEYS)]
    if len(found) > 1 and not all(map(is_parquet, found)):
        raise InputError(f"{found[0]} and {found[1].name} could both be the table of photos. Give one as DATA.")
    parquet_files = [table for table in tables if is_parquet(table) and (table in found or table != options.labels)]
    if found:
        return data if found[0] in parquet_files and len(parquet_files) > 1 else found[0]
    if not tables and is_dataset(data):
        return data
    if sum(not entry.is_file for entry in data.entries()) > 1:
        return None
    tables = [table for table in tables if not table.name.lower().endswith(".xlsx")]  # more often someone's notes
    # Beside a single folder, a table that is no submission is likely the photos' own, with columns that need naming.
    return next(
        (one for one in tables if one != options.labels and not has_columns(one, "business_id", "labels")), None
    )
