"""A model's predictions from today's photos, each made by a head that never saw that business. No Ray."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from yelp_ray.business.head import BusinessHead
from yelp_ray.business.pooling import Pooled
from yelp_ray.business.split import split_businesses
from yelp_ray.predict.evidence import pooled_evidence
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.models import Model
from yelp_ray.store.table import Table
from yelp_ray.validation.folds import NEW, NO_JUDGE


@dataclass
class Unseen:
    """Rows are the catalog's businesses, and columns the model's labels. Only rows in `is_scored` are filled in."""

    probabilities: np.ndarray
    decisions: np.ndarray
    """Those that maximise F1, whatever the model promises."""
    is_scored: np.ndarray
    """Whether it has labels and photos, and all of those have scores."""
    is_fair: np.ndarray
    """Whether, besides, its head never saw it. The others are predicted by the model's own head, which did."""
    is_new: np.ndarray
    """Whether, besides, it got its labels after the model was made."""


def judges_of(catalog: Catalog, model: Model) -> tuple[np.ndarray, list[BusinessHead]]:
    """For each business, what `Folds.judges` says, and the heads of the folds."""
    ids, groups = catalog.truth.index.to_list(), catalog.groups
    if model.validation:
        return model.validation.folds.judges(ids, groups, catalog.labelled_pairs[0]), model.validation.folds.heads
    # A model of format 1 has no list of its businesses, but never saw a chain whose ids all fall into its holdout.
    recipe = model.card["recipe"]
    is_held_out = split_businesses(ids, recipe["dev_share"], recipe["holdout_share"], recipe["fold"]).holdout
    is_unseen = pd.Series(is_held_out).groupby(groups).transform("all").to_numpy()
    return np.where(is_unseen, 0, NO_JUDGE), [model.head]


def unseen_predictions(catalog: Catalog, *models: tuple[Table, Model]) -> list[Unseen]:
    """For each model, given with its scores."""
    judged = [judges_of(catalog, model) for _, model in models]
    heads = [(scores, [*of_folds, model.head]) for (scores, model), (_, of_folds) in zip(models, judged, strict=True)]
    evidence = pooled_evidence(catalog.labelled_pairs[0], heads)
    return [_unseen(judges, own, pooled) for (judges, _), (_, own), pooled in zip(judged, heads, evidence, strict=True)]


def _unseen(judges: np.ndarray, heads: list[BusinessHead], evidence: list[Pooled]) -> Unseen:
    """The last head is the model's own."""
    chosen = np.where(np.isin(judges, (NEW, NO_JUDGE)), len(heads) - 1, judges)
    probabilities, decisions = np.zeros((2, len(judges), len(heads[0].thresholds)))
    is_scored = np.zeros(len(judges), bool)
    for number, pooled in enumerate(evidence):
        is_scored[pooled.bags], rows = True, chosen == number
        probabilities[rows], decisions[rows] = (x[rows] for x in heads[number].predict(pooled, len(judges)))
    return Unseen(
        probabilities, decisions > 0, is_scored, is_scored & (judges != NO_JUDGE), is_scored & (judges == NEW)
    )
