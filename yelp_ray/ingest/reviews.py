"""Laying the answers of review sheets on top of a source's labels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from yelp_ray.common.errors import InputError
from yelp_ray.common.progress import log
from yelp_ray.ingest.options import IngestOptions, label_files
from yelp_ray.ingest.parsing.answers import has_columns, read_answers
from yelp_ray.ingest.parsing.columns import refuse_rows
from yelp_ray.ingest.parsing.label_sets import label_key
from yelp_ray.store import schemas
from yelp_ray.store.location import Location
from yelp_ray.store.reviews import KEYS, read_reviews
from yelp_ray.store.store import Store

Sheets = dict[Location, pd.DataFrame]


def split_off_sheets(options: IngestOptions) -> tuple[IngestOptions, Sheets]:
    """`labels` then names at most one file, the table of labels. A review sheet does not take that one's place."""
    read = {file: read_answers(file, "answer") for file in map(Location.parse, label_files(options))}
    tables = [file for file, answers in read.items() if answers is None]
    for file in tables:
        if has_columns(file, "business_id", "task", "label"):
            raise InputError(f"{file} is a review sheet without its column `answer`. Give that column its name back.")
    if len(tables) > 1:
        raise InputError(f"{tables[0]} and {tables[1].name} are both tables of labels. Merge them, or give one.")
    sheets = {file: answers for file, answers in read.items() if answers is not None}
    for file in (file for file, answers in sheets.items() if answers.empty):
        log.warning("ingest: %s changes nothing, as its column `answer` is empty", file)
    return options | {"labels": str(tables[0]) if tables else None}, sheets


@dataclass
class Reviewed:
    truth: pd.DataFrame
    new: pd.DataFrame
    """The rows for the store to keep."""


def with_reviews(truth: pd.DataFrame, store: Store | None, sheets: Sheets) -> Reviewed:
    """A reviewed answer holds until the source changes its own."""
    kept = read_reviews(store.root) if store else schemas.REVIEWS.empty_table().to_pandas()
    if kept.empty and not sheets:
        return Reviewed(truth, kept)
    labels = {label_key(label): label for label in (*_other_labels(store, truth), *truth.columns)}
    given = pd.concat([kept[:0], *(_checked(*sheet, truth, labels, kept) for sheet in sheets.items())])
    rows = pd.concat([kept, given.drop_duplicates(KEYS, keep="last")]).drop_duplicates(ignore_index=True)
    new = rows[len(kept) :]
    if sheets:
        log.info("ingest: %d new answers from %s go on top of the labels", len(new), ", ".join(x.name for x in sheets))

    rows = rows.assign(label=rows["label"].map(label_key).map(labels)).drop_duplicates(KEYS, keep="last")
    rows = rows.dropna(subset=["label", "answer"])
    now = _answers_in(truth, rows)
    rows = rows[(np.isnan(now) | (now == rows["replaces"])) & rows["business_id"].isin(truth.index)]
    truth = truth.reindex(columns=truth.columns.union(rows["label"].unique(), sort=False))
    values = truth.to_numpy(np.float32, copy=True)
    values[truth.index.get_indexer(rows["business_id"]), truth.columns.get_indexer(rows["label"])] = rows["answer"]
    return Reviewed(pd.DataFrame(values, truth.index, truth.columns), new)


def _other_labels(store: Store | None, truth: pd.DataFrame) -> list[str]:
    """Those that may be reviewed even if the source lacks them."""
    if not store:
        return []
    of_models = [label for model in store.models() for label in model.reviewable_labels(truth.columns.to_list())]
    return [*of_models, *store.card().descriptions]


def _checked(
    file: Location, answers: pd.DataFrame, truth: pd.DataFrame, labels: dict[str, str], kept: pd.DataFrame
) -> pd.DataFrame:
    """A row that the store has already may name a business that has gone since."""
    answers = answers.assign(ours=answers["label"].map(label_key).map(labels).astype("str"))
    unseen = answers[~pd.MultiIndex.from_frame(answers[KEYS]).isin(pd.MultiIndex.from_frame(kept[KEYS]))]
    refuse_rows(
        file,
        unseen[~unseen["business_id"].isin(truth.index)],
        "the source has no business {business_id}. Remove the row, and check that no spreadsheet has changed the id",
    )
    refuse_rows(file, unseen[unseen["ours"].isna()], "there is no label {label!r}. Check its spelling")
    answers = answers.assign(label=answers["ours"]).dropna(subset="label").drop(columns="ours")
    return answers.assign(replaces=_answers_in(truth, answers))


def _answers_in(truth: pd.DataFrame, cells: pd.DataFrame) -> np.ndarray:
    padded = np.pad(truth.to_numpy(float), (0, 1), constant_values=np.nan)  # so that position -1 is unknown
    return padded[truth.index.get_indexer(cells["business_id"]), truth.columns.get_indexer(cells["label"])]
