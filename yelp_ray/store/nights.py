"""Where the nightly job's records are."""

from contextlib import suppress
from typing import Any

from yelp_ray.store.location import Location

LATEST = "latest.json"


def nights_folder(root: Location) -> Location:
    return root / "nights"


def last_night(root: Location) -> dict[str, Any] | None:
    """The newest record that can be read. `latest.json` is only a copy of a dated one, so its loss does no harm."""
    folder = nights_folder(root)
    if (record := _read(folder / LATEST)) is not None:
        return record
    dated = [entry for entry in folder.entries() if entry.extension == "json"]
    records = (_read(folder / entry.base_name) for entry in sorted(dated, key=lambda entry: -entry.mtime_ns))
    return next(filter(None, records), None)


def _read(file: Location) -> dict[str, Any] | None:
    with suppress(FileNotFoundError, ValueError):
        return file.read_json()
    return None
