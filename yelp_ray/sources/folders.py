"""A folder with one subfolder of photos for each business."""

import unicodedata

import pandas as pd

from yelp_ray.errors import InputError
from yelp_ray.progress import log
from yelp_ray.sources.labels import own_truth
from yelp_ray.sources.photo_files import list_photos
from yelp_ray.sources.source import Hints, Source
from yelp_ray.store.location import Location
from yelp_ray.store.store import STORE_CARD

# What file managers and network drives leave behind: thumbnails, bins and resource forks.
_HIDDEN = r"(?:^|/)(?:\.|__MACOSX/|@eaDir/)"


def read_folders(data: Location, labels: Location | None, hints: Hints) -> Source:
    root = data
    if _subfolders(data) == ["photos"] and _subfolders(data / "photos"):
        root = data / "photos"
    files = list_photos(root).assign(archive="")
    inner = files["file"].str.removeprefix(f"{root}/")
    is_shown, is_inside = ~inner.str.contains(_HIDDEN), inner.str.contains("/")
    if strays := (is_shown & ~is_inside).sum():
        log.warning("ingest: %s photos lie directly in %s, belong to no business, and are left out", strays, root)

    folder = inner.str.replace(r"(?s)/.*", "", regex=True)
    names = pd.Series(_subfolders(root), dtype="str")
    is_photo = is_shown & folder.isin(names)
    files = files[is_photo].reset_index(drop=True)
    if files.empty:
        raise InputError(
            f"{data} holds nothing that can be ingested. Give a folder with Kaggle's download, the Yelp Open Dataset, "
            "a table of photos, or one subfolder of photos for each business."
        )
    links = files[["photo_id", "file"]].assign(business_id=_as_typed(folder[is_photo]).array)
    return Source(data, own_truth(labels, _as_typed(names), hints), links, files)


def _subfolders(folder: Location) -> list[str]:
    """Those that may be businesses. The store often lies beside them."""
    names = pd.Series([entry.base_name for entry in folder.entries() if not entry.is_file], dtype="str")
    shown = names[~(names + "/").str.contains(_HIDDEN)]
    stores = {
        entry.path
        for entry in folder.filesystem.get_file_info([(folder / n / STORE_CARD).path for n in shown])
        if entry.is_file
    }
    return [name for name in shown if (folder / name / STORE_CARD).path not in stores]


def _as_typed(names: pd.Series) -> pd.Series:
    """macOS keeps the accent of `café` apart from its letter, and a table of labels does not."""
    return names.map({name: unicodedata.normalize("NFC", name) for name in names.unique()}).astype("str")
