"""Reporting a file that is missing or unreadable, with the cure for its part of the store."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from safetensors import SafetensorError

from yelp_ray.common.errors import DamagedStoreError
from yelp_ray.store.location import Location

_INGEST = "run `yelp-ray ingest DATA` or `rescore DATA`, which reads what is lost from the source again"
_PREDICT = "run `yelp-ray predict` or `rescore DATA`"
# For each part of a store: the pattern of its folder, and how to make its contents again.
_CURES = {
    "photos|links|files|rejects|businesses|labelled_since": _INGEST,
    "scores/[^/]+": "run `yelp-ray score` or `rescore DATA`, which scores what is lost again",
    "predictions|decisions|candidates/[^/]+": _PREDICT,
    "serving": "run `yelp-ray promote ID` with the model that should serve",
    "reviews": "give its review sheet to `yelp-ray ingest DATA --labels` again",
    "models/[^/]+": "`train` it again",
    "work/[^/]+": "run the command again",
}


def damaged(file: Location, problem: str, delete_first: bool = False) -> DamagedStoreError:
    """`file` is a part of a store or lies in one. With `delete_first`, that part cannot be repaired in place."""
    part, cure = _part_of(file)
    if delete_first or part.parent.name in ("models", "work"):
        return DamagedStoreError(f"{file} {problem}. Restore it from a backup, or delete {part} and {cure}.")
    # A file that has kept its size is not seen to be damaged until it is read.
    first = "delete that file and " if file != part and file.exists() else ""
    return DamagedStoreError(f"{file} {problem}. To repair it, {first}{cure}.")


def _part_of(file: Location) -> tuple[Location, str]:
    for folder in (file, file.parent):
        for pattern, cure in _CURES.items():
            if re.search(f"/(?:{pattern})$", folder.path):
                return folder, cure
    return file, "delete it and run the command again"


@contextmanager
def reading(file: Location) -> Iterator[None]:
    """Other errors, such as an outage, say nothing about the file and pass through."""
    try:
        yield
    except FileNotFoundError:
        raise damaged(file, "is missing") from None
    except (
        ValueError,
        SyntaxError,
        SafetensorError,
    ) as error:  # Arrow's and JSON's are the first, and XML's the second
        raise damaged(file, "is cut short or damaged") from error


def read_card(file: Location) -> Any:
    with reading(file):
        return file.read_json()


def check_safetensors(file: Location) -> None:
    """Its header says how long it should be."""
    with reading(file), file.filesystem.open_input_file(file.path) as stream:
        length = int.from_bytes(stream.read(8), "little")
        tensors = json.loads(stream.read(min(length, stream.size()))).values()
        if stream.size() < 8 + length + max(one["data_offsets"][1] for one in tensors if "data_offsets" in one):
            raise damaged(file, "is cut short")
