"""Whether the serving model is still as good as on its training day, and the photos still like those that it knows."""

from typing import Any

import numpy as np

from yelp_ray.business.metrics import f1_per_business
from yelp_ray.common.defaults import MIN_ANSWERS_TO_VALIDATE
from yelp_ray.common.hashing import photo_prefixes
from yelp_ray.common.summary import Facts
from yelp_ray.predict.unseen import unseen_predictions
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.models import Model
from yelp_ray.store.scores import read_scores
from yelp_ray.store.table import Table
from yelp_ray.validation import novelty
from yelp_ray.validation.intervals import f1_figures, has_fallen
from yelp_ray.validation.promise import promise_figures


def health(scores: Table, catalog: Catalog, model: Model) -> Facts:
    return _quality(scores, catalog, model) | {"new_photos": _new_photos(scores, catalog, model)}


def _quality(scores: Table, catalog: Catalog, model: Model) -> Facts:
    known, on_training_day = catalog.truth.reindex(columns=model.labels), model.card["holdout"]
    # The training day's labels, so that the two figures compare. A model that had none takes those it can by now.
    is_checked = ~known.columns.isin(model.unvalidated) if on_training_day else known.count() >= MIN_ANSWERS_TO_VALIDATE
    truth, unseen = np.where(is_checked, known.to_numpy(float), np.nan), unseen_predictions(scores, catalog, model)

    def f1_of(rows: np.ndarray, answers: np.ndarray = truth) -> dict[str, Any] | None:
        rows = rows & ~np.isnan(answers).all(axis=1)
        return (
            f1_figures(f1_per_business(unseen.decisions, answers)[rows], catalog.groups[rows]) if rows.any() else None
        )

    if not (current := f1_of(unseen.is_fair)):
        return {"current_businesses": 0}
    # Old and new businesses are tested apart, since thousands of old ones would hide how the new ones fare.
    is_old, since = unseen.is_fair & ~unseen.is_new, f1_of(unseen.is_new)
    tests = [(f1_of(is_old), on_training_day)]
    if since:
        # F1 depends on which labels are known, so the old ones are masked as the new ones are.
        masks = np.resize(np.isnan(truth[unseen.is_new]), truth.shape)
        tests.append((since, f1_of(is_old, np.where(masks, np.nan, truth)) or on_training_day))
    answers = model.head.answers(unseen.probabilities, unseen.decisions, photos=1)
    promised = np.where(known.columns.isin(model.promise) & unseen.is_fair[:, None], truth, np.nan)
    return {
        "current_f1": current["mean_f1"],
        "current_interval": current["interval"],
        "current_businesses": current["businesses"],
        "current_precision": promise_figures(answers, promised)["precision"],
        "labelled_since_training": since,
        "got_worse": on_training_day and any(has_fallen(now, before) for now, before in tests if now and before),
    }


def _new_photos(scores: Table, catalog: Catalog, model: Model) -> dict[str, Any] | None:
    """Those that have come since the model was made."""
    if not (model.validation and model.validation.familiar):
        return None
    photos = catalog.photos[~np.isin(photo_prefixes(catalog.photos.to_list()), model.validation.old_photos)]
    if photos.empty:
        return None
    embeddings = read_scores(scores, photos.sort_values()[: novelty.MAX_PHOTOS].to_series(), "embedding")
    return {"photos": len(photos), **model.validation.familiar.figures(embeddings)}
