"""The commands that look after a store."""

from yelp_ray.api.notes import note_model, note_totals
from yelp_ray.api.steps import command
from yelp_ray.cluster.plan import make_plan
from yelp_ray.common import defaults
from yelp_ray.common.errors import InputError
from yelp_ray.common.summary import Summary
from yelp_ray.predict.stage import is_current
from yelp_ray.recipes import Overrides, load_resources
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.gc import collect_garbage
from yelp_ray.store.location import Location, Uri
from yelp_ray.store.photos import absent_from
from yelp_ray.store.store import Store


def status(store: Uri = defaults.STORE, *, settings: Overrides = None) -> Summary:
    """What the store holds, what is left to do, and where the work would run."""
    with command() as summary:
        summary.plan = make_plan(load_resources(settings)).describe(defaults.TRIALS)
        summary.store = str(root := Location.parse(store))
        if root.exists():  # the plan is of use before the first run too
            _note_state(summary, Store.open(store))
    return summary


def models(store: Uri = defaults.STORE) -> Summary:
    """The store's models, oldest first, with their held-out figures."""
    with command() as summary:
        opened = Store.open(store)
        summary.serving = opened.serving_id()
        summary.models = [model.overview(summary.serving) for model in opened.models()]
    return summary


def promote(model: str, store: Uri = defaults.STORE) -> Summary:
    """Make this model the one that serves. The next `rescore` or `predict` publishes its predictions."""
    with command() as summary:
        opened = Store.open(store)
        opened.serve(opened.model(model))
        _note_state(summary, opened)
    return summary


def gc(store: Uri = defaults.STORE, *, grace_hours: int = defaults.GRACE_HOURS, dry_run: bool = False) -> Summary:
    """Merge small files, drop deleted photos, and delete files that have been out of use for `grace_hours`."""
    if not 0 <= grace_hours <= defaults.GRACE_HOURS:  # after a week, Delta forgets when a file fell out of use
        raise InputError(f"--grace-hours must be between 0 and {defaults.GRACE_HOURS}.")
    with command() as summary:
        summary.chores, summary.dry_run = collect_garbage(Store.open(store), grace_hours, dry_run), dry_run
    return summary


def _note_state(summary: Summary, store: Store) -> None:
    catalog = note_totals(summary, store, Catalog.open(store.root))
    if store.serving_id():
        model, published = note_model(summary, store, store.model()), store.predictions()
        catalog = catalog.within(store.photo_budget(model))
        summary.photos_unscored = len(absent_from(store.scores(model.network.id), catalog.photos))
        summary.predictions = str(published.folder) if published.version else None
        summary.predictions_current = is_current(published, catalog, model)
