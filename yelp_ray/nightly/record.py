"""The record that each nightly run leaves for monitoring."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from yelp_ray.common.errors import DamagedStoreError, message_of
from yelp_ray.common.summary import Facts
from yelp_ray.predict.outputs import decisions_of
from yelp_ray.store import schemas
from yelp_ray.store.location import Location
from yelp_ray.store.nights import LATEST, health_in, last_night, nights_folder
from yelp_ray.store.store import Store
from yelp_ray.store.table import Table


class Night:
    """It reads nothing else of the store until it has said that it runs, so that any damage there is recorded."""

    def __init__(self, root: Location) -> None:
        started, self._folder, last = datetime.now(UTC), nights_folder(root), last_night(root)
        self.file = self._folder / f"{started:%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:6]}.json"
        # A night that did not end well may have published all the same, and its changes must still be reported.
        unreported_since = last["changes_since_version"] if last and last["status"] != "ok" else None
        self._record: dict[str, Any] = {"started": started.isoformat(), "changes_since_version": unreported_since}
        self._before, self._last = schemas.PREDICTIONS.empty_table(), last or {}

    def health_of(self, publication: int) -> Facts:
        """Last night's, if it was of this very publication, and so of the same model, photos and labels."""
        return health_in(self._last) if self._last.get("publication") == publication else {}

    def read_baseline(self, store: Store) -> None:
        """The predictions to compare tonight's with. If they are lost, every business counts as added."""
        published = store.predictions()
        for version in (self._record["changes_since_version"], published.version, 0):
            if version is not None and version <= published.version:
                with suppress(DamagedStoreError):  # `gc` may also have removed an old version
                    self._before = Table(published.folder, published.schema, version).read(
                        ["business_id", "labels", "model"]
                    )
                    self._record["changes_since_version"] = version
                    return self.write("running")

    def write(self, status: str, **facts: Any) -> None:
        record = {"status": status, **self._record, **facts}
        for file in (self.file, self._folder / LATEST):
            file.write_json(record)

    def changes(self, rows: pa.Table, labels: list[str]) -> dict[str, Any]:
        """`labels` are tonight's model's. An earlier model may have given others, which then count as lost."""
        labels = list(dict.fromkeys([*labels, *sorted(pc.list_flatten(self._before["labels"]).unique().to_pylist())]))
        before, after = decisions_of(self._before, labels), decisions_of(rows, labels)
        both = after.index.intersection(before.index)
        moves = after.loc[both].astype(int) - before.loc[both].astype(int)
        return {
            "previous_model": self._before["model"][0].as_py() if len(before) else None,
            "businesses_added": after.index.difference(both).to_list(),
            "businesses_removed": before.index.difference(both).to_list(),
            "labels_changed": [
                {"business_id": business, "gained": row.index[row > 0].to_list(), "lost": row.index[row < 0].to_list()}
                for business, row in moves[moves.any(axis=1)].iterrows()
            ],
            "label_rates": {
                label: {"rate": rate, "drift": rate - float(before[label].mean()) if len(before) else None}
                for label, rate in after.mean().fillna(0).items()
            },
        }


@contextmanager
def recorded_night(root: Location) -> Iterator[Night]:
    """The record says `running` until the caller writes `ok`, so a run that was killed shows too."""
    night = Night(root)
    night.write("running")
    try:
        yield night
    except BaseException as error:
        with suppress(OSError):  # the store itself may be what failed
            night.write("failed", error=message_of(error))
        raise
