"""The download of Kaggle's Yelp Restaurant Photo Classification, as it comes or unpacked."""

from concurrent.futures import ThreadPoolExecutor

import pandas as pd

from yelp_ray.common.defaults import YELP_LABELS
from yelp_ray.common.errors import InputError
from yelp_ray.common.lookup import is_among
from yelp_ray.ingest.options import ReadOptions
from yelp_ray.ingest.parsing.archives import ARCHIVE_SUFFIXES
from yelp_ray.ingest.parsing.columns import refuse_rows
from yelp_ray.ingest.parsing.labels import read_labels
from yelp_ray.ingest.parsing.tables import read_table
from yelp_ray.ingest.sources.by_id import attach_files
from yelp_ray.ingest.sources.source import Source
from yelp_ray.ingest.sources.truth import with_businesses
from yelp_ray.store.location import Location

LABELS = "train.csv"
TRAIN_LINKS = "train_photo_to_biz_ids.csv"
TRAIN_PHOTOS = "train_photos"
TEST_LINKS = "test_photo_to_biz.csv"
TEST_PHOTOS = "test_photos"
TEST_BUSINESSES = "sample_submission.csv"
TABLES = (LABELS, TRAIN_LINKS, TEST_LINKS, TEST_BUSINESSES)
SYNTHETIC_NOTE = "synthetic.txt"


class _Download:
    """The top level of the download, where each part may be plain or compressed."""

    def __init__(self, root: Location) -> None:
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


def is_in(root: Location) -> bool:
    return _Download(root).has_any(TRAIN_LINKS, TRAIN_PHOTOS, TEST_LINKS, TEST_PHOTOS)


def read_kaggle(root: Location, options: ReadOptions) -> Source:
    """Read the training side, the test side or both. A side that is there must be whole."""
    download = _Download(root)
    truth = pd.DataFrame(index=pd.Index([], dtype="str"), columns=list(YELP_LABELS), dtype="float32")
    sides = []

    if options.labels or download.has_any(LABELS, TRAIN_LINKS, TRAIN_PHOTOS):
        labels = options.labels or download.require(LABELS)
        truth = read_labels(
            labels, options.label_names, expect_yelp=True, renamed=options.columns, familiar=options.familiar_labels
        )
        file = download.require(TRAIN_LINKS)
        links = read_table(file, ["photo_id", "business_id"], renamed=options.columns)
        refuse_rows(
            file,
            links[~is_among(links["business_id"], truth.index)],
            f"business {{business_id}} is not in {LABELS}. Add its labels there, or move it to {TEST_LINKS}",
        )
        sides.append((links, download.require(TRAIN_PHOTOS)))

    unlabelled = pd.Series(dtype="str")
    if download.has_any(TEST_LINKS, TEST_PHOTOS, TEST_BUSINESSES):
        file = download.require(TEST_LINKS)
        links = read_table(file, ["photo_id", "business_id"], renamed=options.columns)
        listings = {file: links}
        if listing := download.find(TEST_BUSINESSES):
            listings[listing] = read_table(listing, ["business_id"], renamed=options.columns)
        for file, rows in listings.items():
            refuse_rows(
                file,
                rows[is_among(rows["business_id"], truth.index)],
                f"business {{business_id}} is also in {LABELS}. Keep it on one side",
            )
        unlabelled = pd.concat(rows["business_id"] for rows in listings.values())
        sides.append((links, download.require(TEST_PHOTOS)))

    with ThreadPoolExecutor() as threads:  # listing the files is most of a night without changes
        attached = list(threads.map(lambda side: attach_files(*side), sides))
    links, files = (pd.concat([side[number] for side in attached], ignore_index=True) for number in (0, 1))
    ignored = {path: rule for side in attached for path, rule in side[2].items()}
    truth, is_synthetic = with_businesses(truth, unlabelled), download.has_any(SYNTHETIC_NOTE)
    return Source(root, truth, links, files, is_synthetic=is_synthetic, ignored=ignored)
