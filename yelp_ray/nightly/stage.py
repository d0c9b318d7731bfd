"""The nightly job: follow what changed in the source, and publish the serving model's predictions."""

import time
from dataclasses import dataclass
from typing import Any

from yelp_ray.cluster.plan import make_plan
from yelp_ray.common.errors import ConflictError
from yelp_ray.common.summary import Facts
from yelp_ray.ingest.options import IngestOptions, label_files
from yelp_ray.ingest.stage import Ingested, ingest
from yelp_ray.nightly.health import health
from yelp_ray.nightly.record import recorded_night
from yelp_ray.predict.destination import checked_destination
from yelp_ray.predict.stage import Predicted, predict
from yelp_ray.recipes import Overrides, load_resources
from yelp_ray.score.stage import Scored, score
from yelp_ray.store.location import Location, Uri
from yelp_ray.store.models import Model
from yelp_ray.store.store import Store


@dataclass
class Rescored:
    model: Model
    ingested: Ingested
    scored: Scored
    predicted: Predicted
    changes: dict[str, Any]
    health: Facts
    record: Location

    def facts(self) -> Facts:
        stages = self.ingested.facts() | self.scored.facts() | self.predicted.facts()
        return (
            stages
            | self.ingested.store.model_facts(self.model, self.ingested.catalog)
            | self.health
            | {"changes": self.changes, "record": str(self.record)}
        )


def rescore(
    data: Uri, uri: Uri, settings: Overrides, output: Uri | None, photo_budget: int | None, options: IngestOptions
) -> Rescored:
    """Arguments are checked inside the night, so that its record shows every kind of failure."""
    started, root = time.monotonic(), Location.parse(uri)
    if not Store.is_at(root):
        Store.open(uri)  # raises, saying what is there instead
    with recorded_night(root) as night:
        store = Store.open(uri)
        night.read_baseline(store)
        plan, file = make_plan(load_resources(settings)), checked_destination(output, uri, data, *label_files(options))
        model = store.model()
        ingested = ingest(data, uri, options)
        catalog = store.budgeted(ingested.catalog, model, photo_budget)
        scored = score(store, catalog.photo_table, catalog.photos, model.network, plan)
        predicted = predict(store, catalog, model, scored.table, file)
        if predicted.table.folder != store.predictions().folder:
            raise ConflictError("Another model was promoted during this run, so it published nothing. Run again.")
        publication = predicted.table.writes
        measured = night.health_of(publication) or health(scored.table, catalog, model)
        changes = night.changes(predicted.rows, model.labels)
        result = Rescored(model, ingested, scored, predicted, changes, measured, night.file)
        versions = {"predictions_version": predicted.table.version, "publication": publication}
        night.write("ok", **versions, seconds=round(time.monotonic() - started, 2), **result.facts())
    return result
