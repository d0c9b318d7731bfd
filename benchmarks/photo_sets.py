"""Data sets of any size in Kaggle's layout, made from a few real photos."""

import shutil
from collections.abc import Iterable
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from yelp_ray.common.defaults import YELP_LABELS
from yelp_ray.ingest.parsing.labels import read_labels
from yelp_ray.ingest.sources import kaggle
from yelp_ray.store.location import Location

TEST_PHOTOS, TEST_LINKS = 237_152, 1_190_225
FIRST_TEST_PHOTO_ID = 1_000_000
LOOKALIKES = 150


def made_distinct(jpeg: bytes, number: int) -> bytes:
    """The same pixels under a new content hash: a JPEG comment holds the number."""
    return jpeg[:2] + b"\xff\xfe\x00\x0a" + number.to_bytes(8) + jpeg[2:]


def real_photos(sample: Path) -> list[bytes]:
    return [file.read_bytes() for file in sorted(sample.glob("*_photos/[!.]*.jpg"))]


def with_thumbnails(sample: Path, folder: Path) -> Path:
    """A copy of the sample whose photos fit in a disk block each, or two."""
    shutil.copytree(sample, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
    for file in folder.glob("*_photos/[!.]*.jpg"):
        photo = Image.open(file).convert("RGB")
        photo.thumbnail((128, 128))
        photo.save(file, quality=55, optimize=True)
    return folder


def write_photos(folder: Path, ids: Iterable[int], originals: Iterable[bytes], twins: bool = False) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, jpeg in zip(ids, originals, strict=False):
        (folder / f"{number}.jpg").write_bytes(made_distinct(jpeg, number))
        if twins:
            (folder / f"._{number}.jpg").touch()


def write_unlabelled_set(sample: Path, folder: Path, photos: int, twins: bool = False) -> None:
    write_photos(folder / kaggle.TEST_PHOTOS, range(photos), cycle(real_photos(sample)), twins)
    links = pd.DataFrame({"photo_id": range(photos), "business_id": [f"u{n // 50}" for n in range(photos)]})
    links.to_csv(folder / kaggle.TEST_LINKS, index=False)


def write_real_shape(sample: Path, tables: Path, folder: Path, every: int) -> None:
    """The real training tables, and a test side with the real one's counts. `every=10` gives a tenth of each."""
    rng = np.random.default_rng(0)
    links = pd.read_csv(tables / kaggle.TRAIN_LINKS, dtype={"business_id": str})
    sizes = links["business_id"].value_counts().iloc[every // 2 :: every]
    links = links[links["business_id"].isin(sizes.index)]
    folder.mkdir(parents=True)
    shutil.copyfile(tables / kaggle.LABELS, folder / kaggle.LABELS)
    links.to_csv(folder / kaggle.TRAIN_LINKS, index=False)
    lookalikes = _lookalikes(sample, tables)

    def draw(businesses: Iterable[str]) -> Iterable[bytes]:
        return (lookalikes[business][rng.integers(LOOKALIKES)] for business in businesses)

    write_photos(folder / kaggle.TRAIN_PHOTOS, links["photo_id"], draw(links["business_id"]), twins=True)
    # Neighbouring test photos look like one training business, and each test business takes a run of them.
    ids = FIRST_TEST_PHOTO_ID + np.arange(TEST_PHOTOS // every)
    write_photos(folder / kaggle.TEST_PHOTOS, ids.tolist(), draw(cycle(sorted(links["business_id"]))), twins=True)
    businesses = pd.read_csv(tables / kaggle.TEST_BUSINESSES, dtype=str)["business_id"][::every]
    long_tailed_links(ids, businesses.to_numpy(), sizes.to_numpy(), TEST_LINKS // every).to_csv(
        folder / kaggle.TEST_LINKS, index=False
    )


def long_tailed_links(photos: np.ndarray, businesses: np.ndarray, sizes: np.ndarray, count: int) -> pd.DataFrame:
    """`count` shuffled links that cycle through the photos. Business sizes follow the distribution of `sizes`."""
    rng = np.random.default_rng(0)
    ends = rng.permutation(np.resize(sizes, len(businesses))).cumsum()
    owners = np.searchsorted(ends * count / ends[-1], np.arange(count), side="right")
    links = pd.DataFrame({"photo_id": np.resize(photos, count), "business_id": businesses[owners]})
    return links.sample(frac=1, random_state=0)


def _lookalikes(sample: Path, tables: Path) -> dict[str, list[bytes]]:
    """For each training business, the sample's photos whose own labels are nearest to its labels."""
    truth = read_labels(Location.parse(tables / kaggle.LABELS), YELP_LABELS)
    photos = pd.read_csv(sample / kaggle.TRAIN_LINKS, dtype=str)
    jpegs = [(sample / kaggle.TRAIN_PHOTOS / f"{name}.jpg").read_bytes() for name in photos["photo_id"]]
    distances = np.abs(truth.to_numpy()[:, None] - truth.loc[photos["business_id"]].to_numpy()).sum(axis=2)
    nearest = distances.argsort(axis=1, kind="stable")[:, :LOOKALIKES]
    return {business: [jpegs[n] for n in row] for business, row in zip(truth.index, nearest, strict=True)}
