"""Reading users' tables, however they were saved. Every value stays text."""

import gzip
import io
import re
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice

import pandas as pd

from yelp_ray.common.errors import InputError, MissingHeaderError
from yelp_ray.common.text import decode_text
from yelp_ray.ingest.parsing import columns
from yelp_ray.ingest.parsing.archives import ARCHIVE_SUFFIXES, read_members
from yelp_ray.ingest.parsing.arrow_tables import PARQUET_SUFFIX, Part, can_be_text, is_parquet, parts_of
from yelp_ray.ingest.parsing.columns import check_size, refuse_rows, roles_of
from yelp_ray.ingest.parsing.csv_tables import read_csv
from yelp_ray.ingest.parsing.json_lines import read_json_lines
from yelp_ray.ingest.parsing.workbooks import sheets_as_csv
from yelp_ray.store.location import Location


def read_table(
    table: Location | Part,
    required: Sequence[str],
    optional: Sequence[str] = (),
    renamed: Mapping[str, str] | None = None,
    keep_others: bool = False,
    header_only: bool = False,
) -> pd.DataFrame:
    """The named columns, trimmed, indexed by row number in the file. Required ones have no empty cell."""
    file, renamed = table.file if isinstance(table, Part) else table, renamed or {}
    if isinstance(table, Part) or is_arrow_table(table):
        parts = [table] if isinstance(table, Part) else parts_of(table)
        cells = _read_parts(
            parts[:1] if header_only else parts, required, None if keep_others else optional, renamed, header_only
        )
    elif re.search(r"\.(?:jsonl|ndjson)(?:\.gz)?$", file.name.lower()):
        cells = read_json_lines(file, decode_text(file, _read_bytes(file)))
        _require_columns(file, list(cells), required, renamed)
    elif file.name.lower().endswith(".xlsx"):
        cells = _read_workbook(file, required, renamed, header_only)
    else:
        cells = read_csv(file, decode_text(file, _read_bytes(file)), required, renamed, header_only)

    roles = roles_of(cells.columns, renamed)
    names = [
        role if role in (*required, *optional) else own * keep_others for own, role in zip(cells, roles, strict=True)
    ]
    if doubled := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{file}: two columns are called {doubled[0]}. Remove one.")
    # A null is not an empty set of labels, and must not pass for one.
    rows = cells.set_axis(names, axis=1).loc[:, [name != "" for name in names]].fillna({"labels": "null"}).fillna("")
    for name in () if header_only else required:
        refuse_rows(file, rows[rows[name] == ""], f"{name} is empty. Fill it in or remove the row")
    return rows


def table_stem(name: str) -> str | None:
    """`photos` for Photos.csv.gz. None for what is no table, such as a hidden file or Excel's lock file."""
    suffix = rf"{PARQUET_SUFFIX}|xlsx|[ct]sv(?:\.gz|\.zip)?|(?:jsonl|ndjson)(?:\.gz)?"
    match = re.fullmatch(rf"([^._~].*?)\.(?:{suffix})", name.lower())
    return match[1] if match else None


def is_arrow_table(table: Location) -> bool:
    return (table.exists() and not table.info().is_file) or is_parquet(table)


def _require_columns(file: Location, names: list[str], required: Sequence[str], renamed: Mapping[str, str]) -> None:
    if absent := [name for name in required if name not in roles_of(names, renamed)]:
        raise MissingHeaderError(f"{file} has no column {absent[0]}. Name it with --column {absent[0]}=NAME.")


def _read_parts(
    parts: list[Part],
    required: Sequence[str],
    optional: Sequence[str] | None,
    renamed: Mapping[str, str],
    header_only: bool,
) -> pd.DataFrame:
    """Without `optional`, every column that can be text is read."""
    tables = []
    for part in parts:
        fields = part.fields()
        _require_columns(part.file, list(fields), required, renamed)
        wanted = {
            name: column
            for (name, column), role in zip(fields.items(), roles_of(list(fields), renamed), strict=True)
            if role in required or ((optional is None or role in optional) and can_be_text(column.type, role))
        }
        tables.append(pd.DataFrame(columns=list(wanted), dtype="str") if header_only else part.read_text(wanted))
    if len(tables) == 1:
        return tables[0]
    rows = pd.concat(tables or [pd.DataFrame(columns=list(required), dtype="str")], ignore_index=True)
    return rows.set_axis(rows.index + 1)


def _read_workbook(
    file: Location, required: Sequence[str], renamed: Mapping[str, str], header_only: bool
) -> pd.DataFrame:
    """The one sheet that has the required columns."""
    sheets, found = sheets_as_csv(file, _read_bytes(file)), {}
    for name, text in sheets.items():
        with suppress(MissingHeaderError):
            found[name] = read_csv(file, text, required, renamed, header_only)
    if len(found) > 1:
        raise InputError(f"{file}: the sheets {' and '.join(found)} could each be the table. Keep one in the file.")
    return next(iter(found.values())) if found else read_csv(file, "", required, renamed, header_only)


def _read_bytes(file: Location) -> bytes:
    info = file.info()
    if not info.is_file:
        raise InputError(f"There is no file {file}.")
    check_size(file, info.size)
    if file.name.lower().endswith(ARCHIVE_SUFFIXES):
        tables = list(islice(read_members(file, _is_table, columns.MAX_TABLE_BYTES + 1), 2))
        if len(tables) != 1:
            raise InputError(f"{file} must hold exactly one .csv file.")
        content = tables[0][1]
    elif file.name.lower().endswith(".gz"):
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(file.read_bytes())).read(columns.MAX_TABLE_BYTES + 1)
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise InputError(f"{file} is damaged or cut short ({error}). Download it again.") from error
    else:
        content = file.read_bytes()
    check_size(file, len(content))
    return content


def _is_table(member: str) -> bool:
    name = member.rpartition("/")[2]
    return name.lower().endswith((".csv", ".tsv")) and not name.startswith("._")
