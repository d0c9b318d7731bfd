"""A small synthetic set in Kaggle's layout. Each label shows as a coloured shape in some of the photos."""

import io

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from yelp_ray.common.defaults import YELP_LABELS
from yelp_ray.ingest.sources import kaggle
from yelp_ray.predict.outputs import write_label_sets
from yelp_ray.store.location import Location

# How often each label holds among casual and among formal restaurants, roughly as on Yelp.
_LABEL_RATES = np.array(
    [[0.55, 0.15, 0.1, 0.45, 0.05, 0.25, 0.35, 0.05, 0.9], [0.1, 0.85, 0.9, 0.55, 0.5, 0.95, 0.95, 0.55, 0.3]]
)
_COLOURS = ("red", "blue", "yellow", "limegreen", "magenta", "cyan", "darkorange", "white", "black")
_CORNERS = (3, 4, 32, 3, 4, 32, 4, 32, 3)
_CUE_CHANCE = 0.7
_SIZE = (240, 180)


def generate(folder: Location, train_businesses: int = 160, test_businesses: int = 30, seed: int = 0) -> None:
    rng = np.random.default_rng(seed)
    first_photo_id = 0
    for count, id_format, labels_file, links_file, photos in (
        (train_businesses, "{}", kaggle.LABELS, kaggle.TRAIN_LINKS, kaggle.TRAIN_PHOTOS),
        (test_businesses, "{:05x}", kaggle.TEST_BUSINESSES, kaggle.TEST_LINKS, kaggle.TEST_PHOTOS),
    ):
        ids = pd.Index([id_format.format(1000 + 37 * n) for n in range(count)])
        truth = rng.random((count, len(_COLOURS))) < _LABEL_RATES[rng.integers(2, size=count)]
        photo_counts = np.ceil(rng.lognormal(mean=1.1, sigma=0.9, size=count)).astype(int)
        owners = rng.permutation(np.repeat(np.arange(count), photo_counts))
        links = pd.DataFrame({"photo_id": first_photo_id + np.arange(len(owners)), "business_id": ids[owners]})
        for photo_id, owner in zip(links["photo_id"], owners, strict=True):
            _write_if_new(folder / photos / f"{photo_id}.jpg", draw_photo(truth[owner], rng))
        first_photo_id += len(owners)
        (folder / links_file).write_bytes(links.to_csv(index=False).encode())
        write_label_sets(folder / labels_file, pd.DataFrame(truth, ids, YELP_LABELS))
    (folder / kaggle.SYNTHETIC_NOTE).write_bytes(b"These photos and labels are generated. Reports on them say so.\n")


def draw_photo(labels: np.ndarray, rng: np.random.Generator) -> bytes:
    backdrop = rng.integers(90, 150, (3, 4, 3), dtype=np.uint8)
    image = Image.fromarray(backdrop).resize(_SIZE, Image.Resampling.BICUBIC)
    canvas = ImageDraw.Draw(image)
    cells = rng.permutation(12)
    for label in np.flatnonzero(labels & (rng.random(len(labels)) < _CUE_CHANCE)):
        row, column = divmod(int(cells[label]), 4)
        circle = (30 + 60 * column, 30 + 60 * row, int(rng.integers(22, 31)))
        canvas.regular_polygon(circle, _CORNERS[label], rotation=int(rng.integers(30)), fill=_COLOURS[label])
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=85)
    return jpeg.getvalue()


def _write_if_new(file: Location, content: bytes) -> None:
    """Leave an unchanged photo's time alone, so that a second demo finds its work done."""
    if not file.exists() or file.read_bytes() != content:
        file.write_bytes(content)
