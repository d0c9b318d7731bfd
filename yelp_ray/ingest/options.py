"""The options of every command that reads DATA. docs/data.md describes each."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

from yelp_ray.store.location import Uri


class IngestOptions(TypedDict, total=False):
    labels: Uri | None
    label_names: Sequence[str] | None
    columns: Mapping[str, str] | None
    all_businesses: bool
    max_rejected_share: float
    allow_shrink: bool
