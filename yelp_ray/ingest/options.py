"""The options of every command that reads DATA, and how a store remembers them. docs/data.md describes each."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

from yelp_ray.common.progress import log
from yelp_ray.store.card import StoreCard
from yelp_ray.store.location import Location, Uri


class IngestOptions(TypedDict, total=False):
    labels: Uri | Sequence[Uri] | None
    label_names: Sequence[str] | None
    columns: Mapping[str, str] | None
    all_businesses: bool | None
    allow_hosts: Sequence[str] | None
    forget_options: bool
    max_rejected_share: float
    allow_shrink: bool


def label_files(options: IngestOptions) -> list[Uri]:
    given = options.get("labels") or []
    return [given] if isinstance(given, str | os.PathLike) else list(given)


@dataclass(frozen=True)
class ReadOptions:
    """What the user tells us that the files do not. The store remembers it."""

    labels: Location | None = None
    label_names: Sequence[str] | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    """The user's name for each of our columns."""
    all_businesses: bool = False
    allow_hosts: Sequence[str] = ()
    familiar_labels: Sequence[str] = ()
    """Those that the store has published. They are not the user's to give."""

    @classmethod
    def of(cls, data: Location, given: IngestOptions, card: StoreCard) -> "ReadOptions":
        """Each option that is given replaces the remembered one."""
        keys = {name: value for name, value in given.items() if name in cls.__annotations__ and value is not None}
        if kept := {} if given.get("forget_options") else {k: v for k, v in card.read_options.items() if k not in keys}:
            log.info("ingest: using the store's options %s", ", ".join(f"{name}={x}" for name, x in kept.items()))
        if "labels" in kept and not kept["labels"].startswith(("/", "s3://")):
            kept["labels"] = _folder_of(data) / kept["labels"]
        options: dict[str, Any] = kept | keys
        labels = options.pop("labels", None)
        return cls(Location.parse(labels) if labels else None, **options, familiar_labels=card.label_positions)

    def to_remember(self, data: Location) -> dict[str, Any]:
        """A table of labels inside DATA is remembered by its relative path, since DATA may be a new folder daily."""
        keys = {
            "labels": self.labels and str(self.labels).removeprefix(f"{_folder_of(data)}/"),
            "label_names": list(self.label_names or ()),
            "columns": dict(self.columns),
            "all_businesses": self.all_businesses,
            "allow_hosts": list(self.allow_hosts),
        }
        return {name: value for name, value in keys.items() if value}


def _folder_of(data: Location) -> Location:
    return data.parent if data.info().is_file else data
