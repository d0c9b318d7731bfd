"""Excel workbooks."""

import csv
import io
import warnings
import zipfile
from typing import Any

from yelp_ray.common.errors import InputError
from yelp_ray.ingest.parsing.columns import check_size


def sheets_as_csv(file: object, content: bytes) -> dict[str, str]:
    """Each sheet by its name, so that a workbook gets the same search for its header as a text file."""
    import openpyxl  # slow to import

    try:
        check_size(file, sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()))
        with warnings.catch_warnings(action="ignore"):  # about styles and other features that it does not keep
            workbook = openpyxl.load_workbook(io.BytesIO(content), data_only=True, keep_links=False)
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise InputError(f"{file} is damaged, has a password, or is no .xlsx file ({error}). Save it again.") from error
    return {sheet.title: _as_csv(sheet) for sheet in workbook.worksheets}


def _as_csv(sheet: Any) -> str:
    # Excel keeps every number as a float.
    rows = [[int(x) if isinstance(x, float) and x.is_integer() else x for x in row] for row in sheet.values]
    for merged in sheet.merged_cells.ranges:  # a cell that spans rows holds for each of them
        for row in rows[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue()
