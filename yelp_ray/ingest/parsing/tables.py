"""Reading users' tables, however they were saved. Every value stays text."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from yelp_ray.common.errors import InputError
from yelp_ray.common.text import decode_text
from yelp_ray.ingest.parsing.archives import ARCHIVE_SUFFIXES, read_members
from yelp_ray.store.location import Location

IMAGE_ROLES = ("image", "path", "uri", "bytes")
ROLES = ("photo_id", "business_id", *IMAGE_ROLES, "labels")

MAX_TABLE_BYTES = 1 << 30
MAX_TITLE_ROWS = 20
MAX_HEADER_CHARACTERS = 100_000
# Room for what rows hold beyond the header: a spreadsheet's empty cells, or labels that commas split.
MAX_STRAY_FIELDS = 10


def read_table(
    file: Location,
    required: Sequence[str],
    optional: Sequence[str] = (),
    renamed: Mapping[str, str] | None = None,
    keep_others: bool = False,
    header_only: bool = False,
) -> pd.DataFrame:
    """The named columns, trimmed, indexed by row number in the file. Required ones have no empty cell."""
    if is_parquet(file):
        cells = _read_parquet(file, required, None if keep_others else optional, renamed or {}, header_only)
    else:
        cells = _read_csv(file, required, renamed or {}, header_only)
    roles = roles_of(cells.columns, renamed or {})
    names = [
        role if role in (*required, *optional) else own * keep_others for own, role in zip(cells, roles, strict=True)
    ]
    if doubled := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{file}: two columns are called {doubled[0]}. Remove one.")
    table = cells.set_axis(names, axis=1).loc[:, [name != "" for name in names]]
    for name in required:
        refuse_first(file, table[table[name] == ""], f"{name} is empty. Fill it in or remove the row")
    return table


def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def roles_of(header: Sequence[str], renamed: Mapping[str, str]) -> list[str]:
    """Our name for each column. One that the user has named wins over one that has our name already."""
    names = list(map(plain_name, header))
    theirs = {plain_name(name): role for role, name in renamed.items() if plain_name(name) in names}
    return [theirs.get(name, "" if name in theirs.values() else name) for name in names]


def table_stem(name: str) -> str | None:
    """`photos` for Photos.csv.gz. None for what is no table, such as a hidden file or Excel's lock file."""
    match = re.fullmatch(r"([^._~].*?)\.(?:parquet|[ct]sv(?:\.gz|\.zip)?)", name.lower())
    return match[1] if match else None


def is_parquet(file: Location) -> bool:
    return file.name.lower().endswith(".parquet")


def parts_of(table: Location) -> list[Location]:
    """A Parquet table may be a folder of files."""
    if table.info().is_file:
        return [table]
    paths = sorted(
        entry.path for entry in table.entries(recursive=True) if entry.is_file and table_stem(entry.base_name)
    )
    if not paths:
        raise InputError(f"There is no file {table}.")
    return list(map(table.at, paths))


@contextmanager
def open_parquet(file: Location) -> Iterator[pq.ParquetFile]:
    try:
        # With a buffer, a row group of gigabytes is not read whole.
        with pq.ParquetFile(file.path, filesystem=file.filesystem, buffer_size=1 << 22, pre_buffer=False) as parquet:
            yield parquet
    except pa.ArrowInvalid as error:
        raise InputError(f"{file} is damaged, cut short, or no Parquet file ({error}). Write it again.") from error


def holds_bytes(column: pa.DataType) -> bool:
    """Hugging Face's datasets keep an image's bytes in a struct."""
    if pa.types.is_struct(column):
        return "bytes" in column.names
    return column in (pa.binary(), pa.large_binary(), pa.binary_view())


def _read_parquet(
    file: Location,
    required: Sequence[str],
    optional: Sequence[str] | None,
    renamed: Mapping[str, str],
    header_only: bool,
) -> pd.DataFrame:
    """Without `optional`, every column that can be text is read."""
    tables = []
    for part in parts_of(file):
        with open_parquet(part) as parquet:
            schema = parquet.schema_arrow
            roles = dict(zip(schema.names, roles_of(schema.names, renamed), strict=True))
            if absent := [name for name in required if name not in roles.values()]:
                raise InputError(f"{part} has no column {absent[0]}. Name it with --column {absent[0]}=NAME.")
            names = [
                name
                for name, role in roles.items()
                if role in required
                or ((optional is None or role in optional) and _can_be_text(schema.field(name).type, role))
            ]
            rows = schema.empty_table() if header_only else parquet.read(names)
            # A null is not an empty set of labels, and must not pass for one.
            tables.append(pd.DataFrame({n: _as_text(rows[n]).fillna("null" * (roles[n] == "labels")) for n in names}))
    table = pd.concat(tables, ignore_index=True).fillna("")
    return table.set_axis(table.index + 1)


def _can_be_text(column: pa.DataType, role: str) -> bool:
    is_binary = holds_bytes(column) or pa.types.is_fixed_size_binary(column)
    return not is_binary and (role == "labels" or not pa.types.is_nested(column))


def _as_text(values: pa.ChunkedArray) -> pd.Series:
    def each(convert: Callable[[Any], str]) -> pd.Series:
        return pd.Series([None if value is None else convert(value) for value in values.to_pylist()], dtype="str")

    if pa.types.is_nested(values.type):  # a list of labels
        return each(lambda labels: json.dumps(list(map(str, labels))))
    if pa.types.is_floating(values.type):  # whole numbers that pandas has widened, which would print as 1e+12
        return each("{:.17g}".format)
    if values.type == pa.uuid():
        return each(str)
    return pc.utf8_trim_whitespace(values.cast(pa.string())).to_pandas()


def _read_csv(file: Location, required: Sequence[str], renamed: Mapping[str, str], header_only: bool) -> pd.DataFrame:
    text = io.StringIO(decode_text(file, _read_bytes(file)), newline=None)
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
    refuse_first(file, too_long, "more fields than the header has. Quote a cell that holds commas, or use spaces")
    key = roles_of(header, renamed).index(required[0])
    is_data = (cells != "").any(axis=1) & (cells[0] != "```")  # a table pasted from Markdown ends with a fence
    is_data &= cells[key].str.lower() != header[key].lower()  # files that were joined repeat their header
    return cells.loc[is_data].iloc[:, : len(header)].set_axis(header, axis=1)


def refuse_first(file: Location, bad_rows: pd.DataFrame, problem: str) -> None:
    """Stop at the first of these rows, if there is one. `problem` may name its columns in braces."""
    if len(bad_rows):
        values = {str(name): value for name, value in bad_rows.iloc[0].items()}
        raise InputError(f"{file}, row {bad_rows.index[0]}: {problem.format_map(values)}.")


def _find_header(
    file: Location, text: io.StringIO, columns: Sequence[str], renamed: Mapping[str, str]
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
    raise InputError(
        f"{file} has no header row with {' and '.join(renamed.get(name, name) for name in columns)}. "
        f"Add one, or give other names as in --column {columns[0]}=NAME."
    )


def _read_bytes(file: Location) -> bytes:
    info = file.info()
    if not info.is_file:
        raise InputError(f"There is no file {file}.")
    check_size(file, info.size)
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
    check_size(file, len(content))
    return content


def check_size(file: Location, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise InputError(f"{file} is larger than the limit of {MAX_TABLE_BYTES >> 20:,} MiB for a table.")


def _is_table(member: str) -> bool:
    name = member.rpartition("/")[2]
    return name.lower().endswith((".csv", ".tsv")) and not name.startswith("._")
