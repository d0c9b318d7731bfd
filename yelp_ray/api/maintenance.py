"""The commands that look after a store."""

from yelp_ray.cluster.plan import make_plan
from yelp_ray.cluster.session import session
from yelp_ray.common import defaults
from yelp_ray.common.errors import InputError
from yelp_ray.common.summary import Facts, Summary, timed
from yelp_ray.predict.stage import is_current
from yelp_ray.recipes import Overrides, load_resources
from yelp_ray.store.gc.collect import collect_garbage
from yelp_ray.store.location import Location, Uri
from yelp_ray.store.nights import last_health, last_night
from yelp_ray.store.photos import absent_from
from yelp_ray.store.store import Store


@timed
@session()
def status(store: Uri = defaults.STORE, *, settings: Overrides = None) -> Summary:
    """What the store holds, what is left to do, and where the work would run."""
    root, plan = Location.parse(store), make_plan(load_resources(settings)).describe(defaults.TRIALS)
    # The plan is of use before the first run too.
    return Summary.of({"store": str(root), "plan": plan}, state(Store.open(store)) if root.exists() else {})


@timed
def gc(store: Uri = defaults.STORE, *, grace_hours: int = defaults.GRACE_HOURS, dry_run: bool = False) -> Summary:
    """Merge small files, drop deleted photos, and delete files that have been out of use for `grace_hours`."""
    if not 0 <= grace_hours <= defaults.GRACE_HOURS:  # after a week, Delta forgets when a file fell out of use
        raise InputError(f"--grace-hours must be between 0 and {defaults.GRACE_HOURS}.")
    return Summary(chores=collect_garbage(Store.open(store), grace_hours, dry_run), dry_run=dry_run)


def state(store: Store) -> Facts:
    catalog, night = store.catalog(may_be_empty=True), last_night(store.root)
    facts = store.facts(catalog) | {
        "last_night": night and {key: night.get(key) for key in ("status", "started", "error")}
    }
    if not store.serving_id():
        return facts
    model, published = store.model(), store.predictions()
    budgeted = catalog.within(store.photo_budget())
    return {
        **facts,
        **store.model_facts(model, catalog),
        **last_health(store.root, model.id),
        "photos_unscored": len(absent_from(store.scores(model.network.id), budgeted.photos)),
        "predictions": str(published.folder) if published.version else None,
        "predictions_current": is_current(published, budgeted, model),
    }
