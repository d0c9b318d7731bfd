"""Refusing an `--output` that would destroy something, at the start and not after hours of work."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import pyarrow.parquet as pq

from yelp_ray.common.errors import InputError
from yelp_ray.store.location import Location, Uri, require_lasting


def named_file(output: Uri | Location, suffixes: Sequence[str]) -> Location:
    require_lasting(file := Location.parse(output))
    if file.exists() and not file.info().is_file:
        raise InputError(f"{file} is a folder. Give --output a file name.")
    if not file.name.lower().endswith(tuple(suffixes)):
        raise InputError(f"Give --output a name that ends in {' or '.join(suffixes)}, not {file.name}.")
    return file


def replaceable(file: Location, is_ours: Callable[[Location], bool], otherwise: str) -> Location:
    """Only an empty file or an earlier output is. `otherwise` says what is wrong with any other."""
    if file.info().size and not is_ours(file):
        raise InputError(f"{file} exists and {otherwise}, so it was not replaced. Give --output another name.")
    return file


def is_inside(file: Location, *folders: str | None) -> bool:
    return any(str(file).startswith(folder.rstrip("/") + "/") for folder in folders if folder)


def refuse_inside_source(file: Location, *sources: str | None) -> None:
    if is_inside(file, *sources):
        raise InputError(f"Ingest could take {file} for a part of the source. Give --output a place outside DATA.")


def parquet_columns(file: Location) -> list[str] | None:
    with suppress(ValueError):
        return pq.read_schema(file.path, filesystem=file.filesystem).names
    return None
