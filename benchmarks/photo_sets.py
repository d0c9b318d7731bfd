"""Sets of any size in Kaggle's layout, made from a few real photos."""

from itertools import cycle
from pathlib import Path

import pandas as pd


def made_distinct(jpeg: bytes, number: int) -> bytes:
    """The same pixels under a new content hash: a JPEG comment holds the number."""
    return jpeg[:2] + b"\xff\xfe\x00\x0a" + number.to_bytes(8) + jpeg[2:]


def write_unlabelled_set(real: Path, folder: Path, photos: int, photos_per_business: int = 50) -> None:
    originals = [file.read_bytes() for file in sorted(real.glob("*_photos/[!.]*.jpg"))[:photos]]
    (folder / "test_photos").mkdir(parents=True, exist_ok=True)
    for number, jpeg in zip(range(photos), cycle(originals)):
        (folder / "test_photos" / f"{number}.jpg").write_bytes(made_distinct(jpeg, number))
    businesses = [f"b{number // photos_per_business}" for number in range(photos)]
    links = pd.DataFrame({"photo_id": range(photos), "business_id": businesses})
    links.to_csv(folder / "test_photo_to_biz.csv", index=False)
