"""The columns that we look for in users' tables, and refusing the rows that are wrong."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from yelp_ray.common.errors import InputError

IMAGE_ROLES = ("image", "path", "uri", "url", "bytes")
ROLES = ("photo_id", "business_id", *IMAGE_ROLES, "labels")
MAX_TABLE_BYTES = 1 << 30
MAX_ROWS_LISTED = 20


def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def roles_of(header: Sequence[str], renamed: Mapping[str, str]) -> list[str]:
    """Our name for each column. One that the user has named wins over one that has our name already."""
    names = list(map(plain_name, header))
    theirs = {plain_name(name): role for role, name in renamed.items() if plain_name(name) in names}
    return [theirs.get(name, "" if name in theirs.values() else name) for name in names]


def refuse_rows(file: object, bad_rows: pd.DataFrame, problem: str) -> None:
    """List these rows, if there are any. `problem` is a cause, which may name columns in braces, and then its cure."""
    if bad_rows.empty:
        return
    cause, _, cure = problem.partition(". ")
    shown = bad_rows.sort_index(kind="stable").head(MAX_ROWS_LISTED)
    lines = [f"row {number}: {cause.format_map(row.rename(str).to_dict())}." for number, row in shown.iterrows()]
    if len(bad_rows) > len(shown):
        lines.append(f"And {len(bad_rows) - len(shown):,} more.")
    separator = "\n  " if len(lines) > 1 else " "
    raise InputError(f"{file}, " + separator.join([*lines, f"{cure}."]))


def check_size(file: object, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise InputError(f"{file} is larger than the limit of {MAX_TABLE_BYTES >> 20:,} MiB for a table.")
