"""The commands that list, compare and choose models."""

from yelp_ray.api.maintenance import state
from yelp_ray.cluster.nodes import open_shared_store
from yelp_ray.cluster.plan import make_plan
from yelp_ray.cluster.session import session
from yelp_ray.common import defaults
from yelp_ray.common.errors import InputError
from yelp_ray.common.summary import Summary, timed
from yelp_ray.compare import stage as compare_stage
from yelp_ray.recipes import Overrides, load_recipe, load_resources
from yelp_ray.store.location import Uri
from yelp_ray.store.naming import Naming
from yelp_ray.store.store import Store
from yelp_ray.train import stage as train_stage
from yelp_ray.train.described import check_recipe
from yelp_ray.train.tracking import Track, checked_trackers


@timed
def models(store: Uri = defaults.STORE) -> Summary:
    """The store's models, oldest first, with the figures of their training days."""
    opened = Store.open(store)
    return Summary(serving=opened.serving_id(), models=opened.overview_of_models())


def name(model: str, name: str | None = None, store: Uri = defaults.STORE, *, note: str | None = None) -> Summary:
    """Give a model a name, which then stands for its id, or a note. An empty text removes one."""
    if name is None and note is None:
        raise InputError('Give a name after the model\'s id, or --note "TEXT".')
    naming, opened = Naming(name, note), Store.open(store)
    opened.name_model(opened.model(model), naming)
    return models(store)


@timed
@session()
def compare(a: str, b: str | None = None, store: Uri = defaults.STORE, *, settings: Overrides = None) -> Summary:
    """Judge two models on the same businesses, with today's labels. Given one, judge it against the one that serves."""
    plan, opened = make_plan(load_resources(settings)), open_shared_store(store)
    pair = (opened.model(), opened.model(a)) if b is None else (opened.model(a), opened.model(b))
    compared = compare_stage.compare(opened, catalog := opened.catalog(), *pair, plan)
    return Summary.of(opened.facts(catalog), {"serving": opened.serving_id()}, compared.facts())


@timed
@session()
def promote(model: str, store: Uri = defaults.STORE, *, if_better: bool = False) -> Summary:
    """Make this model the one that serves. The next `rescore` or `predict` publishes its predictions."""
    opened = open_shared_store(store) if if_better else Store.open(store)
    chosen = opened.model(model)
    if not (if_better and opened.serving_id()):
        opened.serve(chosen)
        return Summary.of(state(opened), {"promoted": True})
    facts = compare_stage.promote_if_better(opened, opened.catalog(), chosen, make_plan(load_resources()))
    return Summary.of(state(opened), facts)


@timed
@session()
def retrain(
    store: Uri = defaults.STORE,
    *,
    settings: Overrides = None,
    name: str | None = None,
    note: str | None = None,
    track: Track = None,
) -> Summary:
    """The weekly job: train the serving model's recipe on today's labels, and promote the result if it is better."""
    naming, opened = Naming(name, note), open_shared_store(store)
    catalog, serving = opened.catalog(), opened.model()
    # Its own sentences too: the store remembers the last ones that somebody tried.
    recipe, descriptions = load_recipe("default", serving.asked_recipe | dict(settings or {})), serving.descriptions
    check_recipe(recipe, descriptions)
    plan, trackers = make_plan(recipe), checked_trackers(track)
    trained = train_stage.train(opened, catalog, recipe, plan, trackers, descriptions, remember_descriptions=False)
    opened.name_model(trained.model, naming)
    facts = compare_stage.promote_if_better(opened, catalog, trained.model, plan, trained.photos_scored)
    return Summary.of(opened.facts(catalog), opened.model_facts(trained.model, catalog), trained.facts(), facts)
