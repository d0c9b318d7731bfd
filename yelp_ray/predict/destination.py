"""Refusing an `--output` that would destroy something, at the start and not after hours of work."""

import io
import zipfile
from contextlib import suppress

from yelp_ray.common.errors import InputError, YelpRayError
from yelp_ray.common.lookup import is_among
from yelp_ray.ingest.parsing.tables import read_table, table_stem
from yelp_ray.ingest.sources import kaggle
from yelp_ray.ingest.sources.recognise import LABELS, PHOTOS
from yelp_ray.predict.outputs import CSV_HEADER, SHEET, SUFFIXES, WORKBOOK_SUFFIX
from yelp_ray.store.location import Location, Uri, require_lasting
from yelp_ray.store.store import Store


def checked_destination(output: Uri | None, store: Uri, *inputs: Uri | None) -> Location | None:
    """An existing file is replaced only if it is an earlier output, and no input."""
    if output is None:
        return None
    file, opened = Location.parse(output), Store.find(store)
    require_lasting(file)
    if file.exists() and not file.info().is_file:
        raise InputError(f"{file} is a folder. Give --output a file name.")
    if not file.name.lower().endswith(SUFFIXES):
        raise InputError(f"Give --output a name that ends in {' or '.join(SUFFIXES)}, not {file.name}.")
    sources = [str(Location.parse(uri)) for uri in inputs if uri]
    if _may_pass_for_an_input(file, sources):
        raise InputError(f"{file} has the name of one of a source's tables. Give --output another.")
    if not file.info().size:
        return file

    read = {*sources, *(opened.card().label_files if opened else ())}
    if str(file) in read or (opened and _has_the_stores_labels(file, opened)):
        raise InputError(f"{file} is a table that ingest reads, so it was not replaced. Give --output another name.")
    if not _is_an_output(file):
        raise InputError(f"{file} exists and holds no predictions, so it was not replaced. Give --output another name.")
    return file


def _may_pass_for_an_input(file: Location, sources: list[str]) -> bool:
    if table_stem(file.name) not in (LABELS, PHOTOS):
        return file.name.lower() in kaggle.TABLES and file.exists()
    # Under these two names, even a new file could be the next run's input, unless it is a workbook outside the source.
    is_outside = bool(sources) and not any(str(file).startswith(source.rstrip("/") + "/") for source in sources)
    return not (is_outside and file.name.lower().endswith(WORKBOOK_SUFFIX))


def _is_an_output(file: Location) -> bool:
    content = file.read_bytes()
    if not file.name.lower().endswith(WORKBOOK_SUFFIX):
        return content.splitlines()[0] == ",".join(CSV_HEADER).encode()
    with suppress(zipfile.BadZipFile, KeyError):
        sheets = zipfile.ZipFile(io.BytesIO(content)).read("xl/workbook.xml").decode()
        return sheets.count("<sheet ") == 1 and f'<sheet name="{SHEET}"' in sheets
    return False


def _has_the_stores_labels(file: Location, store: Store) -> bool:
    """A table of labels looks just like a submission. But a submission lists the businesses that have none."""
    if file.name.lower().endswith(WORKBOOK_SUFFIX):
        return False
    with suppress(YelpRayError):
        catalog, listed = store.catalog(), read_table(file, ["business_id"])["business_id"]
        return bool(catalog.labelled.any() and is_among(catalog.truth.index[catalog.labelled], listed).all())
    return False
