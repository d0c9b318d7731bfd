"""Checking that a store adds up, before `gc` trusts it to say what is no longer needed."""

from yelp_ray.store.catalog import Catalog
from yelp_ray.store.damage import damaged
from yelp_ray.store.photos import absent_from
from yelp_ray.store.store import Store, model_id_in
from yelp_ray.store.table import Table


def check_store(store: Store, catalog: Catalog) -> None:
    """Raises for the first part that is damaged."""
    catalog.check()
    photos = catalog.photo_table
    photos.check_files()
    if len(lost := absent_from(photos, catalog.photos)):
        raise damaged(photos.folder, f"lacks {len(lost):,} photos")

    models = {model.id: model for model in store.models()}
    if store.serving_id():
        store.model()
    published = store.predictions()
    published.check_files()
    store.decisions().check_files()
    for model in models.values():
        model.check_files()
        scores = store.scores(model.network.id)
        scores.check_files()
        if model_id_in(published) == model.id and _has_lost_commits(scores, published, catalog):
            raise damaged(scores.folder, "has lost a part of its Delta log")


def _has_lost_commits(scores: Table, published: Table, catalog: Catalog) -> bool:
    if scores.writes < published.marker("scores_writes"):
        return True
    # Delta takes an emptied commit for one that changed nothing, so its files would pass for unused.
    has_empty_commit = any(entry.size == 0 for entry in (scores.folder / "_delta_log").entries())
    return has_empty_commit and len(absent_from(scores, catalog.within(published.marker("photo_budget")).photos)) > 0
