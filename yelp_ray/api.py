"""The Python API: one function for each command."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from yelp_ray import defaults
from yelp_ray.errors import ConflictError, InputError
from yelp_ray.recipes import load_recipe, load_resources
from yelp_ray.recipes.schema import Recipe
from yelp_ray.recipes.space import DEFAULT_SPACE, Space
from yelp_ray.sources import kaggle
from yelp_ray.stages import ingest as ingesting
from yelp_ray.stages import nodes
from yelp_ray.stages import predict as predicting
from yelp_ray.stages import score as scoring
from yelp_ray.stages import train as training
from yelp_ray.stages.gc import collect_garbage
from yelp_ray.stages.nightly import recorded_night
from yelp_ray.stages.plan import Plan, make_plan
from yelp_ray.stages.session import session
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.location import Location
from yelp_ray.store.models import Model
from yelp_ray.store.photos import absent_from
from yelp_ray.store.store import Store
from yelp_ray.store.table import Table
from yelp_ray.summary import Summary, Uri, timed_summary

Settings = Mapping[str, Any] | None

DEMO_SETTINGS = {"stages": [{"probe": True}, {"unfreeze": 0.3}], "learning_rate": 1e-4}


def ingest(
    data: Uri,
    store: Uri = defaults.STORE,
    *,
    max_rejected_share: float = defaults.MAX_REJECTED_SHARE,
    allow_shrink: bool = False,
) -> Summary:
    """Check and store the photos in `data` that are new or changed."""
    with _command() as summary:
        _ingest(summary, data, store, max_rejected_share, allow_shrink)
    return summary


def train(store: Uri = defaults.STORE, *, recipe: Uri = "default", settings: Settings = None) -> Summary:
    """Train a model on the store's labelled businesses, unless this recipe already has on this data."""
    with _command() as summary:
        loaded = load_recipe(os.fspath(recipe), settings)
        opened = _open_for_workers(store)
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
        opened = _open_for_workers(store)
        catalog = _note_totals(summary, opened, opened.catalog())
        tuned = tuning.tune(opened, catalog, recipe_with, searched, trials, plan)
        summary.leaderboard, summary.trials_run = tuned.leaderboard, tuned.trials_run
        summary.winning_settings = tuned.settings
        _note_training(summary, opened, tuned.winner)
    return summary


def score(
    store: Uri = defaults.STORE, *, model: str | None = None, settings: Settings = None, photo_budget: int | None = None
) -> Summary:
    """Score the photos that the model has not scored. The serving model is the default."""
    with _command() as summary:
        plan = make_plan(load_resources(settings))
        opened = _open_for_workers(store)
        catalog = _note_totals(summary, opened, opened.catalog()).within(photo_budget)
        _score(summary, opened, catalog, _note_model(summary, opened, opened.model(model)), plan)
    return summary


def predict(
    store: Uri = defaults.STORE, *, model: str | None = None, output: Uri | None = None, photo_budget: int | None = None
) -> Summary:
    """Turn scores into a row for each business, and write those without labels to `output`."""
    with _command() as summary:
        file = _output_file(output)
        opened = _open_for_workers(store)
        catalog = _note_totals(summary, opened, opened.catalog()).within(photo_budget)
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
    photo_budget: int | None = None,
    max_rejected_share: float = defaults.MAX_REJECTED_SHARE,
    allow_shrink: bool = False,
) -> Summary:
    """Ingest, train, score and predict. What is done already is skipped, and the rest resumes."""
    with _command() as summary:
        loaded, file = load_recipe(os.fspath(recipe), settings), _output_file(output)
        plan = make_plan(loaded)
        opened, catalog = _ingest(summary, data, store, max_rejected_share, allow_shrink)
        chosen = catalog.within(photo_budget)
        model = _note_training(summary, opened, training.train(opened, catalog, loaded, plan, chosen.photos))
        _predict(summary, opened, chosen, model, _score(summary, opened, chosen, model, plan), file)
    return summary


def rescore(
    data: Uri,
    store: Uri = defaults.STORE,
    *,
    settings: Settings = None,
    output: Uri | None = None,
    photo_budget: int | None = None,
    max_rejected_share: float = defaults.MAX_REJECTED_SHARE,
    allow_shrink: bool = False,
) -> Summary:
    """The nightly job: follow what changed in `data`, and publish the serving model's predictions."""
    with recorded_night(Store.open(store)) as night:
        with _command() as summary:
            plan, file = make_plan(load_resources(settings)), _output_file(output)
            model = Store.open(store).model()
            opened, catalog = _ingest(summary, data, store, max_rejected_share, allow_shrink)
            catalog = catalog.within(photo_budget)
            scores = _score(summary, opened, catalog, _note_model(summary, opened, model), plan)
            predicted = _predict(summary, opened, catalog, model, scores, file)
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
        summary.store = str(root := Location.parse(store))
        if root.exists():  # the plan is of use before the first run too
            _note_state(summary, Store.open(store))
    return summary


def models(store: Uri = defaults.STORE) -> Summary:
    """The store's models, oldest first, with their held-out figures."""
    with _command() as summary:
        opened = Store.open(store)
        summary.serving = opened.serving_id()
        summary.models = [
            {
                "model": model.id,
                "serves": model.id == summary.serving,
                "created": model.card["created"][:19],
                "backbone": ",".join(model.card["recipe"]["backbone"]),
                "pooling": model.card["recipe"]["pooling"],
                "mean_f1": model.card["holdout"]["mean_f1"],
                "interval": model.card["holdout"]["interval"],
                "constant_f1": model.card["holdout"]["baselines"]["constant"],
                "holdout_businesses": model.card["holdout"]["businesses"],
            }
            for model in opened.models()
        ]
    return summary


def promote(model: str, store: Uri = defaults.STORE) -> Summary:
    """Make this model the one that serves. The next `rescore` or `predict` publishes its predictions."""
    with _command() as summary:
        opened = Store.open(store)
        opened.serve(opened.model(model))
        _note_state(summary, opened)
    return summary


def gc(store: Uri = defaults.STORE, *, grace_hours: int = defaults.GRACE_HOURS, dry_run: bool = False) -> Summary:
    """Merge small files, drop deleted photos, and delete files that have been out of use for `grace_hours`."""
    if not 0 <= grace_hours <= defaults.GRACE_HOURS:  # after a week, Delta forgets when a file fell out of use
        raise InputError(f"--grace-hours must be between 0 and {defaults.GRACE_HOURS}.")
    with _command() as summary:
        summary.chores, summary.dry_run = collect_garbage(Store.open(store), grace_hours, dry_run), dry_run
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
    nodes.require_lasting(file)
    if file.exists() and not file.info().is_file:
        raise InputError(f"{file} is a folder. Give --output a file name.")
    if file.name.lower() in kaggle.TABLES and file.exists():
        raise InputError(f"{file} is one of the source's tables. Give --output another name.")
    return file


def _open_for_workers(uri: Uri, create: bool = False) -> Store:
    nodes.require_lasting(Location.parse(uri))
    store = Store.open(uri, create)
    nodes.require_shared(store.root, writable=True)
    return store


def _ingest(
    summary: Summary, data: Uri, uri: Uri, max_rejected_share: float, allow_shrink: bool
) -> tuple[Store, Catalog]:
    source = kaggle.read_kaggle(Location.parse(data))
    store = _open_for_workers(uri, create=True)
    nodes.require_shared(source.root, writable=False)
    ingested = ingesting.ingest(store, source, max_rejected_share, allow_shrink)
    summary.files_read, summary.photos_rejected = ingested.files_read, ingested.rejected
    return store, _note_totals(summary, store, ingested.catalog)


def _score(summary: Summary, store: Store, catalog: Catalog, model: Model, plan: Plan) -> Table:
    scored = scoring.score(store, catalog, model.network, plan)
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


def _note_state(summary: Summary, store: Store) -> None:
    catalog = _note_totals(summary, store, Catalog.open(store.root))
    if store.serving_id():
        model, published = _note_model(summary, store, store.model()), store.predictions()
        catalog = catalog.within(published.marker("photo_budget") or None)
        summary.photos_unscored = len(absent_from(store.scores(model.network.id), catalog.photos))
        summary.predictions = str(published.folder) if published.version else None
        summary.predictions_current = predicting.is_current(published, catalog, model)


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
