"""What most summaries say about the store and the model."""

from yelp_ray.common.summary import Summary
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.models import Model
from yelp_ray.store.store import Store


def note_totals(summary: Summary, store: Store, catalog: Catalog) -> Catalog:
    summary.store, summary.synthetic = str(store.root), catalog.is_synthetic or None
    summary.photos, summary.rejects = len(catalog.photos), catalog.rejects.count()
    summary.businesses, summary.businesses_labelled = len(catalog.truth), int(catalog.labelled.sum())
    return catalog


def note_model(summary: Summary, store: Store, model: Model) -> Model:
    holdout = model.card["holdout"]
    summary.model, summary.serving = model.id, store.serving_id()
    summary.mean_f1, summary.interval = holdout["mean_f1"], holdout["interval"]
    summary.constant_f1, summary.holdout_businesses = holdout["baselines"]["constant"], holdout["businesses"]
    return model
