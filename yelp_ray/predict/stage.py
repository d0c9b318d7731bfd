"""Predict: reduce scores to businesses, decide, and publish every business's row in one commit."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from yelp_ray.business.head import reduction_of
from yelp_ray.business.pooling import Pooled
from yelp_ray.common.errors import ConflictError, InputError, MissingPhotosError, YelpRayError
from yelp_ray.common.summary import Facts
from yelp_ray.predict.decisions import long_form
from yelp_ray.predict.groupby import pool
from yelp_ray.predict.outputs import write_output
from yelp_ray.store import schemas
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.location import Location
from yelp_ray.store.models import Model
from yelp_ray.store.scores import business_links
from yelp_ray.store.store import Store, model_id_in
from yelp_ray.store.table import Table


@dataclass
class Predicted:
    table: Table
    rows: pa.Table
    output: Location | None
    output_rows: int | None

    def facts(self) -> Facts:
        return {
            "predictions": str(self.table.folder),
            "businesses_without_photos": int(self.rows["fallback"].to_numpy().sum()),
            "output": self.output and str(self.output),
            "output_rows": self.output_rows,
        }


def predict(store: Store, catalog: Catalog, model: Model, scores: Table, output: Location | None = None) -> Predicted:
    decisions, table = store.decisions(), store.predictions_of(model)
    is_published = table.folder == store.predictions().folder
    if table.marker("ingests") > catalog.businesses.writes:
        raise ConflictError("Another run has published predictions from newer data, so this one stopped.")
    if is_current(table, catalog, model):
        rows = table.read()
    else:
        positions = _label_positions(store, model)
        rows = _rows(catalog, model, scores, positions)
        if is_published:
            store.remember(label_positions=positions)
        versions = {"businesses": catalog.businesses.version, "scores": scores.version, "scores_writes": scores.writes}
        table.replace(rows, versions | _inputs(catalog, model))
    # Its own commit follows that of the predictions, so a run that stops between them leaves it to the next.
    if is_published and not (decisions.marker("predictions") == table.writes and _is_whole(decisions)):
        decisions.replace(long_form(rows, model.labels, catalog.truth), {"predictions": table.writes})
    return Predicted(table, rows, output, write_output(output, rows, model, catalog) if output else None)


def _label_positions(store: Store, model: Model) -> list[str]:
    """Every label that was ever published keeps its position, and new ones follow."""
    earlier = store.card().label_positions
    if not earlier:
        with suppress(YelpRayError):
            for row in store.predictions().read(["model", "label_names"]).slice(0, 1).to_pylist():
                earlier = row["label_names"] or store.model_folder(row["model"]).labels  # the order of format 1
    return list(dict.fromkeys([*earlier, *model.labels]))


def _rows(catalog: Catalog, model: Model, scores: Table, positions: list[str]) -> pa.Table:
    photos, probabilities, decisions = decide(catalog, model, scores)
    answers = model.head.answers(probabilities, decisions, photos)
    names = np.array(model.labels)
    # A label that this model lacks is null.
    placed = pd.DataFrame(probabilities, columns=model.labels).reindex(columns=positions).to_numpy(np.float32)
    columns = {
        "business_id": catalog.truth.index.to_list(),
        "labels": [names[row].tolist() for row in answers == 1],
        "probabilities": pa.FixedSizeListArray.from_arrays(pa.array(placed.ravel(), from_pandas=True), len(positions)),
        "photos": photos,
        "fallback": photos == 0,
        "model": [model.id] * len(photos),
        "label_names": [positions] * len(photos),
        "unvalidated": [model.unvalidated] * len(photos),
        "unsure": [names[row].tolist() for row in np.isnan(answers)],
    }
    return pa.table(columns, schema=schemas.PREDICTIONS)


def decide(catalog: Catalog, model: Model, scores: Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each business's number of photos, probabilities and decisions."""
    head, businesses = model.head, len(catalog.truth)
    evidence = Pooled(np.empty(0, int), np.empty(0, int), np.empty((0, len(model.labels))))
    if len(catalog.pairs):
        try:
            links = business_links(scores, catalog.pairs)
        except MissingPhotosError as missing:
            raise InputError(
                f"Model {model.id} has not scored {missing.count:,} photos. Run `yelp-ray score --model {model.id}` "
                "first, and give both commands the same --photo-budget, if any."
            ) from None
        evidence = pool(scores.folder, links, head.column, reduction_of(head.pooling), head.evidence)
    probabilities, decisions = head.predict(evidence, businesses)
    photos = np.zeros(businesses, np.int32)
    photos[evidence.bags] = evidence.counts
    return photos, probabilities, decisions


def is_current(predictions: Table, catalog: Catalog, model: Model) -> bool:
    has_same_inputs = all(predictions.marker(name) == number for name, number in _inputs(catalog, model).items())
    return has_same_inputs and _is_whole(predictions) and model_id_in(predictions) == model.id


def _is_whole(table: Table) -> bool:
    return len(table.files()) == 1 and not table.damaged_files()


def _inputs(catalog: Catalog, model: Model) -> dict[str, int]:
    """`gc` moves versions, but not the count of ingests."""
    return {"ingests": catalog.businesses.writes, "photo_budget": catalog.photo_budget or 0, "model": model.fingerprint}
