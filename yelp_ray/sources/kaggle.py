"""The download of Kaggle's Yelp Restaurant Photo Classification, as it comes or unpacked."""

from concurrent.futures import ThreadPoolExecutor

import pandas as pd
from pyarrow import fs

from yelp_ray.errors import InputError
from yelp_ray.lookup import is_among
from yelp_ray.sources.archives import ARCHIVE_SUFFIXES
from yelp_ray.sources.label_sets import read_label_sets
from yelp_ray.sources.source import MISSING, YELP_LABELS, Source, photo_id_of, stamp_of
from yelp_ray.sources.tables import read_table, refuse_first
from yelp_ray.store.location import Location

LABELS = "train.csv"
TRAIN_LINKS = "train_photo_to_biz_ids.csv"
TRAIN_PHOTOS = "train_photos"
TEST_LINKS = "test_photo_to_biz.csv"
TEST_PHOTOS = "test_photos"
TEST_BUSINESSES = "sample_submission.csv"
TABLES = (LABELS, TRAIN_LINKS, TEST_LINKS, TEST_BUSINESSES)


class _Download:
    """The top level of the download, where each part may be plain or compressed."""

    def __init__(self, root: Location) -> None:
        if root.info().type != fs.FileType.Directory:
            raise InputError(f"{root} is not a folder. Give the folder that holds {LABELS} and the photos.")
        self.root = root
        self._entries = {entry.base_name.lower(): entry for entry in root.entries()}

    def find(self, name: str) -> Location | None:
        packed = [stem + s for stem in (name, name.removesuffix(".csv")) for s in ARCHIVE_SUFFIXES]
        forms = [name, *packed, *[f"{name}.gz"] * name.endswith(".csv")]
        return next((self.root.at(self._entries[form].path) for form in forms if form in self._entries), None)

    def require(self, name: str) -> Location:
        found = self.find(name)
        if found is None:
            raise InputError(f"{self.root / name} is missing. Add it, plain or as .tgz or .zip.")
        return found

    def has_any(self, *names: str) -> bool:
        return any(map(self.find, names))


def read_kaggle(root: Location) -> Source:
    """Read the training side, the test side or both. A side that is there must be whole."""
    download = _Download(root)
    has_test = download.has_any(TEST_LINKS, TEST_PHOTOS, TEST_BUSINESSES)
    truth = pd.DataFrame(index=pd.Index([], dtype="str"), columns=list(YELP_LABELS), dtype="float32")
    sides = []

    if download.has_any(LABELS, TRAIN_LINKS, TRAIN_PHOTOS) or not has_test:
        truth = read_label_sets(download.require(LABELS), YELP_LABELS)
        file = download.require(TRAIN_LINKS)
        links = read_table(file, ["photo_id", "business_id"])
        refuse_first(
            file,
            links[~is_among(links["business_id"], truth.index)],
            f"business {{business_id}} is not in {LABELS}. Add its labels there, or move it to {TEST_LINKS}",
        )
        sides.append((links, download.require(TRAIN_PHOTOS)))

    if has_test:
        file = download.require(TEST_LINKS)
        links = read_table(file, ["photo_id", "business_id"])
        listings = {file: links}
        if listing := download.find(TEST_BUSINESSES):
            listings[listing] = read_table(listing, ["business_id"])
        for file, rows in listings.items():
            refuse_first(
                file,
                rows[is_among(rows["business_id"], truth.index)],
                f"business {{business_id}} is also in {LABELS}. Keep it on one side",
            )
        unlabelled = pd.concat(rows["business_id"] for rows in listings.values()).unique()
        truth = truth.reindex(truth.index.append(pd.Index(unlabelled)))
        sides.append((links, download.require(TEST_PHOTOS)))

    with ThreadPoolExecutor() as threads:  # listing the files is most of a night without changes
        attached = list(threads.map(lambda side: _attach_files(*side), sides))
    links, files = (pd.concat(tables, ignore_index=True) for tables in zip(*attached, strict=True))
    return Source(root, truth.sort_index(), links, files)


def _attach_files(links: pd.DataFrame, photos: Location) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Match the linked ids with files. An id is only ever looked up, never opened as a path."""
    files = pd.DataFrame({"photo_id": links["photo_id"].unique()})
    expected = f"{photos.path}/" + files["photo_id"]
    if (info := photos.info()).is_file:
        files = files.assign(file=expected, stamp=stamp_of(info), archive=photos.path)
    else:
        files = files.merge(_list_folder(photos, files["photo_id"]), on="photo_id", how="left")
        files = files.assign(file=files["file"].fillna(expected), stamp=files["stamp"].fillna(MISSING), archive="")
    return links.drop_duplicates().merge(files[["photo_id", "file"]], on="photo_id"), files


def _list_folder(folder: Location, wanted: pd.Series) -> pd.DataFrame:
    found = pd.DataFrame(
        [
            (photo_id, entry.path, stamp_of(entry))
            for entry in folder.entries(recursive=True)
            if (photo_id := photo_id_of(entry.path)) and entry.is_file
        ],
        columns=["photo_id", "file", "stamp"],
        dtype="str",
    )
    found = found[is_among(found["photo_id"], wanted)]
    clashes = found[found["photo_id"].duplicated(keep=False)].sort_values(["photo_id", "file"])
    if len(clashes):
        first, second = map(folder.at, clashes["file"].head(2))
        raise InputError(f"{first} and {second} have the same photo id. Remove or rename one.")
    return found
