"""A folder with one subfolder of photos for each business."""

import pandas as pd

from yelp_ray.common.errors import InputError
from yelp_ray.common.lookup import is_among
from yelp_ray.common.progress import log
from yelp_ray.ingest.options import ReadOptions
from yelp_ray.ingest.sources.photo_files import HIDDEN, photos_among
from yelp_ray.ingest.sources.source import Source
from yelp_ray.ingest.sources.truth import own_truth
from yelp_ray.store.card import STORE_CARD
from yelp_ray.store.location import Location

WRAPPERS = ("photos", "images", "pictures", "businesses")


def read_folders(root: Location, labels: Location | None, options: ReadOptions) -> Source:
    entries = root.entries(recursive=True)
    inner = pd.Series([entry.path for entry in entries], dtype="str").str.removeprefix(f"{root.path}/")
    is_file, top = pd.Series([entry.is_file for entry in entries], dtype=bool), _top_folder(inner)
    # The store often lies beside the businesses.
    is_shown = ~inner.str.contains(HIDDEN) & ~top.isin(top[inner == top + f"/{STORE_CARD}"])
    is_inside = inner.str.contains("/")

    files = photos_among([entry for entry, kept in zip(entries, is_shown & is_inside, strict=True) if kept], root)
    paths = files["file"].str.removeprefix(f"{root}/")
    if files.empty:
        raise InputError(
            f"{root} holds nothing that can be ingested. Give a folder with Kaggle's download, the Yelp Open Dataset, "
            "a table of photos, or one subfolder of photos for each business."
        )
    owners = _top_folder(paths)
    if owners.nunique() == 1 and (paths.str.count("/") > 1).all():
        if owners[0].lower() in WRAPPERS:
            return read_folders(root / owners[0], labels, options)
        raise InputError(
            f"All photos are in subfolders of {root / owners[0]}. If those are the businesses, give it as DATA. "
            "If it is one business, move its photos up into it."
        )

    left_out = inner[
        is_shown & is_file & ~is_among(inner, paths) & (is_inside | ~inner.str.contains(r"\.(?:csv|parquet|xlsx)$"))
    ]
    if len(left_out):
        log.warning(
            "ingest: left out %d files that are no photo of a business, such as %s", len(left_out), left_out.min()
        )
    links = files[["photo_id", "file"]].assign(business_id=_as_typed(owners))
    businesses = _as_typed(top[is_shown & (is_inside | ~is_file)])
    return Source(root, own_truth(labels, businesses, options), links, files.assign(archive=""))


def _top_folder(paths: pd.Series) -> pd.Series:
    return paths.str.replace(r"(?s)/.*", "", regex=True)


def _as_typed(names: pd.Series) -> pd.Series:
    """macOS keeps the accent of `café` apart from its letter."""
    return names.str.normalize("NFC").str.strip()
