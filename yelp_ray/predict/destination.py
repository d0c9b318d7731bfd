"""Where predictions may be written: over an earlier output, and nowhere that ingest reads."""

import io
import zipfile
from collections.abc import Sequence
from contextlib import suppress

from yelp_ray.common.errors import InputError, YelpRayError
from yelp_ray.common.lookup import is_among
from yelp_ray.ingest.parsing.tables import read_table, table_stem
from yelp_ray.ingest.sources import kaggle
from yelp_ray.ingest.sources.recognise import LABELS, PHOTOS
from yelp_ray.predict.outputs import CSV_HEADER, PARQUET_SUFFIX, SHEET, SUFFIXES, WORKBOOK_SUFFIX
from yelp_ray.store import schemas
from yelp_ray.store.destination import is_inside, named_file, parquet_columns, refuse_inside_source, replaceable
from yelp_ray.store.location import Location, Uri
from yelp_ray.store.store import Store


def checked_destination(output: Uri | None, store: Uri, *inputs: Uri | None) -> Location | None:
    """An existing file is replaced only if it is an earlier output, and no input."""
    if output is None:
        return None
    file, opened = named_file(output, SUFFIXES), Store.find(store)
    sources = [str(Location.parse(uri)) for uri in inputs if uri]
    if file.name.lower().endswith(PARQUET_SUFFIX):
        refuse_inside_source(file, *sources, opened.card().source if opened else None)
    refuse_an_inputs_name(file, sources)
    if not file.info().size:
        return file

    read = {*sources, *(opened.card().label_files if opened else ())}
    if str(file) in read or (opened and _has_the_stores_labels(file, opened)):
        raise InputError(f"{file} is a table that ingest reads, so it was not replaced. Give --output another name.")
    return replaceable(file, _is_an_output, "holds no predictions")


def refuse_an_inputs_name(file: Location, sources: Sequence[str] = ()) -> None:
    name = file.name.lower()
    # Under these two names, even a new file could be the next run's input, unless it is a workbook outside the source.
    is_reserved = table_stem(name) in (LABELS, PHOTOS) and not (
        sources and not is_inside(file, *sources) and name.endswith(WORKBOOK_SUFFIX)
    )
    if is_reserved or (name in kaggle.TABLES and file.exists()):
        raise InputError(f"{file} has the name of one of a source's tables. Give --output another.")


def _is_an_output(file: Location) -> bool:
    if file.name.lower().endswith(PARQUET_SUFFIX):
        return parquet_columns(file) == schemas.DECISIONS.names
    content = file.read_bytes()
    if not file.name.lower().endswith(WORKBOOK_SUFFIX):
        return content.splitlines()[0] == ",".join(CSV_HEADER).encode()
    with suppress(zipfile.BadZipFile, KeyError):
        sheets = zipfile.ZipFile(io.BytesIO(content)).read("xl/workbook.xml").decode()
        return sheets.count("<sheet ") == 1 and f'<sheet name="{SHEET}"' in sheets
    return False


def _has_the_stores_labels(file: Location, store: Store) -> bool:
    """A table of labels looks just like a submission. But a submission lists the businesses that have none."""
    if file.name.lower().endswith((WORKBOOK_SUFFIX, PARQUET_SUFFIX)):
        return False
    with suppress(YelpRayError):
        catalog, listed = store.catalog(), read_table(file, ["business_id"])["business_id"]
        return bool(catalog.labelled.any() and is_among(catalog.truth.index[catalog.labelled], listed).all())
    return False
