"""The Yelp Open Dataset: as it comes, in tar files inside zip files, or unpacked."""

import ast
import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import pandas as pd

from yelp_ray.common.defaults import YELP_LABELS
from yelp_ray.common.errors import InputError
from yelp_ray.common.lookup import is_among
from yelp_ray.ingest.options import ReadOptions
from yelp_ray.ingest.parsing.archives import ARCHIVE_SUFFIXES, read_members
from yelp_ray.ingest.parsing.tables import MAX_TABLE_BYTES, check_size
from yelp_ray.ingest.sources.photo_files import attach_files
from yelp_ray.ingest.sources.source import Source
from yelp_ray.ingest.sources.truth import own_truth, with_businesses
from yelp_ray.store.location import Location

PHOTO_LISTS = ("photos.json", "photo.json")
BUSINESS_LISTS = ("yelp_academic_dataset_business.json", "business.json")

MAX_FOLDERS_SEARCHED = 4  # more are more likely businesses

_FLAG = {True: 1, False: 0}
# For each of YELP_LABELS: where its attribute is, and what the values mean. Any other value is unknown.
_ATTRIBUTES: list[tuple[str, dict[Any, int]]] = [
    ("GoodForMeal.lunch", _FLAG),
    ("GoodForMeal.dinner", _FLAG),
    ("RestaurantsReservations", _FLAG),
    ("OutdoorSeating", _FLAG),
    ("RestaurantsPriceRange2", {1: 0, 2: 0, 3: 1, 4: 1}),
    ("Alcohol", {"none": 0, "beer_and_wine": 1, "full_bar": 1}),
    ("RestaurantsTableService", _FLAG),
    ("Ambience.classy", _FLAG),
    ("GoodForKids", _FLAG),
]


def is_in(root: Location) -> bool:
    names = [file.name.lower() for file in _files(root)]
    return any(
        name in PHOTO_LISTS or (re.match(r"yelp.?(photos|json|dataset)", name) and _is_archive(name)) for name in names
    )


def read_open_dataset(root: Location, options: ReadOptions) -> Source:
    files = _files(root)
    # Each list is near the start of its own archive, and the other archive is gigabytes long.
    photos_first = sorted(files, key=lambda file: "photo" not in file.name.lower())
    if not (found := _find(photos_first, PHOTO_LISTS)):
        raise InputError(f"{root} holds no {PHOTO_LISTS[0]}. Add the Open Dataset's photos.")
    rows = [(record["photo_id"], record["business_id"]) for record in _records(*found, "photo_id", "business_id")]
    links, photos = pd.DataFrame(rows, columns=["photo_id", "business_id"], dtype="str"), _photos_of(found[0], files)

    labels = {}
    if found := _find(photos_first[::-1], BUSINESS_LISTS):
        records = _records(*found, "business_id")
        labels = {r["business_id"]: _labels_of(r) for r in records if options.all_businesses or _is_restaurant(r)}
    elif not options.all_businesses:
        raise InputError(
            f"{root} holds no {BUSINESS_LISTS[0]}, which says what is a restaurant. Add it, or give --all-businesses."
        )
    truth = pd.DataFrame(list(labels.values()), pd.Index(list(labels), dtype="str"), YELP_LABELS, dtype="float32")
    if not options.all_businesses:
        links = links[is_among(links["business_id"], truth.index)]
    truth = with_businesses(truth, links["business_id"])
    if options.labels:
        truth = own_truth(options.labels, truth.index.to_series(), options)
    return Source(root, truth, *attach_files(links, photos))


def _is_archive(name: str) -> bool:
    return name.lower().endswith(ARCHIVE_SUFFIXES)


def _files(folder: Location, depth: int = 2) -> list[Location]:
    """Unpacking leaves folders such as `Yelp Photos/yelp_photos`."""
    files, entries = [], sorted(folder.entries(), key=lambda entry: entry.path)
    are_few = sum(not entry.is_file for entry in entries) <= MAX_FOLDERS_SEARCHED
    for entry in entries:
        if entry.is_file and not entry.base_name.startswith("."):
            files.append(folder.at(entry.path))
        elif depth and not entry.is_file and (entry.base_name.lower().startswith("yelp") or (are_few and depth == 2)):
            files += _files(folder.at(entry.path), depth - 1)
    return files


def _find(files: list[Location], names: tuple[str, ...]) -> tuple[Location, bytes] | None:
    """The list or the archive that holds it, and its content."""
    for file in files:
        if file.name.lower() in names:
            check_size(file, file.info().size)
            return file, file.read_bytes()
    for file in files:
        if _is_archive(file.name):
            for _, content in read_members(file, lambda name: name.rpartition("/")[2] in names, MAX_TABLE_BYTES + 1):
                check_size(file, len(content))
                return file, content
    return None


def _photos_of(listing: Location, files: list[Location]) -> Location:
    if _is_archive(listing.name):
        return listing
    archives = [file for file in files if _is_archive(file.name) and "photo" in file.name.lower()]
    folder = listing.parent / "photos"
    if not folder.exists() and not archives:
        raise InputError(f"{folder} is missing. Add it, or the archive that it came in.")
    return folder if folder.exists() else archives[0]


def _records(file: Location, content: bytes, *keys: str) -> Iterator[dict[str, Any]]:
    for row, line in enumerate(content.splitlines(), start=1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except ValueError as error:
            raise InputError(f"{file}, row {row}: no JSON ({error}). Each line must be one object.") from None
        for key in keys:
            if not (isinstance(record, dict) and isinstance(record.get(key), str) and record[key]):
                raise InputError(f"{file}, row {row}: {key} is missing, or is no text. Fill it in or remove the row.")
        yield record


def _is_restaurant(business: dict[str, Any]) -> bool:
    categories = business.get("categories") or []
    return "Restaurants" in map(str.strip, categories.split(",") if isinstance(categories, str) else categories)


def _labels_of(business: dict[str, Any]) -> list[int | None]:
    labels = []
    for path, meanings in _ATTRIBUTES:
        value = business.get("attributes")
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
            value = _literal(value) if isinstance(value, str) else value
        labels.append(meanings.get(value) if isinstance(value, int | str) else None)
    return labels


@cache
def _literal(text: str) -> Any:
    """Yelp writes its values as Python literals, and in older releases some as plain words."""
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError):
        return text
