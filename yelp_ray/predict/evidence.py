"""Pooling stored scores for many heads at once. No Ray."""

from collections.abc import Sequence
from itertools import groupby, islice

import numpy as np
import pandas as pd

from yelp_ray.business.head import BusinessHead, reduction_of
from yelp_ray.business.pooling import Pooled
from yelp_ray.store.scores import business_links, reduce_scores, scored_pairs
from yelp_ray.store.table import Table

ModelHeads = tuple[Table, list[BusinessHead]]
"""A model's scores, and some of its heads."""


def pooled_evidence(pairs: pd.DataFrame, models: Sequence[ModelHeads]) -> list[list[Pooled]]:
    """For each head of each model. Businesses with an unscored photo are left out, and if all are, the list is empty.

    Reading the scores is most of the work, so neighbouring models that read the same ones share a pass.
    """
    evidence = []
    for _, neighbours in groupby(models, _what_is_read):
        tables, heads = zip(*neighbours, strict=True)
        pooled = iter(_one_pass(tables[-1], pairs, [head for own in heads for head in own]))
        evidence += [list(islice(pooled, len(own))) for own in heads]
    return evidence


def _what_is_read(model: ModelHeads) -> tuple[object, ...]:
    scores, [head, *_] = model
    return scores.folder, head.column, reduction_of(head.pooling)


def _one_pass(scores: Table, pairs: pd.DataFrame, heads: list[BusinessHead]) -> list[Pooled]:
    if (pairs := scored_pairs(scores, pairs)).empty:
        return []
    links = business_links(scores, pairs)

    def evidence_of_each(stored: np.ndarray) -> np.ndarray:
        widened = stored.astype(float)  # once, and not in each head's product
        return np.hstack([head.evidence(widened) for head in heads])

    pooled = reduce_scores(scores.folder, links, heads[0].column, reduction_of(heads[0].pooling), evidence_of_each)
    ends = np.cumsum([len(head.thresholds) for head in heads[:-1]], dtype=int)
    return [Pooled(pooled.bags, pooled.counts, values) for values in np.hsplit(pooled.values, ends)]
