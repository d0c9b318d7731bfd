"""Ingest: make the store say what the source says, reading only files that are new, changed or lost."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import pandas as pd
import pyarrow as pa

from yelp_ray.cluster.nodes import open_shared_store, require_shared
from yelp_ray.common import defaults
from yelp_ray.common.errors import DamagedStoreError, InputError
from yelp_ray.common.lookup import is_among
from yelp_ray.common.progress import log
from yelp_ray.common.summary import Facts
from yelp_ray.ingest.guards import Baseline, check_rejects
from yelp_ray.ingest.options import IngestOptions, ReadOptions
from yelp_ray.ingest.progress import OUTCOME_COLUMNS, Progress
from yelp_ray.ingest.read import read_photos
from yelp_ray.ingest.reviews import split_off_sheets, with_reviews
from yelp_ray.ingest.sources.photo_files import MISSING, UNREADABLE
from yelp_ray.ingest.sources.recognise import read_source
from yelp_ray.ingest.sources.source import Source
from yelp_ray.store import schemas
from yelp_ray.store.card import StoreCard
from yelp_ray.store.catalog import PINNED, Catalog, businesses_table
from yelp_ray.store.location import Location, Uri
from yelp_ray.store.photos import absent_from
from yelp_ray.store.reviews import add_reviews
from yelp_ray.store.store import Store
from yelp_ray.store.table import DataFile, Table


@dataclass
class Ingested:
    store: Store
    catalog: Catalog
    files_read: int
    rejected: int
    source: Source

    def facts(self) -> Facts:
        return self.store.facts(self.catalog) | {
            "files_read": self.files_read,
            "photos_rejected": self.rejected,
            "files_ignored": dict(Counter(self.source.ignored.values())) or None,
            "labelled_without_photos": self.source.labelled_without_photos or None,
        }


def ingest(data: Uri, uri: Uri, options: IngestOptions) -> Ingested:
    """The source is read first, so that a broken one makes no store."""
    if unknown := options.keys() - IngestOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    root, existing = Location.parse(data), Store.find(uri)
    options, sheets = split_off_sheets(options)
    read_options = ReadOptions.of(root, options, existing.card() if existing else StoreCard())
    source = read_source(root, read_options)
    reviewed = with_reviews(source.truth, existing, sheets)
    source = replace(source, truth=reviewed.truth, allowed_hosts=read_options.allow_hosts)
    store = open_shared_store(uri, create=True)
    if folder := source.local_example():
        require_shared(folder, writable=False)

    def remember() -> None:
        label_files = {*store.card().label_files, *([str(read_options.labels)] if read_options.labels else [])}
        store.remember(source=str(root), read_options=read_options.to_remember(root), label_files=sorted(label_files))
        add_reviews(store.root, reviewed.new)

    return _update(store, source, options, remember)


def _update(store: Store, source: Source, options: IngestOptions, when_accepted: Callable[[], None]) -> Ingested:
    # Opened before the work, so that a run that commits in the meantime makes ours fail, and no row is doubled.
    businesses, photos = Table(store.root / "businesses", schemas.BUSINESSES), store.photos()
    old = _intact_catalog(store)
    baseline = None if options.get("allow_shrink") else Baseline.of(old) if old else _published_baseline(store)
    if baseline:
        baseline.check_listing(source)
    photos.drop_damaged_files()

    progress = Progress(store.work_folder("ingest"), photos)
    files = source.files.merge(_outcomes_so_far(old, progress, photos), on=["file", "stamp"], how="left")
    is_new = files["photo"].isna() & files["reason"].isna()
    files["reason"] = files["stamp"].where(files["stamp"].isin(UNREADABLE), files["reason"])
    max_rejected_share = options.get("max_rejected_share", defaults.MAX_REJECTED_SHARE)
    check_rejects(files, max_rejected_share)

    to_read = files[is_new & files["reason"].isna()]
    _read_into(files, to_read, source, photos, progress)
    written = progress.uncommitted
    contents = _contents(source, files.sort_values("file"), old, businesses.writes)
    changed = {name: rows for name, rows in contents.items() if not (old and old.holds(name, rows))}
    try:
        check_rejects(files, max_rejected_share)
        if baseline and "links" in changed:
            baseline.check_photos(source, contents["links"])
    except InputError:
        for file in written:
            (photos.folder / file.name).remove()
        raise

    when_accepted()
    if not old or changed or not old.is_settled(photos) or len(to_read):
        if not _commit(store, businesses, photos, written, contents, set(changed), source.is_synthetic):
            return _update(store, source, options, when_accepted)
        old = None
    progress.clear()
    catalog, rejected = old or store.catalog(), int((is_new & files["photo"].isna()).sum())
    if rejected:
        log.warning("ingest: %s photos rejected; the reasons are in %s", f"{rejected:,}", catalog.rejects.folder)
    return Ingested(store, catalog, len(to_read), rejected, source)


def _intact_catalog(store: Store) -> Catalog | None:
    """All of a catalog comes from the source, so a damaged one is simply made again."""
    try:
        catalog = store.catalog(may_be_empty=True)
        catalog.check()
    except DamagedStoreError as error:
        for name, schema in PINNED.items():
            Table(store.root / name, schema)  # raises if a log is beyond repair, before any photo is read
        log.warning("ingest: reading the whole source again, because %s", str(error).rpartition(". ")[0])
        return None
    return catalog


def _published_baseline(store: Store) -> Baseline | None:
    """Without a catalog, the predictions still say which businesses there were."""
    with suppress(DamagedStoreError):
        ids = pd.Index(store.predictions().read(["business_id"])["business_id"].to_pandas())
        return Baseline(ids, ids[:0], schemas.LINKS.empty_table().select(["business_id", "photo"]), files=0)
    return None


def _outcomes_so_far(old: Catalog | None, progress: Progress, photos: Table) -> pd.DataFrame:
    """The photo or the reason for rejection of each file that was read before, unless that photo has been lost."""
    committed = [table.read().to_pandas() for table in (old.files, old.rejects)] if old else []
    saved = progress.saved()
    known = pd.concat([saved, *committed])[OUTCOME_COLUMNS]
    known = known[known["photo"].isna() | is_among(known["photo"], photos.read(["photo"])["photo"])]
    return known.drop_duplicates(["file", "stamp"]) if len(saved) else known


def _read_into(files: pd.DataFrame, to_read: pd.DataFrame, source: Source, photos: Table, progress: Progress) -> None:
    """Fill in the outcomes of the rows `to_read` of `files`."""
    if to_read.empty:
        return
    is_labelled = is_among(to_read["file"], source.labelled_links["file"])
    outcomes = read_photos(source, to_read.assign(is_labelled=is_labelled), photos, progress)
    outcomes = outcomes.set_index("file").reindex(to_read["file"]).set_axis(to_read.index)
    outcomes.loc[outcomes["photo"].isna() & outcomes["reason"].isna(), "reason"] = MISSING
    outcomes["stamp"] = outcomes["stamp"].fillna(to_read["stamp"])
    files.loc[to_read.index, outcomes.columns] = outcomes


def _contents(source: Source, files: pd.DataFrame, old: Catalog | None, last_ingest: int) -> dict[str, pa.Table]:
    """What each of the catalog's tables should hold."""
    links = source.links.merge(files[["file", "photo"]], on="file").sort_values(["business_id", "photo_id", "photo"])
    since = pd.Series(0, source.labelled)
    if old and old.labelled.any():
        since = old.labelled_since[old.labelled].reindex(source.labelled, fill_value=last_ingest)
    frames = {
        "files": files.dropna(subset="photo"),
        "rejects": files.dropna(subset="reason"),
        "links": links,
        "labelled_since": pd.DataFrame({"business_id": since.index, "ingest": since.array})[since.array > 0],
    }
    tables = {name: pa.Table.from_pandas(rows, PINNED[name], preserve_index=False) for name, rows in frames.items()}
    labels = source.truth.columns.to_list()
    if old and tuple(labels) != defaults.YELP_LABELS:  # whose order gives Kaggle's numbers
        labels = list(dict.fromkeys([*(label for label in old.truth.columns if label in labels), *labels]))
    return tables | {"businesses": businesses_table(source.truth[labels])}


def _commit(
    store: Store,
    businesses: Table,
    photos: Table,
    written: list[DataFile],
    contents: dict[str, pa.Table],
    changed: set[str],
    is_synthetic: bool,
) -> bool:
    """Photos first and businesses last: the stages see nothing of this ingest until the last commit.

    Returns False if `gc` has meanwhile dropped a photo that came back, which must then be read again.
    """
    # Even with nothing to add, this commit tells `gc` that an ingest may be about to link old photos again.
    photos.commit(written)
    linked = pd.Index(contents["links"]["photo"].drop_null().to_pandas())
    if len(absent_from(photos, linked)):
        return False

    markers = {"photos": photos.writes, "synthetic": int(is_synthetic)}
    for name, schema in PINNED.items():
        latest = Table(store.root / name, schema)
        # Past the pinned version there may be commits of an ingest that never finished.
        if name in changed or not latest.version or latest.version != businesses.marker(name):
            latest.replace(contents[name])
        markers |= {name: latest.version, f"{name}_writes": latest.writes}
    businesses.replace(contents["businesses"], markers)
    store.remember_write(businesses)
    return True
