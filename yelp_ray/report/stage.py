"""The report: the data, training, quality, examples and the last night, in one file."""

import re
from typing import Any

import numpy as np

from yelp_ray.business.split import Split, split_businesses
from yelp_ray.common.hashing import short_id
from yelp_ray.recipes import load_recipe
from yelp_ray.report.data_facts import data_facts
from yelp_ray.report.explanation import Explanation, examples, explain_business
from yelp_ray.report.model_facts import quality_charts, training_facts
from yelp_ray.report.page import render
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.location import Location
from yelp_ray.store.models import Model
from yelp_ray.store.pages import PageRecord
from yelp_ray.store.store import Store

SEARCHES_SHOWN = 3


def report(
    store: Store, catalog: Catalog, model: Model | None, file: Location | None = None, only_if_outdated: bool = False
) -> Location:
    """Write the report to `file`, or into the store."""
    file = file or store.pages.report
    models, serving, searches, night = store.models(), store.serving_id(), _searches(store), _night(store)
    budget = store.photo_budget(model) if model else None
    scoring = model and [model.id, model.fingerprint, store.scores(model.network.id).writes, budget]
    inputs = short_id(catalog.businesses.writes, scoring, [serving, *(one.id for one in models)], searches, night)
    if only_if_outdated and (record := store.pages.record_of(file)) and record.inputs == inputs:
        return file

    split, facts, shown = _split(catalog, model), {}, {}
    if model:
        labelled = catalog.labelled[catalog.pairs["business"].unique()].sum()
        shown = examples(store, catalog.within(budget), model, split.holdout)
        facts = {
            "photo_budget": budget,
            "is_trained_elsewhere": labelled != sum(model.card["businesses"].values()),
            "training": training_facts(model, models),
            "quality_charts": quality_charts(model),
        }
    html = render(
        "report.html",
        is_synthetic=catalog.is_synthetic,
        data=data_facts(catalog, split),
        model=model,
        serving=serving,
        models=[one.overview(serving) for one in models],
        searches=searches,
        night=night,
        examples=shown,
        **facts,
    )
    photos = [photo for some in shown.values() for one in some for photo in one.photos_shown]
    store.pages.write(file, html, PageRecord(photos, inputs))
    return file


def explain(store: Store, model: Model, business_id: str, file: Location | None) -> tuple[Location, Explanation]:
    """Write one business's page to `file`, or into the store."""
    name = f"{re.sub(r'[^A-Za-z0-9]+', '_', business_id)[:40]}-{short_id(business_id)[:6]}.html"
    file, catalog = file or store.pages.explanations / name, store.catalog().within(store.photo_budget(model))
    explanation = explain_business(store, catalog, model, business_id)
    html = render("explain.html", business=explanation, model=model, is_synthetic=catalog.is_synthetic)
    store.pages.write(file, html, PageRecord(explanation.photos_shown))
    return file, explanation


def _split(catalog: Catalog, model: Model | None) -> Split:
    """Of all businesses. Those without labels are in no part."""
    recipe = model.card["recipe"] if model else load_recipe().model_dump()
    split = split_businesses(catalog.truth.index, recipe["dev_share"], recipe["holdout_share"], recipe["fold"])
    return Split(*np.logical_and([split.train, split.dev, split.holdout], catalog.labelled))


def _searches(store: Store) -> list[dict[str, Any]]:
    files = [entry for entry in store.searches.entries() if entry.extension == "json"]
    newest = sorted(files, key=lambda entry: -entry.mtime_ns)[:SEARCHES_SHOWN]
    return [store.root.at(entry.path).read_json() for entry in newest]


def _night(store: Store) -> dict[str, Any] | None:
    return store.latest_night.read_json() if store.latest_night.exists() else None
