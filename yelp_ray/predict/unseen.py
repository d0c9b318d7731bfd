"""A model's predictions from today's photos, each made by a head that never saw that business. No Ray."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from yelp_ray.business.head import BusinessHead, reduction_of
from yelp_ray.business.pooling import Pooled
from yelp_ray.business.split import split_businesses
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.models import Model
from yelp_ray.store.photos import locate
from yelp_ray.store.scores import reduce_scores, scored_pairs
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


def unseen_predictions(scores: Table, catalog: Catalog, model: Model) -> Unseen:
    judges, heads = judges_of(catalog, model)
    heads, chosen = [*heads, model.head], np.where(np.isin(judges, (NEW, NO_JUDGE)), len(heads), judges)
    probabilities, decisions = np.zeros((2, len(judges), len(model.labels)))
    is_scored = np.zeros(len(judges), bool)
    for number, evidence in enumerate(pooled_evidence(scores, catalog.labelled_pairs[0], heads)):
        is_scored[evidence.bags], rows = True, chosen == number
        probabilities[rows], decisions[rows] = (x[rows] for x in heads[number].predict(evidence, len(judges)))
    return Unseen(
        probabilities, decisions > 0, is_scored, is_scored & (judges != NO_JUDGE), is_scored & (judges == NEW)
    )


def pooled_evidence(scores: Table, pairs: pd.DataFrame, heads: Sequence[BusinessHead]) -> list[Pooled]:
    """For each head of one model, from one pass over the scores. Businesses with an unscored photo are left out."""
    if (pairs := scored_pairs(scores, pairs)).empty:
        return []
    links = locate(scores, pairs["photo"]).assign(bag=pairs["business"].to_numpy(np.int64))

    def evidence_of_each(stored: np.ndarray) -> np.ndarray:
        widened = stored.astype(float)  # once, and not in each head's product
        return np.hstack([head.evidence(widened) for head in heads])

    pooled = reduce_scores(scores.folder, links, heads[0].column, reduction_of(heads[0].pooling), evidence_of_each)
    return [Pooled(pooled.bags, pooled.counts, values) for values in np.hsplit(pooled.values, len(heads))]
