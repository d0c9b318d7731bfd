"""The record that each nightly run leaves for monitoring."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from yelp_ray.common.errors import message_of
from yelp_ray.predict.outputs import decisions_of
from yelp_ray.store.store import Store
from yelp_ray.store.table import Table


class Night:
    def __init__(self, store: Store) -> None:
        started = datetime.now(UTC)
        self._latest = store.latest_night
        self.file = store.latest_night.parent / f"{started:%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:6]}.json"

        published = store.predictions()
        baseline, self._before = published.version, published.read()
        if self._latest.exists() and (last := self._latest.read_json())["status"] != "ok":
            # That night may have published and then died, and its changes must still be reported.
            with suppress(FileNotFoundError):  # `gc` has removed that version
                self._before = Table(published.folder, published.schema, last["changes_since_version"]).read()
                baseline = last["changes_since_version"]
        self._record: dict[str, Any] = {"started": started.isoformat(), "changes_since_version": baseline}

    def write(self, status: str, **facts: Any) -> None:
        record = {"status": status, **self._record, **facts}
        self.file.write_json(record)
        self._latest.write_json(record)

    def changes(self, rows: pa.Table, labels: list[str]) -> dict[str, Any]:
        before, after = decisions_of(self._before, labels), decisions_of(rows, labels)
        both = after.index.intersection(before.index)
        moves = after.loc[both].astype(int) - before.loc[both].astype(int)
        return {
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
def recorded_night(store: Store) -> Iterator[Night]:
    """The record says `running` until the caller writes `ok`, so a run that was killed shows too."""
    night = Night(store)
    night.write("running")
    try:
        yield night
    except BaseException as error:
        with suppress(OSError):  # the store itself may be what failed
            night.write("failed", error=message_of(error))
        raise
