"""JSON Lines: one object on each line."""

import json
from collections.abc import Iterator
from typing import Any

import pandas as pd

from yelp_ray.common.errors import InputError


def records(file: object, text: str, **options: Any) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object, with its row number."""
    for row, line in enumerate(text.split("\n"), start=1):
        if line.strip():
            try:
                record = json.loads(line, **options)
            except ValueError as error:
                raise InputError(f"{file}, row {row}: no JSON ({error}). Each line must be one object.") from None
            if not isinstance(record, dict):
                raise InputError(f"{file}, row {row}: no JSON object. Each line must be one.")
            yield row, record


def read_json_lines(file: object, text: str) -> pd.DataFrame:
    """Every value as text or null. Numbers stay as they are written, so that long ids keep their digits."""
    rows = {
        row: {name: _as_text(value) for name, value in record.items()}
        for row, record in records(file, text, parse_int=str, parse_float=str)
    }
    return pd.DataFrame(list(rows.values()), list(rows), dtype="str")


def _as_text(value: object) -> str | None:
    return value if value is None else value.strip() if isinstance(value, str) else json.dumps(value)
