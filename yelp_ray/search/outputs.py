"""A search's matches as a table or a contact sheet."""

import pandas as pd

from yelp_ray.common.errors import InputError
from yelp_ray.predict.outputs import inert
from yelp_ray.report import pictures
from yelp_ray.report.page import render
from yelp_ray.search.stage import Query
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.destination import named_file, parquet_columns, refuse_inside_source, replaceable
from yelp_ray.store.location import Location, Uri
from yelp_ray.store.models import Model
from yelp_ray.store.photos import locate_jpegs, read_jpegs
from yelp_ray.store.store import Store

COLUMNS = ["photo_id", "business_id", "score"]
MAX_SHEET_PHOTOS = 2_000


def checked_table(output: Uri | None, store: Store) -> Location | None:
    """Only an earlier search's table may be replaced."""
    if output is None:
        return None
    refuse_inside_source(file := named_file(output, (".csv", ".parquet", ".html")), store.card().source)
    return replaceable(file, _has_matches, "holds no matches")


def _has_matches(file: Location) -> bool:
    header = ",".join(COLUMNS).encode()
    return file.read_bytes().splitlines()[0] == header if _is_csv(file) else parquet_columns(file) == COLUMNS


def _is_csv(file: Location) -> bool:
    return file.name.lower().endswith(".csv")


def write_table(file: Location, matches: pd.DataFrame) -> None:
    rows = matches[COLUMNS]
    if _is_csv(file):
        file.write_bytes(rows.assign(**rows[["photo_id", "business_id"]].map(inert)).to_csv(index=False).encode())
    else:
        file.write_bytes(rows.to_parquet(index=False))


def write_contact_sheet(file: Location, matches: pd.DataFrame, query: Query, catalog: Catalog, model: Model) -> None:
    if len(matches) > MAX_SHEET_PHOTOS:
        raise InputError(
            f"A contact sheet holds {MAX_SHEET_PHOTOS:,} photos, not {len(matches):,}. Give --top, or write a .csv."
        )
    jpegs = read_jpegs(catalog.photo_table.folder, locate_jpegs(catalog.photo_table, matches["photo"]))
    shown = matches.assign(thumbnail=list(map(pictures.thumbnail, jpegs))).to_dict("records")
    file.write_bytes(
        render("search.html", query=query, matches=shown, model=model, is_synthetic=catalog.is_synthetic).encode()
    )
