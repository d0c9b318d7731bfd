"""A folder with one subfolder of photos for each business."""

import pandas as pd

from yelp_ray.common.errors import InputError
from yelp_ray.ingest.options import ReadOptions
from yelp_ray.ingest.parsing.archives import ARCHIVE_SUFFIXES
from yelp_ray.ingest.parsing.tables import table_stem
from yelp_ray.ingest.sources import kaggle, open_dataset
from yelp_ray.ingest.sources.source import Source
from yelp_ray.ingest.sources.truth import own_truth
from yelp_ray.ingest.sources.walk import NO_PHOTO, Listing, list_folder
from yelp_ray.store.card import STORE_CARD
from yelp_ray.store.location import Location

WRAPPERS = ("photos", "images", "pictures", "businesses")
# A folder with this share of all photos, in subfolders of its own, is more likely a wrapper than a business.
WRAPPER_SHARE = 0.9
MAX_STRAYS = 3
OUTSIDE, TABLE, STORE = "in no business's folder", "a table", "a store"


def read_folders(root: Location, labels: Location | None, options: ReadOptions) -> Source:
    listing = list_folder(root)
    files = listing.files(root)
    _refuse_nested_source(root, listing)
    inside = files[files["path"].str.contains("/")]
    if inside.empty:
        raise InputError(_why_nothing(root, listing))

    ignored = {
        path: TABLE if rule == NO_PHOTO and table_stem(path) and "/" not in path else rule
        for path, rule in listing.ignored.items()
    }
    if wrapper := _wrapper_of(root, inside["path"]):
        beside = [path for path in ignored if path.count("/") == 1 and table_stem(path) == f"{wrapper.lower()}/labels"]
        source = read_folders(root / wrapper, labels or (root / beside[0] if beside else None), options)
        others = dict.fromkeys(files["path"], OUTSIDE) | ignored
        source.ignored |= {
            f"{root}/{path}": rule for path, rule in others.items() if not path.startswith(f"{wrapper}/")
        }
        return source

    # The store often lies beside the businesses. Unlike a business with a file of that name, it has no photo files.
    owners = _top_folder(inside["path"])
    stores = {path.partition("/")[0] for path in ignored if path.endswith(f"/{STORE_CARD}")} - set(owners)
    ignored = {path: rule for path, rule in ignored.items() if path.partition("/")[0] not in stores}
    ignored |= dict.fromkeys(stores, STORE) | dict.fromkeys(files["path"].drop(inside.index), OUTSIDE)
    links = inside[["photo_id", "file"]].assign(business_id=_as_typed(owners))
    truth = own_truth(labels, _as_typed(pd.Series(sorted(listing.folders - stores), dtype="str")), options)
    files = inside.drop(columns="path").assign(archive="")
    return Source(root, truth, links, files, ignored={f"{root}/{path}": rule for path, rule in ignored.items()})


def _wrapper_of(root: Location, paths: pd.Series) -> str | None:
    """The folder that holds the businesses, if they are one level down."""
    owners = _top_folder(paths)
    largest = str(max(owners.mode(), key=lambda name: name.lower() in WRAPPERS))
    below, strays = paths[owners == largest].str.removeprefix(f"{largest}/"), (owners != largest).sum()
    is_nested, is_named = below.str.contains("/").mean() > 0.5, largest.lower() in WRAPPERS
    if is_named and is_nested and strays <= max(MAX_STRAYS, (1 - WRAPPER_SHARE) * len(paths)):
        return largest
    if is_named and not is_nested and len(below) > strays:
        raise InputError(
            f"The photos lie directly in {root / largest}, and no table says whose they are. Add a photos.csv with "
            "photo_id, business_id and path, or give each business a subfolder. If that is a business, rename it."
        )
    has_subfolders = is_named or not strays or _top_folder(below).nunique() > 2
    if is_nested and has_subfolders and len(below) >= (0.5 if is_named else WRAPPER_SHARE) * len(paths):
        raise InputError(
            f"{'Most' if strays else 'All'} photos are in subfolders of {root / largest}. If those are the businesses, "
            "give it as DATA. If it is one business, move its photos up into it."
        )
    return None


def _refuse_nested_source(root: Location, listing: Listing) -> None:
    """Or else the folders of a download that was unpacked too deep would be taken for businesses."""
    signs = {*open_dataset.PHOTO_LISTS, kaggle.TRAIN_LINKS, kaggle.TEST_LINKS}
    signs |= {f"{name}{suffix}" for name in (kaggle.TRAIN_PHOTOS, kaggle.TEST_PHOTOS) for suffix in ARCHIVE_SUFFIXES}
    found = [path for path in listing.ignored if path.rpartition("/")[2].lower() in signs]
    # Many files of one such name are the businesses' own.
    if 0 < len(found) <= len({path.rpartition("/")[2] for path in found}) and len(listing.folders) <= MAX_STRAYS:
        folder = (root / found[0]).parent
        while folder.name.lower().startswith("yelp") and "photo" in folder.name.lower() and folder.parent != root:
            folder = folder.parent
        raise InputError(f"{root} has a Yelp download further down, at {found[0]}. Give {folder} as DATA.")


def _why_nothing(root: Location, listing: Listing) -> str:
    if archives := [path for path in listing.ignored if path.lower().endswith(ARCHIVE_SUFFIXES)]:
        return still_packed(root / archives[0])
    return (
        f"{root} holds nothing that can be ingested. Give a folder with Kaggle's download, the Yelp Open Dataset, "
        "a table of photos, or one subfolder of photos for each business."
    )


def still_packed(archive: Location) -> str:
    return (
        f"{archive} is an archive. Unpack it, and give the folder as DATA. "
        "The archives inside Kaggle's download or the Open Dataset can stay packed."
    )


def _top_folder(paths: pd.Series) -> pd.Series:
    return paths.str.replace(r"(?s)/.*", "", regex=True)


def _as_typed(names: pd.Series) -> pd.Series:
    """macOS keeps the accent of `café` apart from its letter."""
    return names.str.normalize("NFC").str.strip()
