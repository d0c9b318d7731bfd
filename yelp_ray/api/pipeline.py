"""The commands that run the stages."""

import os
from collections.abc import Mapping
from typing import Any, Unpack

from yelp_ray.api import steps
from yelp_ray.api.demo_data import generate
from yelp_ray.api.notes import note_model
from yelp_ray.api.steps import IngestOptions
from yelp_ray.cluster.plan import make_plan
from yelp_ray.common import defaults
from yelp_ray.common.errors import ConflictError, InputError
from yelp_ray.common.summary import Summary
from yelp_ray.nightly.record import recorded_night
from yelp_ray.recipes import Overrides, load_recipe, load_resources
from yelp_ray.recipes.schema import Recipe
from yelp_ray.report.stage import refresh_report
from yelp_ray.store.location import Location, Uri
from yelp_ray.store.store import Store
from yelp_ray.train import stage as training
from yelp_ray.tune.space import DEFAULT_SPACE, Space

DEMO_SETTINGS = {"stages": [{"probe": True}, {"unfreeze": 0.3}], "learning_rate": 1e-4}


def ingest(data: Uri, store: Uri = defaults.STORE, **options: Unpack[IngestOptions]) -> Summary:
    """Check and store the photos in `data` that are new or changed."""
    with steps.command() as summary:
        steps.ingest(summary, data, store, **options)
    return summary


def train(store: Uri = defaults.STORE, *, recipe: Uri = "default", settings: Overrides = None) -> Summary:
    """Train a model on the store's labelled businesses, unless this recipe already has on this data."""
    with steps.command() as summary:
        loaded = load_recipe(os.fspath(recipe), settings)
        opened, catalog = steps.open_ingested(summary, store)
        steps.register(summary, opened, training.train(opened, catalog, loaded, make_plan(loaded)))
    return summary


def tune(
    store: Uri = defaults.STORE,
    *,
    recipe: Uri = "default",
    settings: Overrides = None,
    space: Uri | None = None,
    trials: int = defaults.TRIALS,
) -> Summary:
    """Search the keys in `space` (by default, learning rate and backbone), and make a model of the winner."""
    from yelp_ray.tune import stage as tuning

    def recipe_with(searched: Mapping[str, Any]) -> Recipe:
        return load_recipe(os.fspath(recipe), {**(settings or {}), **searched})

    with steps.command() as summary:
        plan = make_plan(recipe_with({}))
        searched = Space.read(Location.parse(space or DEFAULT_SPACE), fixed=set(settings or ()))
        if trials < 1:
            raise InputError("--trials must be at least 1.")
        for drawn in searched.trials(trials):
            for post_training_settings in searched.post_training_grid():
                recipe_with(drawn | post_training_settings)  # a wrong key or value is refused before any work
        opened, catalog = steps.open_ingested(summary, store)
        tuned = tuning.tune(opened, catalog, recipe_with, searched, trials, plan)
        summary.leaderboard, summary.trials_run = tuned.leaderboard, tuned.trials_run
        summary.winning_settings = tuned.settings
        steps.register(summary, opened, tuned.winner)
    return summary


def score(
    store: Uri = defaults.STORE,
    *,
    model: str | None = None,
    settings: Overrides = None,
    photo_budget: int | None = None,
) -> Summary:
    """Score the photos that the model has not scored. The serving model is the default."""
    with steps.command() as summary:
        plan = make_plan(load_resources(settings))
        opened, catalog = steps.open_ingested(summary, store)
        chosen = note_model(summary, opened, opened.model(model))
        steps.score(summary, opened, catalog.within(photo_budget), chosen, plan)
    return summary


def predict(
    store: Uri = defaults.STORE, *, model: str | None = None, output: Uri | None = None, photo_budget: int | None = None
) -> Summary:
    """Turn scores into a row for each business, and write those without labels to `output`."""
    with steps.command() as summary:
        file = steps.output_file(output)
        opened, catalog = steps.open_ingested(summary, store)
        chosen = note_model(summary, opened, opened.model(model))
        steps.predict(summary, opened, catalog.within(photo_budget), chosen, opened.scores(chosen.network.id), file)
    return summary


def run(
    data: Uri,
    store: Uri = defaults.STORE,
    *,
    recipe: Uri = "default",
    settings: Overrides = None,
    output: Uri | None = None,
    photo_budget: int | None = None,
    **options: Unpack[IngestOptions],
) -> Summary:
    """Ingest, train, score, predict and report. What is done already is skipped, and the rest resumes."""
    with steps.command() as summary:
        loaded = load_recipe(os.fspath(recipe), settings)
        plan, file = make_plan(loaded), steps.output_file(output, data, options.get("labels"))
        opened, catalog = steps.ingest(summary, data, store, **options)
        budgeted = catalog.within(photo_budget)
        model = steps.register(summary, opened, training.train(opened, catalog, loaded, plan, budgeted.photos))
        steps.predict(summary, opened, budgeted, model, steps.score(summary, opened, budgeted, model, plan), file)
        summary.report = str(refresh_report(opened, catalog, model))
    return summary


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
    opened = Store.open(store)
    with recorded_night(opened) as night:
        with steps.command() as summary:
            plan, file = make_plan(load_resources(settings)), steps.output_file(output, data, options.get("labels"))
            model = note_model(summary, opened, opened.model())
            catalog = steps.ingest(summary, data, store, **options)[1].within(photo_budget)
            scores = steps.score(summary, opened, catalog, model, plan)
            predicted = steps.predict(summary, opened, catalog, model, scores, file)
            if predicted.table.folder != opened.predictions().folder:
                raise ConflictError("Another model was promoted during this run, so it published nothing. Run again.")
            summary.changes, summary.record = night.changes(predicted.rows, model.labels), str(night.file)
        night.write("ok", predictions_version=predicted.table.version, **summary.as_dict())
    return summary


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
