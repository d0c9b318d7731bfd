"""Whether the serving model is still as good as on its training day, and the photos still like those that it knows."""

from typing import Any

import numpy as np
import pandas as pd

from yelp_ray.business.metrics import f1_per_business
from yelp_ray.common.defaults import MIN_ANSWERS_TO_VALIDATE
from yelp_ray.common.hashing import photo_prefixes
from yelp_ray.common.summary import Facts
from yelp_ray.predict.unseen import Unseen, unseen_predictions
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.models import Model
from yelp_ray.store.scores import read_scores
from yelp_ray.store.table import Table
from yelp_ray.validation import novelty
from yelp_ray.validation.intervals import f1_figures, has_fallen
from yelp_ray.validation.promise import is_broken, promise_figures

F1 = dict[str, Any] | None


def health(scores: Table, catalog: Catalog, model: Model) -> Facts:
    return _quality(scores, catalog, model) | {"new_photos": _new_photos(scores, catalog, model)}


def _quality(scores: Table, catalog: Catalog, model: Model) -> Facts:
    known, was_measured = catalog.truth.reindex(columns=model.labels), bool(model.card["holdout"])
    # The training day's labels, so that the two figures compare. A model that had none takes those it can by now.
    is_checked = ~known.columns.isin(model.unvalidated) if was_measured else known.count() >= MIN_ANSWERS_TO_VALIDATE
    [unseen] = unseen_predictions(catalog, (scores, model))
    truth = np.where(np.asarray(is_checked) & unseen.is_fair[:, None], known.to_numpy(float), np.nan)
    if not (current := _f1(unseen.decisions, truth, catalog)):
        return {"current_businesses": 0}

    # Old and new businesses are tested apart, since thousands of old ones would hide how the new ones fare.
    old, new = (np.where(rows[:, None], truth, np.nan) for rows in (~unseen.is_new, unseen.is_new))
    tests = [_old_then_and_now(old, unseen, catalog, model)]
    if since := _f1(unseen.decisions, new, catalog):
        # F1 depends on which labels are known, so the old ones are masked as the new ones are.
        masked = np.where(np.resize(np.isnan(truth[unseen.is_new]), truth.shape), np.nan, old)
        tests.append((_f1(unseen.decisions, masked, catalog) or model.card["holdout"], since))
    has_lost_f1 = any(has_fallen(now, before) for before, now in tests if now and before)

    answers = model.head.answers(unseen.probabilities, unseen.decisions, photos=1)
    targets = np.array([model.promise.get(label, {}).get("target") for label in model.labels], float)
    broken = np.any([is_broken(answers, some, catalog.groups, targets) for some in (old, new)], axis=0)
    return {
        "current_f1": current["mean_f1"],
        "current_interval": current["interval"],
        "current_businesses": current["businesses"],
        "current_precision": promise_figures(answers, np.where(np.isnan(targets), np.nan, truth))["precision"],
        "broken_promises": known.columns[broken].to_list(),
        "labelled_since_training": since,
        "got_worse": has_lost_f1 or bool(broken.any()) if was_measured else None,
    }


def _old_then_and_now(truth: np.ndarray, unseen: Unseen, catalog: Catalog, model: Model) -> tuple[F1, F1]:
    """Over the answers that are known on both days."""
    if not (record := model.validation):
        return model.card["holdout"], _f1(unseen.decisions, truth, catalog)
    rows = record.folds.rows_of(catalog.truth.index.to_list())
    then, decided = (pd.DataFrame(x).reindex(rows).to_numpy(float) for x in (record.truth, record.decisions))
    # Training used all photos. What a budget costs is no decay, and retraining would not mend it.
    decided, unknown = unseen.decisions if catalog.photo_budget else decided == 1, np.isnan(then + truth)
    return (
        _f1(decided, np.where(unknown, np.nan, then), catalog),
        _f1(unseen.decisions, np.where(unknown, np.nan, truth), catalog),
    )


def _f1(decisions: np.ndarray, truth: np.ndarray, catalog: Catalog) -> F1:
    rows = ~np.isnan(truth).all(axis=1)
    return f1_figures(f1_per_business(decisions, truth)[rows], catalog.groups[rows]) if rows.any() else None


def _new_photos(scores: Table, catalog: Catalog, model: Model) -> dict[str, Any] | None:
    """Those that have come since the model was made."""
    if not (model.validation and model.validation.familiar):
        return None
    photos = catalog.photos[~np.isin(photo_prefixes(catalog.photos.to_list()), model.validation.old_photos)]
    if photos.empty:
        return None
    embeddings = read_scores(scores, photos.sort_values()[: novelty.MAX_PHOTOS].to_series(), "embedding")
    return {"photos": len(photos), **model.validation.familiar.figures(embeddings)}
