"""Predictions as files: Kaggle's submission format for programs, and a workbook for people."""

import csv
import io
import json
import re

import numpy as np
import pandas as pd

from yelp_ray.common.errors import InputError
from yelp_ray.ingest.parsing.labels import YELP_LABELS
from yelp_ray.ingest.parsing.tables import FORMULA_START
from yelp_ray.store.location import Location

WORKBOOK_SUFFIX = ".xlsx"
MAX_WORKBOOK_ROWS = 2**20 - 1


def write_label_sets(file: Location, decisions: pd.DataFrame) -> None:
    """Yelp's labels are written as Kaggle's numbers, and others by name: in a JSON list, unless all are plain words."""
    names = np.array(range(len(YELP_LABELS)) if tuple(decisions.columns) == YELP_LABELS else decisions.columns, str)
    are_words = all(re.fullmatch(r"\w[\w-]*", name) for name in names)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["business_id", "labels"])
    for business_id, row in zip(decisions.index, decisions.to_numpy(bool), strict=True):
        labels = names[row].tolist()
        writer.writerow(
            [_inert(business_id), " ".join(labels) if are_words else json.dumps(labels, ensure_ascii=False)]
        )
    file.write_bytes(text.getvalue().encode())


def _inert(business_id: str) -> str:
    """A spreadsheet must not run an id. One like Yelp's `-J_Nt` can run nothing, and must still match its source."""
    could_run = re.match(FORMULA_START, business_id) and not re.fullmatch(r"[\w-]+", business_id)
    return f"'{business_id}" if could_run else business_id


def write_workbook(file: Location, rows: pd.DataFrame) -> None:
    """Unlike a CSV's, these cells have types, so an id such as 04944 stays as it is."""
    if len(rows) > MAX_WORKBOOK_ROWS:
        raise InputError(f"A sheet holds {MAX_WORKBOOK_ROWS:,} rows, and there are {len(rows):,}. Write a .csv.")
    import xlsxwriter

    with xlsxwriter.Workbook(content := io.BytesIO(), {"in_memory": True}) as workbook:
        sheet, rounded = workbook.add_worksheet("predictions"), workbook.add_format({"num_format": "0.00"})
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))  # never a formula or a link
        sheet.write_row(0, 0, rows.columns, workbook.add_format({"bold": True}))
        for number, (_, column) in enumerate(rows.items()):
            sheet.write_column(1, number, column.to_list(), rounded if column.dtype.kind == "f" else None)
        sheet.freeze_panes(1, 1)
        sheet.autofit(400)
    file.write_bytes(content.getvalue())
