"""`store.json`: the store's format, and what it remembers between commands."""

from dataclasses import asdict, dataclass, field
from typing import Any

from yelp_ray.common.errors import DamagedStoreError
from yelp_ray.store.location import Location
from yelp_ray.store.models import FORMAT_VERSION, check_format

STORE_CARD = "store.json"


@dataclass
class StoreCard:
    format: int = FORMAT_VERSION
    read_options: dict[str, Any] = field(default_factory=dict)
    """How the source is read."""
    photo_budget: int | None = None
    """0 for no budget. None if the store was never told, as one of format 1."""
    source: str | None = None
    """The last DATA, so that `--output` puts nothing there that ingest would read."""
    label_files: list[str] = field(default_factory=list)
    """Every file that was given as `--labels`, so that `--output` never replaces one."""
    label_positions: list[str] = field(default_factory=list)
    """The labels in the order of the published `probabilities`. The list only grows."""
    descriptions: dict[str, Any] = field(default_factory=dict)
    """The sentences that `--describe` gave for each label."""
    model_names: dict[str, dict[str, str]] = field(default_factory=dict)
    """The `name` and `note` of a model, by its id. A model's own folder never changes."""
    last_writes: dict[str, int] = field(default_factory=dict)
    """For the tables that nothing else points to, so that a lost commit does not go unseen."""

    @classmethod
    def read(cls, root: Location) -> "StoreCard":
        file = root / STORE_CARD
        try:
            keys = file.read_json()
            check_format(keys, root)
            return cls(**keys)
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise DamagedStoreError(
                f'{file} is missing or damaged. Restore it from a backup, or write {{"format": {FORMAT_VERSION}}} '
                "into it and give the next `rescore` the source's options and any --photo-budget again."
            ) from None

    def write(self, root: Location) -> None:
        (root / STORE_CARD).write_json(asdict(self) | {"format": FORMAT_VERSION})
