"""Where the nightly job's records are."""

from contextlib import suppress
from typing import Any

from yelp_ray.store.location import Location

LATEST = "latest.json"
HEALTH_KEYS = (
    "current_f1",
    "current_interval",
    "current_businesses",
    "current_precision",
    "broken_promises",
    "labelled_since_training",
    "got_worse",
    "new_photos",
)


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


def health_in(record: dict[str, Any]) -> dict[str, Any]:
    return {key: record[key] for key in HEALTH_KEYS if key in record}


def last_health(root: Location, model_id: str) -> dict[str, Any]:
    """What the last night measured, if that was this model."""
    record = last_night(root) or {}
    return health_in(record) if record.get("model") == model_id else {}


def _read(file: Location) -> dict[str, Any] | None:
    with suppress(FileNotFoundError, ValueError):
        return file.read_json()
    return None
