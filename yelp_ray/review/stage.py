"""Review: choose the questions whose answers would help most, from stored scores. No photo is read."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from yelp_ray.business.head import answer_words
from yelp_ray.common.errors import InputError
from yelp_ray.common.hashing import uniform
from yelp_ray.common.progress import log
from yelp_ray.common.summary import Facts
from yelp_ray.predict.unseen import unseen_predictions
from yelp_ray.review.order import labelling_order, suspect_answers
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.models import Model
from yelp_ray.store.reviews import read_reviews
from yelp_ray.store.scores import business_links, reduce_scores, scored_pairs
from yelp_ray.store.store import Store
from yelp_ray.store.table import Table

MAX_ROWS = 500
# Samples of the businesses without and with answers. The order costs the square of the first.
MAX_CANDIDATES, MAX_LABELLED = 2_000, 10_000


@dataclass
class Review:
    suspects: pd.DataFrame
    """`business` (a row of the catalog), `business_id`, `label`, `known` and `probability`."""
    to_label: pd.DataFrame
    """`business`, `business_id`, `photos`, and the `labels` that it has no answer for."""

    def facts(self) -> Facts:
        return {name: rows.drop(columns="business").to_dict("records") for name, rows in vars(self).items()}


def review(store: Store, catalog: Catalog, model: Model, top: int) -> Review:
    if not 0 < top <= MAX_ROWS:
        raise InputError(f"--top must be between 1 and {MAX_ROWS}.")
    scores = store.scores(model.network.id)
    truth = catalog.truth.reindex(columns=model.reviewable_labels(catalog.truth.columns.to_list()))
    pairs = scored_pairs(scores, catalog.pairs)
    cure = f"Run `yelp-ray score --model {model.id}`"
    if pairs.empty:
        raise InputError(f"No business's photos are scored. {cure}.")
    if left_out := catalog.pairs["business"].nunique() - pairs["business"].nunique():
        log.warning("review: %s businesses are left out, as their photos are not scored. %s.", f"{left_out:,}", cure)
    return Review(_suspects(store, scores, catalog, model, top), _to_label(scores, pairs, truth, top))


def _suspects(store: Store, scores: Table, catalog: Catalog, model: Model, top: int) -> pd.DataFrame:
    """An answer that a review has given or confirmed is not asked again."""
    truth, [unseen] = catalog.truth.reindex(columns=model.labels), unseen_predictions(catalog, (scores, model))
    reviewed = read_reviews(store.root).pivot(index="business_id", columns="label", values="answer").reindex_like(truth)
    answers = np.where(unseen.is_scored[:, None] & (reviewed != truth), truth, np.nan)
    rows, columns = suspect_answers(unseen.probabilities, answers, top)
    return pd.DataFrame(
        {
            "business": rows,
            "business_id": truth.index[rows],
            "label": truth.columns[columns],
            "known": answer_words(answers[rows, columns]),
            "probability": unseen.probabilities[rows, columns],
        }
    )


def _to_label(scores: Table, pairs: pd.DataFrame, truth: pd.DataFrame, top: int) -> pd.DataFrame:
    """Businesses with no answer at all or, if they are too few, also those that lack some."""
    owners = np.sort(pairs["business"].unique())
    owners = owners[np.argsort(uniform(truth.index[owners], "review"), kind="stable")]
    missing = truth.isna().to_numpy()
    is_open = missing.all(axis=1) if missing[owners].all(axis=1).sum() >= top else missing.any(axis=1)
    sample = [*owners[is_open[owners]][:MAX_CANDIDATES], *owners[~is_open[owners]][:MAX_LABELLED]]
    rows = photos = np.empty(0, int)
    if is_open[owners].any():
        pairs = pairs[pairs["business"].isin(sample)]
        links = business_links(scores, pairs)
        pooled = reduce_scores(scores.folder, links, "embedding", "mean")
        order = labelling_order(pooled, ~is_open[pooled.bags], top)
        rows, photos = pooled.bags[order], pooled.counts[order]
    labels = [truth.columns[missing[row]].to_list() for row in rows]
    return pd.DataFrame({"business": rows, "business_id": truth.index[rows], "photos": photos, "labels": labels})
