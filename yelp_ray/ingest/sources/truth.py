"""Matching a table of labels with the businesses that a source has photos of."""

import unicodedata

import pandas as pd

from yelp_ray.common.errors import InputError
from yelp_ray.common.progress import log
from yelp_ray.ingest.options import ReadOptions
from yelp_ray.ingest.parsing.labels import read_labels
from yelp_ray.store.location import Location


def own_truth(file: Location | None, businesses: pd.Series, options: ReadOptions) -> pd.DataFrame:
    """The labels of a source whose table of labels is optional, and need not have every business."""
    if file is None:
        return with_businesses(pd.DataFrame(index=pd.Index([], dtype="str"), dtype="float32"), businesses)
    truth = read_labels(file, options.label_names, renamed=options.columns, familiar=options.familiar_labels)
    log.info("ingest: the labels are %s", ", ".join(truth.columns))

    def loosely(name: str) -> str:
        return name.casefold().removesuffix(".0").lstrip("0")

    ids = pd.Index(businesses.unique())
    composed = {unicodedata.normalize("NFC", name): name for name in ids.difference(truth.index)}
    truth = truth.rename(
        index={name: composed.get(unicodedata.normalize("NFC", name), name) for name in truth.index.difference(ids)}
    )
    unlabelled = {loosely(name): name for name in ids.difference(truth.index)}
    for name in truth.index.difference(ids):
        if twin := unlabelled.get(loosely(name)):
            raise InputError(
                f"{file} has business {name}, which has no photos, but not {twin}, which has. "
                "If they are one, write the id as the photos have it: spreadsheets turn ids into numbers."
            )
    return with_businesses(truth, businesses)


def with_businesses(truth: pd.DataFrame, ids: pd.Series) -> pd.DataFrame:
    """`truth`, sorted, with a row of unknowns for each of these businesses that it lacks."""
    return truth.reindex(truth.index.append(pd.Index(ids.unique(), dtype="str")).unique().sort_values())
