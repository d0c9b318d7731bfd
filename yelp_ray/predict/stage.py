"""Predict: reduce scores to businesses, decide, and publish every business's row in one commit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from yelp_ray.business.head import reduction_of
from yelp_ray.business.pooling import Pooled
from yelp_ray.common.errors import ConflictError, InputError
from yelp_ray.predict.groupby import pool
from yelp_ray.predict.outputs import WORKBOOK_SUFFIX, write_label_sets, write_workbook
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.location import Location
from yelp_ray.store.models import Model
from yelp_ray.store.photos import absent_from, locate
from yelp_ray.store.store import Store, model_id_in
from yelp_ray.store.table import Table


@dataclass
class Predicted:
    table: Table
    rows: pa.Table


def predict(store: Store, catalog: Catalog, model: Model, scores: Table) -> Predicted:
    table = store.predictions_of(model)
    if table.marker("ingests") > catalog.businesses.writes:
        raise ConflictError("Another run has published predictions from newer data, so this one stopped.")
    if is_current(table, catalog, model):
        return Predicted(table, table.read())

    if len(missing := absent_from(scores, catalog.photos)):
        raise InputError(
            f"Model {model.id} has not scored {len(missing):,} photos. Run `yelp-ray score --model {model.id}` first, "
            "and give both commands the same --photo-budget, if any."
        )
    photos, probabilities, decisions = decide(catalog, model, scores)
    names = np.array(model.labels)
    columns = {
        "business_id": catalog.truth.index.to_list(),
        "labels": [names[row].tolist() for row in decisions],
        "probabilities": list(probabilities.astype(np.float32)),
        "photos": photos,
        "fallback": photos == 0,
        "model": [model.id] * len(photos),
    }
    rows = pa.table(columns, schema=table.schema)
    table.replace(rows, {"businesses": catalog.businesses.version, "scores": scores.version, **_inputs(catalog, model)})
    return Predicted(table, rows)


def decide(catalog: Catalog, model: Model, scores: Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each business's number of photos, probabilities and decisions."""
    head, businesses = model.head, len(catalog.truth)
    evidence = Pooled(np.empty(0, int), np.empty(0, int), np.empty((0, len(model.labels))))
    if len(catalog.pairs):
        links = locate(scores, catalog.pairs["photo"]).assign(bag=catalog.pairs["business"].to_numpy(np.int64))
        evidence = pool(scores.folder, links, head.column, reduction_of(head.pooling), head.evidence)
    probabilities, decisions = head.predict(evidence, businesses)
    photos = np.zeros(businesses, np.int32)
    photos[evidence.bags] = evidence.counts
    return photos, probabilities, decisions


def is_current(predictions: Table, catalog: Catalog, model: Model) -> bool:
    has_same_inputs = all(predictions.marker(name) == number for name, number in _inputs(catalog, model).items())
    return has_same_inputs and model_id_in(predictions) == model.id


def _inputs(catalog: Catalog, model: Model) -> dict[str, int]:
    """`gc` moves versions, but not the count of ingests."""
    return {"ingests": catalog.businesses.writes, "photo_budget": catalog.photo_budget or 0, "model": model.fingerprint}


def decisions_of(rows: pa.Table, labels: list[str]) -> pd.DataFrame:
    """Predictions as a row for each business and a boolean column for each label."""
    chosen = [[label in row for label in labels] for row in rows["labels"].to_pylist()]
    return pd.DataFrame(chosen, index=rows["business_id"].to_pylist(), columns=labels, dtype=bool)


def write_output(file: Location, predicted: Predicted, catalog: Catalog, model: Model) -> int:
    """A workbook has every business, and a submission those without labels. Returns the number of rows."""
    if not file.name.lower().endswith(WORKBOOK_SUFFIX):
        decisions = decisions_of(predicted.rows, model.labels)[~catalog.labelled]
        write_label_sets(file, decisions)
        return len(decisions)
    rows = predicted.rows.to_pandas()
    probabilities = pd.DataFrame(rows["probabilities"].to_list(), columns=model.labels, dtype=float)
    rows = rows[["business_id", "labels", "photos"]].assign(labels=rows["labels"].map("; ".join))
    write_workbook(file, pd.concat([rows, probabilities], axis=1))
    return len(rows)
