"""Reading users' tables, however they were saved. Every value stays text."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Sequence
from itertools import islice

import charset_normalizer
import pandas as pd

from yelp_ray.errors import InputError
from yelp_ray.sources.archives import ARCHIVE_SUFFIXES, read_members
from yelp_ray.store.location import Location

MAX_TABLE_BYTES = 1 << 30
MAX_TITLE_ROWS = 20
MAX_HEADER_CHARACTERS = 100_000
# Room for what rows hold beyond the header: a spreadsheet's empty cells, or labels that commas split.
MAX_STRAY_FIELDS = 10


def read_table(file: Location, columns: Sequence[str], may_be_empty: Sequence[str] = ()) -> pd.DataFrame:
    """The named columns, trimmed, indexed by row number in the file."""
    text = io.StringIO(decode_text(file, _read_bytes(file)), newline=None)
    header_row, separator, header = _find_header(file, text, columns)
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
        )
    except pd.errors.ParserError as error:
        raise InputError(f"{file} cannot be read as CSV. Counting from below its header: {error}".strip()) from error
    cells = cells.apply(lambda column: column.str.strip()).set_axis(cells.index + header_row + 1)

    too_long = cells[(cells.iloc[:, len(header) :] != "").any(axis=1)]
    refuse_first(file, too_long, "more fields than the header has. Separate labels with spaces, not commas")
    is_data = (cells != "").any(axis=1) & (cells[0] != "```")  # a table pasted from Markdown ends with a fence
    table = cells.loc[is_data, [header.index(name) for name in columns]].set_axis(columns, axis=1)
    table = table[table[columns[0]].str.lower() != columns[0]]  # files that were joined repeat their header
    for name in columns:
        if name not in may_be_empty:
            refuse_first(file, table[table[name] == ""], f"{name} is empty. Fill it in or remove the row")
    return table


def decode_text(file: Location, content: bytes) -> str:
    decoded = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if decoded is None or "\0" in str(decoded):
        raise InputError(f"{file} is not a text file. Save it as UTF-8.")
    return str(decoded)


def refuse_first(file: Location, bad_rows: pd.DataFrame, problem: str) -> None:
    """Stop at the first of these rows, if there is one. `problem` may name its columns in braces."""
    if len(bad_rows):
        values = {str(name): value for name, value in bad_rows.iloc[0].items()}
        raise InputError(f"{file}, row {bad_rows.index[0]}: {problem.format_map(values)}.")


def _find_header(file: Location, text: io.StringIO, columns: Sequence[str]) -> tuple[int, str, list[str]]:
    """Read up to the first line that names the columns. It also shows what separates them."""
    for row in range(1, MAX_TITLE_ROWS + 2):
        line = text.readline(MAX_HEADER_CHARACTERS)
        for separator in ",;\t|":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = [re.sub(r"[\s_-]+", "_", cell.strip().lower()) for cell in cells]
            if set(columns) <= set(names):
                if doubled := [name for name in columns if names.count(name) > 1]:
                    raise InputError(f"{file}, row {row}: two columns are called {doubled[0]}. Remove one.")
                while not names[-1]:
                    names.pop()
                return row, separator, names
    raise InputError(f"{file} has no header row with the columns {', '.join(columns)}. Add one.")


def _read_bytes(file: Location) -> bytes:
    info = file.info()
    if not info.is_file:
        raise InputError(f"There is no file {file}.")
    _check_size(file, info.size)
    if file.name.lower().endswith(ARCHIVE_SUFFIXES):
        tables = list(islice(read_members(file, _is_table, MAX_TABLE_BYTES + 1), 2))
        if len(tables) != 1:
            raise InputError(f"{file} must hold exactly one .csv file.")
        content = tables[0][1]
    elif file.name.lower().endswith(".gz"):
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(file.read_bytes())).read(MAX_TABLE_BYTES + 1)
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise InputError(f"{file} is damaged or cut short ({error}). Download it again.") from error
    else:
        content = file.read_bytes()
    _check_size(file, len(content))
    return content


def _check_size(file: Location, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise InputError(f"{file} is larger than the limit of {MAX_TABLE_BYTES >> 20:,} MiB for a table.")


def _is_table(member: str) -> bool:
    name = member.rpartition("/")[2]
    return name.lower().endswith(".csv") and not name.startswith("._")
