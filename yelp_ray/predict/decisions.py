"""Predictions in long form, for a warehouse: a row for each business and label."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from yelp_ray.business.head import answer_words
from yelp_ray.store import schemas


def has_each(lists: pa.ChunkedArray, labels: list[str]) -> np.ndarray:
    """A row for each list of names, and a boolean column for each label."""
    mask, lists = np.zeros((len(lists), len(labels)), bool), lists.combine_chunks()
    mask[pc.list_parent_indices(lists), pc.index_in(pc.list_flatten(lists), pa.array(labels, pa.string()))] = True
    return mask


def labels_of(predictions: pa.Table) -> list[str]:
    """Those of the model that made them, which may have been deleted since. Format 1 does not say."""
    [row] = predictions.select(["label_names", "probabilities"]).slice(0, 1).to_pylist()
    return [label for label, x in zip(row["label_names"] or (), row["probabilities"], strict=False) if x is not None]


def probabilities_of(predictions: pa.Table, labels: list[str]) -> pd.DataFrame:
    positions = predictions["label_names"][0].as_py() or labels  # format 1 has the model's order
    values = pc.list_flatten(predictions["probabilities"]).to_numpy().reshape(len(predictions), -1)
    return pd.DataFrame(values, columns=positions)[labels]


def long_form(predictions: pa.Table, labels: list[str], truth: pd.DataFrame) -> pa.Table:
    """`labels` are those of the model that made the predictions, and `truth` has the user's own answers."""
    answers = np.where(has_each(predictions["unsure"], labels), np.nan, has_each(predictions["labels"], labels))
    known = truth.reindex(index=predictions["business_id"].to_pandas(), columns=labels).to_numpy(float)
    businesses = predictions.select(["business_id", "photos", "model"]).take(np.arange(answers.size) // len(labels))
    columns = {
        "label": pa.array(labels).take(np.arange(answers.size) % len(labels)),
        "probability": probabilities_of(predictions, labels).to_numpy().ravel(),
        "decision": answer_words(answers.ravel()),
        "known": answer_words(known.ravel(), unknown=None),
    }
    return pa.table(columns | {name: businesses[name] for name in businesses.column_names}, schema=schemas.DECISIONS)
