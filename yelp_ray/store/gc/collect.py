"""Reclaiming space. Rows leave a table at once, and their files only after a grace period.

A running job reads the files of the versions that it opened, so the grace period must outlast any job.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

import pandas as pd
from pyarrow.fs import FileInfo

from yelp_ray.common.errors import ConflictError, DamagedStoreError
from yelp_ray.common.lookup import is_among
from yelp_ray.common.progress import log
from yelp_ray.store import schemas
from yelp_ray.store.gc.audit import check_store
from yelp_ray.store.gc.compaction import plan_compaction
from yelp_ray.store.location import Location
from yelp_ray.store.models import StoredNetwork
from yelp_ray.store.store import IN_USE_MARK, Store
from yelp_ray.store.table import Table

# Only what has a name that the product gives is ever deleted.
_OUR_FOLDER = re.compile(r"(?:run-|network-|tune-)?[0-9a-f]{12}")
_OUR_FILE = re.compile(
    r"part-[0-9a-f]{32}\.parquet|\.[0-9a-f]{32}\.partial|_delta_log/[^/]+|openvino\.(?:xml|bin)"
    r"|(?:ray|yelp-ray-[\w.-]+)-[0-9a-f]{8}/.+"
    rf"|(?:checkpoint|kept|network)\.safetensors|(?:run|member|network|(?:run-)?[0-9a-f]{{12}})\.json|{IN_USE_MARK}"
)


@dataclass
class Cleanup:
    where: Location
    what: str
    do: Callable[[], object]


def collect_garbage(store: Store, grace_hours: int, dry_run: bool) -> list[dict[str, str]]:
    done = []
    for cleanup in _cleanups(store, grace_hours):
        where, what = cleanup.where.path.removeprefix(f"{store.root.path}/"), cleanup.what
        if not dry_run:
            log.info("gc: %s: %s", where, what)
            try:
                cleanup.do()
            except ConflictError:
                what = "left as it is, since a job is writing to it"
        done.append({"where": where, "what": what})
    return done


def _cleanups(store: Store, grace_hours: int) -> Iterator[Cleanup]:
    """Lazy, so that the files which a compaction retires can be deleted by a later step."""
    try:
        models = store.models()
        # Opened before the catalog that says which rows are live, so that a later write fails their compaction.
        photos, scores = store.photos(), [store.scores(name) for name in sorted({one.network.id for one in models})]
        catalog = store.catalog()
        published = store.predictions(), store.decisions()
        candidates = [store.predictions(model.id) for model in models]
        check_store(store, catalog)
    except DamagedStoreError as error:
        raise DamagedStoreError(f"gc changed nothing, because {error}") from None

    live = catalog.photos if catalog.is_settled(photos) else None
    if live is None:
        yield Cleanup(photos.folder, "keep deleted photos for now, since an ingest has not finished", lambda: None)
    else:
        yield from _pages_with_deleted_photos(store, live, pd.Index(photos.read(["photo"])["photo"].to_pandas()))
    for table in (photos, *scores):
        rows_per_file = schemas.PHOTOS_PER_FILE if table is photos else schemas.SCORES_PER_FILE
        if compaction := plan_compaction(table, live, rows_per_file):
            yield Cleanup(table.folder, str(compaction), compaction.run)

    cutoff = datetime.now(UTC) - timedelta(hours=grace_hours)
    for table in (photos, *scores, catalog.businesses, *catalog.pinned.values(), *published, *candidates):
        yield from _retired_files(table, grace_hours)
    yield from _unused_folders(store, cutoff)


def _pages_with_deleted_photos(store: Store, live: pd.Index, stored: pd.Index) -> Iterator[Cleanup]:
    for page in store.pages.all():
        # A page without a record may show any photo.
        shown = pd.Index(record.photos, dtype="str") if (record := store.pages.record_of(page)) else stored
        if not is_among(shown, live).all():
            yield Cleanup(page, "delete it, since it shows a deleted photo", partial(store.pages.remove, page))


def _retired_files(table: Table, grace_hours: int) -> Iterator[Cleanup]:
    retired = table.retired_files(grace_hours)
    if files := [file for file in _our_files(table.folder) if file.base_name in retired]:

        def delete() -> None:
            _delete(table.folder, files)
            table.write_checkpoint()

        yield Cleanup(table.folder, _describe(files), delete)


def _unused_folders(store: Store, cutoff: datetime) -> Iterator[Cleanup]:
    """Checkpoints, and the scores and predictions of models that have gone."""
    # A folder counts even if its model is incomplete: it may be in the making, or have lost only its card.
    model_ids = {entry.base_name for entry in (store.root / "models").entries()}
    networks = (StoredNetwork(store.model_folder(model_id).folder) for model_id in model_ids)
    needed = {"work": set(), "scores": {one.id for one in networks if one.has_card()}, "candidates": model_ids}
    for parent, names in needed.items():
        for entry in (store.root / parent).entries():
            if entry.is_file or entry.base_name in names or not _OUR_FOLDER.fullmatch(entry.base_name):
                continue
            folder = store.root.at(entry.path)
            if (files := _our_files(folder)) and all(file.mtime <= cutoff for file in files):
                yield Cleanup(folder, _describe(files), partial(_delete, folder, files))


def _our_files(folder: Location) -> list[FileInfo]:
    files = (entry for entry in folder.entries(recursive=True) if entry.is_file)
    return [file for file in files if _OUR_FILE.fullmatch(file.path.removeprefix(f"{folder.path}/"))]


def _delete(folder: Location, files: list[FileInfo]) -> None:
    for file in files:
        folder.at(file.path).remove()
    if not any(entry.is_file for entry in folder.entries(recursive=True)):
        folder.remove()


def _describe(files: list[FileInfo]) -> str:
    return f"delete {len(files):,} files, {sum(file.size for file in files) / 1e6:,.1f} MB"
