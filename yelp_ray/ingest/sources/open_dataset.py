"""The Yelp Open Dataset: as it comes, in tar files inside zip files, or unpacked."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import pandas as pd

from yelp_ray.common.defaults import YELP_LABELS
from yelp_ray.common.errors import InputError
from yelp_ray.common.lookup import is_among
from yelp_ray.common.text import decode_text
from yelp_ray.ingest.options import ReadOptions
from yelp_ray.ingest.parsing.archives import ARCHIVE_SUFFIXES, read_members
from yelp_ray.ingest.parsing.columns import MAX_TABLE_BYTES, check_size, plain_name
from yelp_ray.ingest.parsing.json_lines import records
from yelp_ray.ingest.sources.by_id import attach_files
from yelp_ray.ingest.sources.source import Source
from yelp_ray.ingest.sources.truth import own_truth, with_businesses
from yelp_ray.ingest.sources.walk import is_hidden
from yelp_ray.store.location import Location

PHOTO_LISTS = ("photos.json", "photo.json", "photo_id_to_business_id.json")
BUSINESS_LISTS = ("yelp_academic_dataset_business.json", "business.json")

MAX_FOLDERS_SEARCHED = 4  # more are more likely businesses

_FLAG = {True: 1, False: 0}
# For each of YELP_LABELS: its attribute, the same in the releases before 2017, and what the values mean.
# Any other value is unknown.
_ATTRIBUTES: list[tuple[str, str, dict[Any, int]]] = [
    ("GoodForMeal.lunch", "Good For.lunch", _FLAG),
    ("GoodForMeal.dinner", "Good For.dinner", _FLAG),
    ("RestaurantsReservations", "Takes Reservations", _FLAG),
    ("OutdoorSeating", "Outdoor Seating", _FLAG),
    ("RestaurantsPriceRange2", "Price Range", {1: 0, 2: 0, 3: 1, 4: 1}),
    ("Alcohol", "Alcohol", {"none": 0, "beer_and_wine": 1, "full_bar": 1}),
    ("RestaurantsTableService", "Waiter Service", _FLAG),
    ("Ambience.classy", "Ambience.classy", _FLAG),
    ("GoodForKids", "Good for Kids", _FLAG),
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
        businesses = [one for one in _records(*found, "business_id") if options.all_businesses or _is_restaurant(one)]
        labels = {one["business_id"]: _labels_of(one.get("attributes")) for one in businesses}
        has_answers = any(answer is not None for answers in labels.values() for answer in answers)
        if not (has_answers or options.labels) and any(one.get("attributes") for one in businesses):
            raise InputError(f"{found[0]} has attributes, but none that gives one of the nine labels. Give --labels.")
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
    links, photo_files, ignored = attach_files(links, photos)
    return Source(root, truth, links, photo_files, ignored=ignored)


def _is_archive(name: str) -> bool:
    return name.lower().endswith(ARCHIVE_SUFFIXES)


def _files(folder: Location, depth: int = 2) -> list[Location]:
    """Unpacking leaves folders such as `Yelp Photos/yelp_photos`."""
    files, entries = (
        [],
        sorted((one for one in folder.entries() if not is_hidden(one.base_name)), key=lambda entry: entry.path),
    )
    are_few = sum(not entry.is_file for entry in entries) <= MAX_FOLDERS_SEARCHED
    for entry in entries:
        if entry.is_file:
            files.append(folder.at(entry.path))
        elif depth and (entry.base_name.lower().startswith("yelp") or (are_few and depth == 2)):
            with suppress(PermissionError):  # a folder of a business, whose reader will say so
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
    # In 2016 the photos lay beside their list.
    folder = listing.parent if listing.name.lower() == PHOTO_LISTS[2] else listing.parent / "photos"
    if not folder.exists() and not archives:
        raise InputError(f"{folder} is missing. Add it, or the archive that it came in.")
    return folder if folder.exists() else archives[0]


def _records(file: Location, content: bytes, *keys: str) -> Iterator[dict[str, Any]]:
    text = decode_text(file, content)
    if text.lstrip().startswith("["):  # the photo list of 2016 is one array
        with suppress(ValueError):
            text = "\n".join(map(json.dumps, json.loads(text)))
    for row, record in records(file, text):
        for key in keys:
            if not (isinstance(record.get(key), str) and record[key]):
                raise InputError(f"{file}, row {row}: {key} is missing, or is no text. Fill it in or remove the row.")
        yield record


def _is_restaurant(business: dict[str, Any]) -> bool:
    categories = business.get("categories") or []
    return "Restaurants" in map(str.strip, categories.split(",") if isinstance(categories, str) else categories)


def _labels_of(attributes: Any) -> list[int | None]:
    if isinstance(attributes, list):  # early 2017 has "Name: value" strings
        attributes = dict(str(text).partition(": ")[::2] for text in attributes)
    named = {_plain_name(name): value for name, value in attributes.items()} if isinstance(attributes, dict) else {}
    labels = []
    for *paths, meanings in _ATTRIBUTES:
        values = (_value_at(named, str(path)) for path in paths)
        labels.append(next((meanings[one] for one in values if isinstance(one, int | str) and one in meanings), None))
    return labels


def _value_at(attributes: dict[str, Any], path: str) -> Any:
    name, _, inner = path.partition(".")
    value = attributes.get(_plain_name(name))
    value = _literal(value) if isinstance(value, str) else value
    return (value.get(inner) if isinstance(value, dict) else None) if inner else value


_plain_name = cache(plain_name)


@cache
def _literal(text: str) -> Any:
    """Yelp writes its values as Python literals, and in older releases some as plain words."""
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError):
        return text
