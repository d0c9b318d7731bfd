"""The report: the data, training, quality, examples and the last night, in one file."""

from typing import Any

import numpy as np

from yelp_ray.business.split import Split, split_businesses
from yelp_ray.common.hashing import short_id
from yelp_ray.recipes import load_recipe
from yelp_ray.report.data_facts import data_facts
from yelp_ray.report.explanation import Explanation, examples, explain_business
from yelp_ray.report.illustration import illustrate
from yelp_ray.report.model_facts import quality_charts, training_facts
from yelp_ray.report.page import render
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.damage import read_card
from yelp_ray.store.location import Location
from yelp_ray.store.models import Model
from yelp_ray.store.nights import last_health, last_night
from yelp_ray.store.pages import PageRecord
from yelp_ray.store.store import Store

SEARCHES_SHOWN = 3


def report(
    store: Store,
    catalog: Catalog,
    model: Model | None,
    file: Location | None = None,
    only_if_outdated: bool = False,
    heat_maps: bool = False,
) -> Location:
    """Write the report to `file`, or into the store."""
    file = file or store.pages.report(_candidate_id(store, model) if model else None)
    models, serving, searches, night = store.models(), store.serving_id(), _searches(store), last_night(store.root)
    budget, overview = store.last_budget_of(model) if model else None, store.overview_of_models()
    scoring = model and [model.id, model.fingerprint, store.scores(model.network.id).writes, budget]
    inputs = short_id(catalog.businesses.writes, scoring, overview, searches, night)
    if only_if_outdated and (record := store.pages.record_of(file)) and record.inputs == inputs:
        return file

    split, facts, shown, photos = _split(catalog, model), {}, {}, []
    if model:
        labelled = catalog.labelled_pairs[0]["business"].nunique()
        shown = examples(store.scores(model.network.id), catalog.within(budget), model)
        photos = illustrate(catalog, model, (one for some in shown.values() for one in some), heat_maps)
        facts = {
            "photo_budget": budget,
            "heat_maps": heat_maps,
            "health": last_health(store.root, model.id),
            "naming": store.card().model_names.get(model.id, {}),
            "labels_not_in_model": store.model_facts(model, catalog)["labels_not_in_model"],
            "labelled_then": sum(model.card["businesses"].values()),
            "labelled_now": labelled,
            "training": training_facts(model, models),
            "quality_charts": quality_charts(model),
        }
    html = render(
        "report.html",
        is_synthetic=catalog.is_synthetic,
        data=data_facts(catalog, split),
        model=model,
        serving=serving,
        models=overview,
        searches=searches,
        night=night,
        examples=shown,
        **facts,
    )
    store.pages.write(file, html, PageRecord(photos, inputs))
    return file


def explain(
    store: Store, model: Model, business_id: str, file: Location | None, heat_maps: bool
) -> tuple[Location, Explanation]:
    """Write one business's page to `file`, or into the store."""
    file = file or store.pages.explanation(business_id, _candidate_id(store, model))
    catalog = store.catalog().within(store.last_budget_of(model))
    explanation = explain_business(store.scores(model.network.id), catalog, model, business_id)
    photos = illustrate(catalog, model, [explanation], heat_maps)
    facts = {"business": explanation, "is_synthetic": catalog.is_synthetic, "heat_maps": heat_maps}
    store.pages.write(file, render("explain.html", model=model, **facts), PageRecord(photos))
    return file, explanation


def _candidate_id(store: Store, model: Model) -> str | None:
    return None if model.id == store.serving_id() else model.id


def _split(catalog: Catalog, model: Model | None) -> Split:
    """Of all businesses. Those without labels are in no part."""
    recipe = model.card["recipe"] if model else load_recipe().model_dump()
    is_by_id = model is not None and model.card["format"] == 1  # which knew nothing of chains
    ids = catalog.truth.index if is_by_id else catalog.truth.index[catalog.labelled_pairs[1]]
    split = split_businesses(ids, recipe["dev_share"], recipe["holdout_share"], recipe["fold"])
    if model and not model.card["businesses"]["dev"]:
        split = split.testing_only(np.zeros(len(ids), bool))
    return Split(*np.logical_and([split.train, split.dev, split.holdout], catalog.labelled))


def _searches(store: Store) -> list[dict[str, Any]]:
    files = [entry for entry in store.searches.entries() if entry.extension == "json"]
    newest = sorted(files, key=lambda entry: -entry.mtime_ns)[:SEARCHES_SHOWN]
    return [read_card(store.root.at(entry.path)) for entry in newest]
