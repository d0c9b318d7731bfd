"""Text tables, whatever separates their columns and whatever stands above their header."""

import csv
import io
from collections.abc import Mapping, Sequence

import pandas as pd

from yelp_ray.common.errors import InputError, MissingHeaderError
from yelp_ray.ingest.parsing.columns import refuse_rows, roles_of

MAX_TITLE_ROWS = 20
MAX_HEADER_CHARACTERS = 100_000
# Room for what rows hold beyond the header: a spreadsheet's empty cells, or labels that commas split.
MAX_STRAY_FIELDS = 10


def read_csv(
    file: object, content: str, required: Sequence[str], renamed: Mapping[str, str], header_only: bool
) -> pd.DataFrame:
    text = io.StringIO(content, newline=None)
    header_row, separator, header = _find_header(file, text, required, renamed)
    try:
        cells = pd.read_csv(
            text,
            sep=separator,
            names=range(len(header) + MAX_STRAY_FIELDS),
            index_col=False,
            dtype="str",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            nrows=0 if header_only else None,
        )
    except pd.errors.ParserError as error:
        raise InputError(f"{file} cannot be read as CSV. Counting from below its header: {error}".strip()) from error
    cells = cells.apply(lambda column: column.str.strip()).set_axis(cells.index + header_row + 1)

    too_long = cells[(cells.iloc[:, len(header) :] != "").any(axis=1)]
    refuse_rows(file, too_long, "more fields than the header has. Quote a cell that holds commas, or use spaces")
    key = roles_of(header, renamed).index(required[0])
    is_data = (cells != "").any(axis=1) & (cells[0] != "```")  # a table pasted from Markdown ends with a fence
    is_data &= cells[key].str.lower() != header[key].lower()  # files that were joined repeat their header
    return cells.loc[is_data].iloc[:, : len(header)].set_axis(header, axis=1)


def _find_header(
    file: object, text: io.StringIO, columns: Sequence[str], renamed: Mapping[str, str]
) -> tuple[int, str, list[str]]:
    """Read up to the first line that names the columns. It also shows what separates them."""
    for row in range(1, MAX_TITLE_ROWS + 2):
        line = text.readline(MAX_HEADER_CHARACTERS)
        for separator in ",;\t|":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if set(columns) <= set(roles_of(cells, renamed)):
                names = [" ".join(cell.split()) for cell in cells]
                while not names[-1]:
                    names.pop()
                return row, separator, names
    raise MissingHeaderError(
        f"{file} has no header row with {' and '.join(renamed.get(name, name) for name in columns)}. "
        f"Add one, or give other names as in --column {columns[0]}=NAME."
    )
