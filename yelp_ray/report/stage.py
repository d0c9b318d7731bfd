"""The report: the data, training, quality, examples and the last night, in one file."""

from typing import Any

import numpy as np

from yelp_ray.business.split import Split, split_businesses
from yelp_ray.common.hashing import short_id
from yelp_ray.recipes.schema import Training
from yelp_ray.report.data_facts import data_facts
from yelp_ray.report.explanation import examples
from yelp_ray.report.model_facts import quality_charts, training_facts
from yelp_ray.report.page import is_made_from, write_page
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.location import Location
from yelp_ray.store.models import Model
from yelp_ray.store.store import Store

SEARCHES_SHOWN = 3


def refresh_report(store: Store, catalog: Catalog, model: Model) -> Location:
    """Write the store's own report, unless it would say what it says already."""
    if not is_made_from(store.report, _inputs(store, catalog, model)):
        write_report(store.report, store, catalog, model)
    return store.report


def write_report(file: Location, store: Store, catalog: Catalog, model: Model | None) -> None:
    split, models, serving = _split(catalog, model), store.models(), store.serving_id()
    facts: dict[str, Any] = {}
    if model:
        budget, labelled = store.photo_budget(model), catalog.labelled[catalog.pairs["business"].unique()].sum()
        facts = {
            "photo_budget": budget,
            "is_trained_elsewhere": labelled != sum(model.card["businesses"].values()),
            "training": training_facts(model, models),
            "quality_charts": quality_charts(model),
            "examples": examples(store, catalog.within(budget), model, split.holdout),
        }
    write_page(
        file,
        "report.html",
        made_from=_inputs(store, catalog, model),
        is_synthetic=catalog.is_synthetic,
        data=data_facts(catalog, split),
        model=model,
        serving=serving,
        models=[one.overview(serving) for one in models],
        searches=_searches(store),
        night=_night(store),
        **facts,
    )


def _split(catalog: Catalog, model: Model | None) -> Split:
    """Of all businesses. Those without labels are in no part."""
    recipe = model.card["recipe"] if model else Training.model_validate({}).model_dump()
    split = split_businesses(catalog.truth.index, recipe["dev_share"], recipe["holdout_share"], recipe["fold"])
    return Split(*np.logical_and([split.train, split.dev, split.holdout], catalog.labelled))


def _searches(store: Store) -> list[dict[str, Any]]:
    files = [entry for entry in store.searches.entries() if entry.extension == "json"]
    newest = sorted(files, key=lambda entry: -entry.mtime_ns)[:SEARCHES_SHOWN]
    return [store.root.at(entry.path).read_json() for entry in newest]


def _night(store: Store) -> dict[str, Any] | None:
    return store.latest_night.read_json() if store.latest_night.exists() else None


def _inputs(store: Store, catalog: Catalog, model: Model | None) -> str:
    scoring = model and [model.id, store.scores(model.network.id).writes, store.photo_budget(model)]
    models = [store.serving_id(), *(one.id for one in store.models())]
    return short_id(catalog.businesses.writes, scoring, models, _searches(store), _night(store))
