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
    f1, has_answer = f1_per_business(unseen.decisions, truth), ~np.isnan(truth).all(axis=1)
    fair, new = unseen.is_fair & has_answer, unseen.is_new & has_answer
    if not fair.any():
        return {"current_businesses": 0}

    current = f1_figures(f1[fair], catalog.groups[fair])
    # On their own too, since thousands of old businesses would hide how the new ones fare.
    since = f1_figures(f1[new], catalog.groups[new]) if new.any() else None
    answers = model.head.answers(unseen.probabilities, unseen.decisions, fair)
    promised = np.where(known.columns.isin(model.promise), truth, np.nan)
    return {
        "current_f1": current["mean_f1"],
        "current_interval": current["interval"],
        "current_businesses": current["businesses"],
        "current_precision": promise_figures(answers[fair], promised[fair])["precision"],
        "labelled_since_training": since,
        "got_worse": on_training_day and any(has_fallen(now, on_training_day) for now in (current, since) if now),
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
