"""The commands that run the stages. Each checks its arguments, calls a `stage.py`, and summarises what that returns."""

import os
from collections.abc import Mapping
from typing import Any, Unpack

from yelp_ray.api.demo_data import generate
from yelp_ray.cluster.nodes import open_shared_store
from yelp_ray.cluster.plan import make_plan
from yelp_ray.cluster.session import session
from yelp_ray.common import defaults
from yelp_ray.common.summary import Facts, Summary, timed
from yelp_ray.compare.stage import against_serving
from yelp_ray.ingest import stage as ingest_stage
from yelp_ray.ingest.options import IngestOptions, label_files
from yelp_ray.nightly import stage as nightly_stage
from yelp_ray.predict import stage as predict_stage
from yelp_ray.predict.destination import checked_destination
from yelp_ray.recipes import Overrides, load_recipe, load_resources
from yelp_ray.recipes.schema import Recipe
from yelp_ray.report import stage as report_stage
from yelp_ray.score import stage as score_stage
from yelp_ray.store.location import Location, Uri
from yelp_ray.store.naming import Naming
from yelp_ray.store.store import Store
from yelp_ray.text.descriptions import Describe
from yelp_ray.train import stage as train_stage
from yelp_ray.train.described import checked_descriptions
from yelp_ray.train.tracking import Track, checked_trackers
from yelp_ray.tune.space import DEFAULT_SPACE, Space

DEMO_SETTINGS = {"stages": [{"probe": True}, {"unfreeze": 0.3}], "learning_rate": 1e-4}


@timed
@session()
def ingest(data: Uri, store: Uri = defaults.STORE, **options: Unpack[IngestOptions]) -> Summary:
    """Check and store the photos in `data` that are new or changed."""
    return Summary.of(ingest_stage.ingest(data, store, options).facts())


@timed
@session()
def train(
    store: Uri = defaults.STORE,
    *,
    recipe: Uri = "default",
    settings: Overrides = None,
    describe: Describe = None,
    name: str | None = None,
    note: str | None = None,
    track: Track = None,
) -> Summary:
    """Train a model on the store's labelled businesses, unless this recipe already has on this data."""
    loaded, naming, opened = load_recipe(os.fspath(recipe), settings), Naming(name, note), open_shared_store(store)
    catalog, descriptions = opened.catalog(), checked_descriptions(opened, describe, loaded)
    plan = make_plan(loaded)
    trained = train_stage.train(opened, catalog, loaded, plan, checked_trackers(track), descriptions)
    opened.name_model(trained.model, naming)
    compared = against_serving(opened, catalog, trained.model, plan, trained.photos_scored)
    return Summary.of(opened.facts(catalog), opened.model_facts(trained.model, catalog), trained.facts(), compared)


@timed
@session()
def tune(
    store: Uri = defaults.STORE,
    *,
    recipe: Uri = "default",
    settings: Overrides = None,
    space: Uri | None = None,
    trials: int = defaults.TRIALS,
    name: str | None = None,
    note: str | None = None,
    track: Track = None,
) -> Summary:
    """Search the keys in `space` (by default, learning rate and backbone), and make a model of the winner."""
    from yelp_ray.tune import stage as tune_stage  # Ray Tune is slow to import

    def recipe_with(searched: Mapping[str, Any]) -> Recipe:
        return load_recipe(os.fspath(recipe), {**(settings or {}), **searched})

    plan, naming = make_plan(recipe_with({})), Naming(name, note)
    searched = Space.read(Location.parse(space or DEFAULT_SPACE), fixed=set(settings or ()))
    searched.check(trials, recipe_with)
    opened = open_shared_store(store)
    catalog = opened.catalog()
    tuned = tune_stage.tune(opened, catalog, recipe_with, searched, trials, plan, checked_trackers(track))
    opened.name_model(winner := tuned.winner.model, naming)
    compared = against_serving(opened, catalog, winner, plan, tuned.winner.photos_scored)
    return Summary.of(opened.facts(catalog), opened.model_facts(winner, catalog), tuned.facts(), compared)


@timed
@session()
def score(
    store: Uri = defaults.STORE,
    *,
    model: str | None = None,
    settings: Overrides = None,
    photo_budget: int | None = None,
) -> Summary:
    """Score the photos that the model has not scored. The serving model is the default."""
    plan, opened = make_plan(load_resources(settings)), open_shared_store(store)
    catalog, chosen = opened.catalog(), opened.model(model)
    photos = opened.budgeted(catalog, chosen, photo_budget).photos
    scored = score_stage.score(opened, catalog.photo_table, photos, chosen.network, plan)
    return Summary.of(opened.facts(catalog), opened.model_facts(chosen, catalog), scored.facts())


@timed
@session()
def predict(
    store: Uri = defaults.STORE, *, model: str | None = None, output: Uri | None = None, photo_budget: int | None = None
) -> Summary:
    """Turn scores into a row for each business, and write those without labels to `output`."""
    file, opened = checked_destination(output, store), open_shared_store(store)
    catalog, chosen = opened.catalog(), opened.model(model)
    scores = opened.scores(chosen.network.id)
    predicted = predict_stage.predict(opened, opened.budgeted(catalog, chosen, photo_budget), chosen, scores, file)
    return Summary.of(opened.facts(catalog), opened.model_facts(chosen, catalog), predicted.facts())


@timed
@session()
def run(
    data: Uri,
    store: Uri = defaults.STORE,
    *,
    recipe: Uri = "default",
    settings: Overrides = None,
    describe: Describe = None,
    output: Uri | None = None,
    photo_budget: int | None = None,
    name: str | None = None,
    note: str | None = None,
    track: Track = None,
    **options: Unpack[IngestOptions],
) -> Summary:
    """Ingest, train, score, predict and report. What is done already is skipped, and the rest resumes."""
    loaded, trackers = load_recipe(os.fspath(recipe), settings), checked_trackers(track)
    plan, file = make_plan(loaded), checked_destination(output, store, data, *label_files(options))
    descriptions, naming = checked_descriptions(Store.find(store), describe, loaded), Naming(name, note)

    ingested = ingest_stage.ingest(data, store, options)
    opened, catalog = ingested.store, ingested.catalog
    wanted = catalog.within(opened.photo_budget(photo_budget)).photos
    trained = train_stage.train(opened, catalog, loaded, plan, trackers, descriptions, also_score=wanted)
    opened.name_model(trained.model, naming)
    budgeted = opened.budgeted(catalog, trained.model, photo_budget)
    scored = score_stage.score(opened, catalog.photo_table, budgeted.photos, trained.model.network, plan)
    predicted = predict_stage.predict(opened, budgeted, trained.model, scored.table, file)
    page = report_stage.report(opened, catalog, trained.model, only_if_outdated=True)

    totals: Facts = {"photos_scored": trained.photos_scored + scored.photos, "report": str(page)}
    totals |= against_serving(opened, catalog, trained.model, plan, totals["photos_scored"])
    return Summary.of(
        ingested.facts(), opened.model_facts(trained.model, catalog), trained.facts(), predicted.facts(), totals
    )


@timed
@session()
def rescore(
    data: Uri,
    store: Uri = defaults.STORE,
    *,
    settings: Overrides = None,
    output: Uri | None = None,
    photo_budget: int | None = None,
    **options: Unpack[IngestOptions],
) -> Summary:
    """The nightly job: follow what changed in `data`, and publish the serving model's predictions."""
    return Summary.of(nightly_stage.rescore(data, store, settings, output, photo_budget, options).facts())


def demo(
    folder: Uri = defaults.DEMO_FOLDER,
    store: Uri | None = None,
    *,
    recipe: Uri | None = None,
    settings: Overrides = None,
    output: Uri | None = None,
) -> Summary:
    """Generate a small synthetic set in `folder`, and `run` on it. Store and output go there by default."""
    root = Location.parse(folder)
    generate(root / "synthetic-data")
    return run(
        str(root / "synthetic-data"),
        store or str(root / "store"),
        recipe=recipe or "fast",
        settings={**({} if recipe else DEMO_SETTINGS), **(settings or {})},
        output=output or str(root / "submission.csv"),
    )
