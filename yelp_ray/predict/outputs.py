"""Predictions as files: Kaggle's submission format for programs, Parquet for a warehouse, and a workbook for people."""

import csv
import io
import json
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from yelp_ray.common.defaults import YELP_LABELS
from yelp_ray.common.errors import InputError
from yelp_ray.common.text import FORMULA_START
from yelp_ray.predict.decisions import has_each, long_form, probabilities_of
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.location import Location
from yelp_ray.store.models import Model

WORKBOOK_SUFFIX, PARQUET_SUFFIX = ".xlsx", ".parquet"
SUFFIXES = ".csv", WORKBOOK_SUFFIX, PARQUET_SUFFIX
CSV_HEADER, SHEET = ("business_id", "labels"), "predictions"
MAX_CELL_CHARACTERS = 32_767
MAX_WORKBOOK_ROWS = 2**20 - 1


def decisions_of(rows: pa.Table, labels: list[str]) -> pd.DataFrame:
    """Predictions as a row for each business and a boolean column for each label."""
    return pd.DataFrame(has_each(rows["labels"], labels), index=rows["business_id"].to_pylist(), columns=labels)


def write_output(file: Location, predictions: pa.Table, model: Model, catalog: Catalog) -> int:
    """A submission has the businesses without labels, and the others have all. Returns the number of businesses."""
    if file.name.lower().endswith(PARQUET_SUFFIX):
        pq.write_table(long_form(predictions, model.labels, catalog.truth), content := io.BytesIO())
        file.write_bytes(content.getvalue())
    elif file.name.lower().endswith(WORKBOOK_SUFFIX):
        write_workbook(file, _sheet_rows(predictions, model))
    else:
        write_label_sets(file, decisions := decisions_of(predictions, model.labels)[~catalog.labelled])
        return len(decisions)
    return len(predictions)


def _sheet_rows(predictions: pa.Table, model: Model) -> pd.DataFrame:
    probabilities = probabilities_of(predictions, model.labels).astype(float)
    probabilities = probabilities.rename(columns={label: f"{label} (unvalidated)" for label in model.unvalidated})
    # A name that could be misread between semicolons goes into a JSON list.
    are_plain = all(re.fullmatch(r"\w[\w -]*", label) for label in model.labels)
    lists = ["labels", "unsure"] if model.promise else ["labels"]
    rows = predictions.select(["business_id", *lists, "photos"]).to_pandas()
    rows[lists] = rows[lists].map("; ".join if are_plain else lambda row: json.dumps(list(row), ensure_ascii=False))
    return pd.concat([rows, probabilities], axis=1)


def write_label_sets(file: Location, decisions: pd.DataFrame) -> None:
    """Yelp's labels are written as Kaggle's numbers, and others by name: in a JSON list, unless all are plain words."""
    names = np.array(range(len(YELP_LABELS)) if tuple(decisions.columns) == YELP_LABELS else decisions.columns, str)
    are_words = all(re.fullmatch(r"\w[\w-]*", name) for name in names)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(CSV_HEADER)
    for business_id, row in zip(decisions.index, decisions.to_numpy(bool), strict=True):
        labels = names[row].tolist()
        writer.writerow([inert(business_id), " ".join(labels) if are_words else json.dumps(labels, ensure_ascii=False)])
    file.write_bytes(text.getvalue().encode())


def inert(business_id: str) -> str:
    """A spreadsheet must not run an id. One like Yelp's `-J_Nt` can run nothing, and must still match its source."""
    could_run = re.match(FORMULA_START, business_id) and not re.fullmatch(r"[\w-]+", business_id)
    return f"'{business_id}" if could_run else business_id


def write_workbook(file: Location, rows: pd.DataFrame, name: str = SHEET, choices: Sequence[str] = ()) -> None:
    """Unlike a CSV's, these cells have types, so an id such as 04944 stays as it is.

    `choices` make a drop-down list in the last column.
    """
    if len(rows) > MAX_WORKBOOK_ROWS:
        raise InputError(f"A sheet holds {MAX_WORKBOOK_ROWS:,} rows, and there are {len(rows):,}. Write a .csv.")
    for texts in (pd.Series(rows.columns), *(column for _, column in rows.select_dtypes(exclude="number").items())):
        if len(too_long := texts[texts.str.len() > MAX_CELL_CHARACTERS]):
            raise InputError(
                f"A cell holds {MAX_CELL_CHARACTERS:,} characters, and {too_long.iloc[0][:30]!r}... has more. "
                "Shorten it in the source, or write a .csv."
            )
    import xlsxwriter

    with xlsxwriter.Workbook(content := io.BytesIO(), {"in_memory": True}) as workbook:
        sheet, rounded = workbook.add_worksheet(name), workbook.add_format({"num_format": "0.00"})
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))  # never a formula or a link
        sheet.write_row(0, 0, rows.columns, workbook.add_format({"bold": True}))
        for number, (_, column) in enumerate(rows.items()):
            cells = column.astype(object).where(column.notna(), None).to_list()
            sheet.write_column(1, number, cells, rounded if column.dtype.kind == "f" else None)
        if choices and len(rows):
            last = rows.shape[1] - 1
            sheet.data_validation(
                1, last, len(rows), last, {"validate": "list", "source": list(choices), "show_error": False}
            )
        sheet.freeze_panes(1, 1)
        sheet.autofit(400)
    file.write_bytes(content.getvalue())
