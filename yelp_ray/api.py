"""The Python API: one function for each command."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from yelp_ray import defaults
from yelp_ray.errors import InputError
from yelp_ray.recipes import load_recipe, load_resources
from yelp_ray.recipes.schema import Recipe
from yelp_ray.recipes.space import DEFAULT_SPACE, Space
from yelp_ray.sources import kaggle
from yelp_ray.stages import ingest as ingesting
from yelp_ray.stages import predict as predicting
from yelp_ray.stages import score as scoring
from yelp_ray.stages import train as training
from yelp_ray.stages.plan import Plan, make_plan
from yelp_ray.stages.session import session
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.location import Location
from yelp_ray.store.models import Model
from yelp_ray.store.store import Store
from yelp_ray.store.table import Table
from yelp_ray.summary import Summary, Uri, timed_summary

Settings = Mapping[str, Any] | None

DEMO_SETTINGS = {"image_size": 128, "stages": [{"probe": True}, {"unfreeze": 0.3}], "learning_rate": 1e-4}


def ingest(
    data: Uri, store: Uri = defaults.STORE, *, max_rejected_share: float = defaults.MAX_REJECTED_SHARE
) -> Summary:
    """Check and store the photos in `data` that are new or changed."""
    with _command() as summary:
        _ingest(summary, data, store, max_rejected_share)
    return summary


def train(store: Uri = defaults.STORE, *, recipe: Uri = "default", settings: Settings = None) -> Summary:
    """Train a model on the store's labelled businesses, unless this recipe already has on this data."""
    with _command() as summary:
        loaded = load_recipe(os.fspath(recipe), settings)
        opened = Store.open(store)
        catalog = _note_totals(summary, opened, opened.catalog())
        _note_training(summary, opened, training.train(opened, catalog, loaded, make_plan(loaded)))
    return summary


def tune(
    store: Uri = defaults.STORE,
    *,
    recipe: Uri = "default",
    settings: Settings = None,
    space: Uri | None = None,
    trials: int = defaults.TRIALS,
) -> Summary:
    """Search the keys in `space` (by default, learning rate and backbone), and make a model of the winner."""
    from yelp_ray.stages import tune as tuning  # Ray Tune is slow to import

    def recipe_with(searched: Mapping[str, Any]) -> Recipe:
        return load_recipe(os.fspath(recipe), {**(settings or {}), **searched})

    with _command() as summary:
        plan, searched = (
            make_plan(recipe_with({})),
            Space.read(Location.parse(space or DEFAULT_SPACE), {*(settings or ())}),
        )
        opened = Store.open(store)
        catalog = _note_totals(summary, opened, opened.catalog())
        tuned = tuning.tune(opened, catalog, recipe_with, searched, trials, plan)
        summary.leaderboard, summary.trials_run = tuned.leaderboard, tuned.trials_run
        summary.winning_settings = tuned.settings
        _note_training(summary, opened, tuned.winner)
    return summary


def score(store: Uri = defaults.STORE, *, model: str | None = None, settings: Settings = None) -> Summary:
    """Score the photos that the model has not scored. The serving model is the default."""
    with _command() as summary:
        plan = make_plan(load_resources(settings))
        opened = Store.open(store)
        catalog = _note_totals(summary, opened, opened.catalog())
        _score(summary, opened, catalog, _note_model(summary, opened, opened.model(model)), plan)
    return summary


def predict(store: Uri = defaults.STORE, *, model: str | None = None, output: Uri | None = None) -> Summary:
    """Turn scores into a row for each business, and write those without labels to `output`."""
    with _command() as summary:
        file = _output_file(output)
        opened = Store.open(store)
        catalog = _note_totals(summary, opened, opened.catalog())
        chosen = _note_model(summary, opened, opened.model(model))
        _predict(summary, opened, catalog, chosen, opened.scores(chosen.network.id), file)
    return summary


def run(
    data: Uri,
    store: Uri = defaults.STORE,
    *,
    recipe: Uri = "default",
    settings: Settings = None,
    output: Uri | None = None,
    max_rejected_share: float = defaults.MAX_REJECTED_SHARE,
) -> Summary:
    """Ingest, train, score and predict. What is done already is skipped, and the rest resumes."""
    with _command() as summary:
        loaded, file = load_recipe(os.fspath(recipe), settings), _output_file(output)
        plan = make_plan(loaded)
        opened, catalog = _ingest(summary, data, store, max_rejected_share)
        model = _note_training(summary, opened, training.train(opened, catalog, loaded, plan, catalog.photos))
        _predict(summary, opened, catalog, model, _score(summary, opened, catalog, model, plan), file)
    return summary


def demo(
    folder: Uri = defaults.DEMO_FOLDER,
    store: Uri | None = None,
    *,
    recipe: Uri | None = None,
    settings: Settings = None,
    output: Uri | None = None,
) -> Summary:
    """Generate a small synthetic set in `folder`, and `run` on it. Store and output go there by default."""
    from yelp_ray.sources.demo import generate

    root = Location.parse(folder)
    generate(root / "synthetic-data")
    summary = run(
        str(root / "synthetic-data"),
        store or str(root / "store"),
        recipe=recipe or "fast",
        settings={**({} if recipe else DEMO_SETTINGS), **(settings or {})},
        output=output or str(root / "submission.csv"),
    )
    summary.synthetic = True
    return summary


def status(store: Uri = defaults.STORE, *, settings: Settings = None) -> Summary:
    """What the store holds, what is left to do, and where the work would run."""
    with _command() as summary:
        plan = make_plan(load_resources(settings))
        summary.plan = plan.describe(defaults.TRIALS)
        opened = Store.open(store)
        catalog = _note_totals(summary, opened, Catalog.open(opened.root))
        if opened.serving_id():
            model = _note_model(summary, opened, opened.model())
            summary.photos_unscored = len(scoring.unscored(opened.scores(model.network.id), catalog.photos))
            published = opened.predictions()
            summary.predictions = str(published.folder) if published.version else None
            summary.predictions_current = predicting.is_current(published, catalog, model)
    return summary


@contextmanager
def _command() -> Iterator[Summary]:
    with timed_summary() as summary, session():
        yield summary


def _output_file(output: Uri | None) -> Location | None:
    """Refuse a bad destination now, and not after hours of work."""
    if output is None:
        return None
    file = Location.parse(output)
    if file.exists() and not file.info().is_file:
        raise InputError(f"{file} is a folder. Give --output a file name.")
    if file.name.lower() in kaggle.TABLES and file.exists():
        raise InputError(f"{file} is one of the source's tables. Give --output another name.")
    return file


def _ingest(summary: Summary, data: Uri, uri: Uri, max_rejected_share: float) -> tuple[Store, Catalog]:
    source = kaggle.read_kaggle(Location.parse(data))
    store = Store.open(uri, create=True)
    ingested = ingesting.ingest(store, source, max_rejected_share)
    summary.files_read, summary.photos_rejected = ingested.files_read, ingested.rejected
    return store, _note_totals(summary, store, ingested.catalog)


def _score(summary: Summary, store: Store, catalog: Catalog, model: Model, plan: Plan) -> Table:
    scored = scoring.score(store, model.network, catalog.photos, plan)
    summary.photos_scored = (summary.photos_scored or 0) + scored.photos
    return scored.table


def _predict(
    summary: Summary, store: Store, catalog: Catalog, model: Model, scores: Table, output: Location | None
) -> predicting.Predicted:
    predicted = predicting.predict(store, catalog, model, scores)
    summary.predictions = str(predicted.table.folder)
    summary.businesses_without_photos = int(predicted.rows["fallback"].to_numpy().sum())
    if output:
        summary.output = str(output)
        summary.output_rows = predicting.write_submission(output, predicted, catalog, model)
    return predicted


def _note_totals(summary: Summary, store: Store, catalog: Catalog) -> Catalog:
    summary.store, summary.photos, summary.rejects = (
        str(store.root),
        len(catalog.photos),
        catalog.rejects.count(),
    )
    summary.businesses, summary.businesses_labelled = len(catalog.truth), int(catalog.labelled.sum())
    return catalog


def _note_training(summary: Summary, store: Store, trained: training.Trained) -> Model:
    store.serve(trained.model, only_if_first=True)
    summary.trained, summary.photos_scored = trained.is_new, trained.photos_scored
    return _note_model(summary, store, trained.model)


def _note_model(summary: Summary, store: Store, model: Model) -> Model:
    holdout = model.card["holdout"]
    summary.model, summary.serving = model.id, store.serving_id()
    summary.mean_f1, summary.interval = holdout["mean_f1"], holdout["interval"]
    summary.constant_f1, summary.holdout_businesses = holdout["baselines"]["constant"], holdout["businesses"]
    return model
