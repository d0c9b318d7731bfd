"""Ingest: make the store say what the source says, reading only files that are new or changed."""

from dataclasses import dataclass, replace

import pandas as pd
import pyarrow as pa

from yelp_ray.cluster.nodes import open_shared_store, require_shared
from yelp_ray.common import defaults
from yelp_ray.common.errors import InputError
from yelp_ray.common.lookup import is_among
from yelp_ray.common.progress import log
from yelp_ray.common.summary import Facts
from yelp_ray.ingest.options import IngestOptions
from yelp_ray.ingest.read import OUTCOME_COLUMNS, read_photos
from yelp_ray.ingest.sources.photo_files import MISSING
from yelp_ray.ingest.sources.recognise import read_source
from yelp_ray.ingest.sources.source import ReadOptions, Source
from yelp_ray.store.catalog import Catalog, businesses_table
from yelp_ray.store.location import Location, Uri
from yelp_ray.store.photos import absent_from
from yelp_ray.store.store import Store
from yelp_ray.store.table import DataFile, Table

MAX_SHRINKAGE = 0.2


@dataclass
class Ingested:
    store: Store
    catalog: Catalog
    files_read: int
    rejected: int

    def facts(self) -> Facts:
        return self.store.facts(self.catalog) | {"files_read": self.files_read, "photos_rejected": self.rejected}


def ingest(data: Uri, uri: Uri, options: IngestOptions) -> Ingested:
    """The source is read first, so that a broken one makes no store."""
    if unknown := options.keys() - IngestOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    source = read_source(Location.parse(data), ReadOptions.of(options))
    store = open_shared_store(uri, create=True)
    if folder := source.local_example():
        require_shared(folder, writable=False)
    max_rejected_share = options.get("max_rejected_share", defaults.MAX_REJECTED_SHARE)
    return _update(store, source, max_rejected_share, options.get("allow_shrink", False))


def _update(store: Store, source: Source, max_rejected_share: float, allow_shrink: bool) -> Ingested:
    # Opened before the work, so that a run that commits in the meantime makes ours fail, not double it.
    catalog = Catalog.open(store.root)
    photos = catalog.photo_table
    if not allow_shrink:
        _check_shrinkage(catalog, source)

    known = pd.concat([catalog.files.read().to_pandas(), catalog.rejects.read().to_pandas()])
    files = source.files.merge(known[OUTCOME_COLUMNS], on=["file", "stamp"], how="left")
    is_new = files["photo"].isna() & files["reason"].isna()
    files.loc[files["stamp"] == MISSING, "reason"] = MISSING
    _check_rejects(source, files, max_rejected_share)

    to_read = files[is_new & files["reason"].isna()]
    written: list[DataFile] = []
    if len(to_read):
        is_labelled = is_among(to_read["file"], source.labelled_links["file"])
        outcomes, written = read_photos(source, to_read.assign(is_labelled=is_labelled), photos)
        outcomes = outcomes.set_index("file").reindex(to_read["file"]).set_axis(to_read.index)
        outcomes.loc[outcomes["photo"].isna() & outcomes["reason"].isna(), "reason"] = MISSING
        outcomes["stamp"] = outcomes["stamp"].fillna(to_read["stamp"])
        files.loc[to_read.index, outcomes.columns] = outcomes
        try:
            _check_rejects(source, files, max_rejected_share)
        except InputError:
            for file in written:
                (photos.folder / file.name).remove()
            raise

    if not _commit(catalog, source, files.sort_values("file"), written):
        return _update(store, source, max_rejected_share, allow_shrink)
    rejected = int((is_new & files["photo"].isna()).sum())
    if rejected:
        log.warning("ingest: %s photos rejected; the reasons are in %s", f"{rejected:,}", catalog.rejects.folder)
    return Ingested(store, catalog, len(to_read), rejected)


def _check_shrinkage(catalog: Catalog, source: Source) -> None:
    old = replace(catalog)  # a copy, so that what it caches does not outlive the commit
    was_labelled = old.truth.index[old.labelled]
    for what, before, now in (
        ("photo links", old.links.count(), len(source.links)),
        ("photo files", old.files.count() + old.rejects.count(), len(source.files)),
        ("businesses", old.businesses.count(), len(source.truth)),
        (
            "links of labelled businesses",
            is_among(old.links.read(["business_id"])["business_id"], was_labelled).sum(),
            len(source.labelled_links),
        ),
        ("labelled businesses", len(was_labelled), len(source.labelled)),
    ):
        if now < (1 - MAX_SHRINKAGE) * before:
            raise InputError(
                f"{source.root} has {now:,} {what} where the store has {before:,}, as if an upload were unfinished. "
                "Nothing was changed. If this is meant, pass --allow-shrink."
            )


def _check_rejects(source: Source, files: pd.DataFrame, max_share: float) -> None:
    rejects = files.dropna(subset="reason")
    if len(rejects) > max_share * len(files):
        first = rejects.iloc[0]
        raise InputError(
            f"{len(rejects):,} of {len(files):,} photos cannot be read, which is more than {max_share:.0%}, so "
            f"nothing was committed. The first is {first['file']} ({first['reason']}). "
            "Repair the source, or raise --max-rejected-share."
        )


def _commit(catalog: Catalog, source: Source, files: pd.DataFrame, written: list[DataFile]) -> bool:
    """Photos first and businesses last: readers see nothing of this ingest until the last commit.

    Returns False if `gc` has meanwhile dropped a photo that came back, which must then be read again.
    """
    links = source.links.merge(files[["file", "photo"]], on="file").sort_values(["business_id", "photo_id", "photo"])
    contents = {
        "files": files.dropna(subset="photo"),
        "rejects": files.dropna(subset="reason"),
        "links": links,
    }
    changed = {}
    for name, rows in contents.items():
        table: Table = getattr(catalog, name)
        new = pa.Table.from_pandas(rows, table.schema, preserve_index=False)
        if not table.version or not new.equals(table.read()):
            changed[name] = new
    businesses = businesses_table(source.truth)
    photos = catalog.photo_table
    if not changed and catalog.is_settled(photos) and businesses.equals(catalog.businesses.read()):
        return True

    # Even with nothing to add, this commit tells `gc` that an ingest may be about to link old photos again.
    opened_at = photos.version
    photos.commit(written)
    if photos.version > opened_at + 1 and len(absent_from(photos, pd.Index(links["photo"].dropna()))):
        return False
    for name, new in changed.items():
        # Past the pinned version there may be commits of an ingest that never finished.
        latest = Table(getattr(catalog, name).folder, new.schema)
        latest.replace(new)
        setattr(catalog, name, latest)
    markers = {name: getattr(catalog, name).version for name in contents}
    catalog.businesses.replace(businesses, markers | {"photos": photos.writes, "synthetic": int(source.is_synthetic)})
    return True
