"""Predictions as files: Kaggle's submission format for programs, and a workbook for people."""

import csv
import io
import json
import re

import numpy as np
import pandas as pd
import pyarrow as pa

from yelp_ray.common.defaults import YELP_LABELS
from yelp_ray.common.errors import InputError
from yelp_ray.common.text import FORMULA_START
from yelp_ray.store.location import Location

WORKBOOK_SUFFIX = ".xlsx"
SUFFIXES = ".csv", WORKBOOK_SUFFIX
CSV_HEADER, SHEET = ("business_id", "labels"), "predictions"
MAX_CELL_CHARACTERS = 32_767
MAX_WORKBOOK_ROWS = 2**20 - 1


def decisions_of(rows: pa.Table, labels: list[str]) -> pd.DataFrame:
    """Predictions as a row for each business and a boolean column for each label."""
    chosen = [[label in row for label in labels] for row in rows["labels"].to_pylist()]
    return pd.DataFrame(chosen, index=rows["business_id"].to_pylist(), columns=labels, dtype=bool)


def write_output(file: Location, predictions: pa.Table, labels: list[str], is_labelled: np.ndarray) -> int:
    """A workbook has every business, and a submission those without labels. Returns the number of rows."""
    if not file.name.lower().endswith(WORKBOOK_SUFFIX):
        decisions = decisions_of(predictions, labels)[~is_labelled]
        write_label_sets(file, decisions)
        return len(decisions)
    rows = predictions.to_pandas()
    positions = predictions["label_names"][0].as_py() or labels  # format 1 has the model's order
    probabilities = pd.DataFrame(rows["probabilities"].to_list(), columns=positions, dtype=float)[labels]
    probabilities = probabilities.rename(
        columns={label: f"{label} (unvalidated)" for label in predictions["unvalidated"][0].as_py() or ()}
    )
    # A name that could be misread between semicolons goes into a JSON list.
    are_plain = all(re.fullmatch(r"\w[\w -]*", label) for label in labels)
    joined = rows["labels"].map("; ".join if are_plain else lambda row: json.dumps(list(row), ensure_ascii=False))
    rows = rows[["business_id", "labels", "photos"]].assign(labels=joined)
    write_workbook(file, pd.concat([rows, probabilities], axis=1))
    return len(rows)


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


def write_workbook(file: Location, rows: pd.DataFrame) -> None:
    """Unlike a CSV's, these cells have types, so an id such as 04944 stays as it is."""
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
        sheet, rounded = workbook.add_worksheet(SHEET), workbook.add_format({"num_format": "0.00"})
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))  # never a formula or a link
        sheet.write_row(0, 0, rows.columns, workbook.add_format({"bold": True}))
        for number, (_, column) in enumerate(rows.items()):
            sheet.write_column(1, number, column.to_list(), rounded if column.dtype.kind == "f" else None)
        sheet.freeze_panes(1, 1)
        sheet.autofit(400)
    file.write_bytes(content.getvalue())
