"""Excel workbooks."""

import csv
import io
import zipfile

from python_calamine import CalamineError, CalamineWorkbook

from yelp_ray.common.errors import InputError
from yelp_ray.ingest.parsing.columns import check_size


def sheets_as_csv(file: object, content: bytes) -> dict[str, str]:
    """Each sheet by its name, so that a workbook gets the same search for its header as a text file."""
    try:
        check_size(file, sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()))
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {
            name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in workbook.sheet_names
        }
    except (zipfile.BadZipFile, CalamineError) as error:
        raise InputError(f"{file} is damaged, has a password, or is no .xlsx file ({error}). Save it again.") from error
    return {name: _as_csv(rows) for name, rows in sheets.items()}


def _as_csv(rows: list[list]) -> str:
    text = io.StringIO()
    # Excel keeps every number as a float.
    whole = ([int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(whole)
    return text.getvalue()
