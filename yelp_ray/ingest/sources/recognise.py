"""Telling from what DATA holds which kind of source it is."""

from contextlib import suppress

from yelp_ray.common.errors import InputError
from yelp_ray.ingest.options import ReadOptions
from yelp_ray.ingest.parsing.tables import ROLES, is_parquet, read_table, table_stem
from yelp_ray.ingest.sources import kaggle, open_dataset
from yelp_ray.ingest.sources.folders import read_folders
from yelp_ray.ingest.sources.photo_table import KEYS, read_photo_table
from yelp_ray.ingest.sources.source import Source
from yelp_ray.store.location import Location

LABELS, PHOTOS = "labels", "photos"


def read_source(data: Location, options: ReadOptions) -> Source:
    source = _read_by_kind(data, options)
    if not len(source.truth):
        raise InputError(f"{data} names no business, as if an export had failed. Check that its tables have rows.")
    return source


def _read_by_kind(data: Location, options: ReadOptions) -> Source:
    if unknown := set(options.columns) - set(ROLES):
        raise InputError(f"There is no column {min(unknown)!r} to name. Give --column one of: {', '.join(ROLES)}.")
    if not data.exists():
        raise InputError(f"There is no folder or table {data}.")
    if table_stem(data.name):
        return read_photo_table(data, [data], options.labels or _only(_tables(data.parent), LABELS), options)
    if data.info().is_file:
        raise InputError(f"{data} is no table. Give a .csv, .tsv or .parquet file, or the folder that holds it.")
    if kaggle.is_in(data):
        return kaggle.read_kaggle(data, options)
    if open_dataset.is_in(data):
        return open_dataset.read_open_dataset(data, options)

    tables = _tables(data)
    labels = options.labels or _only(tables, LABELS)
    others = [table for table in tables if table_stem(table.name) != LABELS]
    if photo_tables := _photo_tables(data, others, options):
        return read_photo_table(data, photo_tables, labels, options)
    return read_folders(data, labels, options)


def _tables(folder: Location) -> list[Location]:
    return [folder.at(path) for path in sorted(entry.path for entry in folder.entries() if table_stem(entry.base_name))]


def _only(tables: list[Location], stem: str) -> Location | None:
    named = [table for table in tables if table_stem(table.name) == stem]
    if len(named) > 1:
        raise InputError(f"{named[0]} and {named[1].name} could both be the table of {stem}. Remove or rename one.")
    return named[0] if named else None


def _photo_tables(data: Location, tables: list[Location], options: ReadOptions) -> list[Location]:
    def has_columns(table: Location, *columns: str) -> bool:
        with suppress(InputError):
            read_table(table, columns, renamed=options.columns, header_only=True)
            return True
        return False

    if named := _only(tables, PHOTOS):
        return [named]
    found = [table for table in tables if has_columns(table, *KEYS)]
    if found and all(map(is_parquet, found)):
        # The parts of one table, none of which may be left out.
        return [table for table in tables if table in found or (is_parquet(table) and table != options.labels)]
    if len(found) > 1:
        raise InputError(f"{found[0]} and {found[1].name} could both be the table of photos. Give one as DATA.")
    if found or sum(not entry.is_file for entry in data.entries()) > 1:
        return found
    # Beside a single folder, a table that is no submission is likely the photos' own, with columns that need naming.
    return [table for table in tables if table != options.labels and not has_columns(table, "business_id", "labels")]
