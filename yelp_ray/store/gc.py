"""Reclaiming space. Rows leave a table at once, and their files only after a grace period.

A running job reads the files of the versions that it opened, so the grace period must outlast any job.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

import pandas as pd
import pyarrow as pa

from yelp_ray.common.errors import ConflictError
from yelp_ray.common.lookup import is_among
from yelp_ray.common.progress import log
from yelp_ray.store import schemas
from yelp_ray.store.location import Location
from yelp_ray.store.store import PRETRAINED, Store
from yelp_ray.store.table import DataFile, Table, read_file, write_file

REWRITES_AT_ONCE = 4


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
    """Lazy, so that files which one cleanup retires can be deleted by a later one."""
    models = store.models()
    networks = {model.card["network"] for model in models}
    # Tables are opened before the catalog that judges their rows: a later write to them then stops the cleanup.
    photos, scores = store.photos(), [store.scores(network) for network in sorted(networks)]
    catalog = store.catalog()
    live = catalog.photos if catalog.is_settled(photos) else None
    if live is None:
        yield Cleanup(photos.folder, "keep deleted photos for now, since an ingest has not finished", lambda: None)
    else:
        yield from _pages_with_deleted_photos(store, live, pd.Index(photos.read(["photo"])["photo"].to_pandas()))

    yield from _compact(photos, live, schemas.PHOTOS_PER_FILE)
    for table in scores:
        yield from _compact(table, live, schemas.SCORES_PER_FILE)
    pinned = [catalog.businesses, catalog.links, catalog.files, catalog.rejects]
    for table in (photos, *scores, *pinned, store.predictions(), *(store.predictions(model.id) for model in models)):
        if stale := table.vacuum(grace_hours, dry_run=True):
            yield Cleanup(table.folder, f"delete {_describe(table.folder, stale)}", partial(table.vacuum, grace_hours))

    cutoff = datetime.now(UTC) - timedelta(hours=grace_hours)
    if _is_untouched(store.root / "work", cutoff):  # or else a model may be in the making
        kept = {"work": {PRETRAINED}, "scores": networks, "candidates": {model.id for model in models}}
        for parent, names in kept.items():
            for entry in (store.root / parent).entries():
                folder = store.root.at(entry.path)
                if not entry.is_file and entry.base_name not in names and _is_untouched(folder, cutoff):
                    yield Cleanup(folder, f"delete {_describe(folder)}", folder.remove)


def _compact(table: Table, live: pd.Index | None, rows_per_file: int) -> Iterator[Cleanup]:
    contents = table.read_each(["photo"])
    # The index keeps its hash table from one file to the next, where `is_among` would build it again for each.
    alive = {
        file: pa.array([True] * file.rows if live is None else live.get_indexer(rows["photo"].to_pandas()) >= 0)
        for file, rows in contents.items()
    }
    chosen = [file for file in contents if alive[file].false_count or file.rows < rows_per_file // 2]
    groups: list[list[DataFile]] = [[]]
    for file in chosen:
        if sum(alive[member].true_count for member in (*groups[-1], file)) > rows_per_file:
            groups.append([])
        groups[-1].append(file)
    groups = [group for group in groups if len(group) > 1 or (group and alive[group[0]].false_count)]
    if not groups:
        return

    def rewrite(group: list[DataFile]) -> DataFile | None:
        rows = pa.concat_tables(read_file(table.folder / file.name).filter(alive[file]) for file in group)
        return write_file(table.folder, rows) if rows.num_rows else None

    def compact() -> None:
        with ThreadPoolExecutor(REWRITES_AT_ONCE) as threads:
            table.commit(filter(None, threads.map(rewrite, groups)), retired, is_compaction=True)

    retired = [file for group in groups for file in group]
    dropped = sum(alive[file].false_count for file in retired)
    yield Cleanup(table.folder, f"drop {dropped:,} deleted photos, and merge {len(retired):,} files", compact)


def _pages_with_deleted_photos(store: Store, live: pd.Index, stored: pd.Index) -> Iterator[Cleanup]:
    for page in store.pages.all():
        # A page without a record may show any photo.
        shown = pd.Index(record.photos, dtype="str") if (record := store.pages.record_of(page)) else stored
        if not is_among(shown, live).all():
            yield Cleanup(page, "delete it, since it shows a deleted photo", partial(store.pages.remove, page))


def _is_untouched(folder: Location, cutoff: datetime) -> bool:
    return all(entry.mtime <= cutoff for entry in folder.entries(recursive=True) if entry.is_file)


def _describe(folder: Location, names: set[str] | None = None) -> str:
    files = (entry for entry in folder.entries(recursive=True) if entry.is_file)
    sizes = [file.size for file in files if names is None or file.base_name in names]
    return f"{len(sizes):,} files, {sum(sizes) / 1e6:,.1f} MB"
