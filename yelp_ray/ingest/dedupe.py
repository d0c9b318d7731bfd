"""The actor that keeps ingest from storing a photo twice. It imports little, since every task waits for its start."""

import pyarrow as pa


class Deduplicator:
    """Decides which of the files that hold the same photo stores it. A retried task gets the same answer."""

    def __init__(self, stored: pa.ChunkedArray) -> None:
        self._owners: dict[str, str | None] = dict.fromkeys(stored.to_pylist())

    def keep_new(self, files_by_photo: dict[str, str]) -> list[str]:
        return [photo for photo, file in files_by_photo.items() if self._owners.setdefault(photo, file) == file]
