"""Fitting business heads on a store's embeddings, for benchmarks that need hundreds of fits."""

from dataclasses import dataclass

import numpy as np

import yelp_ray
from yelp_ray.business.cross_fit import HeadFit, HeadRows
from yelp_ray.business.head import BusinessHead
from yelp_ray.business.pooling import Pooled, reduce_bags, with_sub_bags
from yelp_ray.business.prior import Prior
from yelp_ray.common.hashing import uniform
from yelp_ray.store.scores import read_scores
from yelp_ray.store.store import Store
from yelp_ray.store.table import Table
from yelp_ray.train.data import TrainingData
from yelp_ray.validation.folds import FOLDS

Answers = tuple[np.ndarray, np.ndarray]
"""Probabilities and decisions."""


@dataclass
class Sample:
    data: TrainingData
    scores: Table
    bags: Pooled

    @classmethod
    def embedded(cls, source: str, uri: str, recipe: str, describe: str = "none") -> "Sample":
        model = yelp_ray.run(source, uri, recipe=recipe, describe=describe, settings={"epochs": 0}).model
        store = Store.open(uri)
        data = TrainingData.of(store.catalog(), store.card().descriptions)
        scores = store.scores(store.model(model).network.id)
        members = with_sub_bags(data.pairs, np.ones(len(data.truth), bool))
        embeddings = read_scores(scores, members["photo"], "embedding")
        return cls(data, scores, reduce_bags(members["bag"].to_numpy(), np.arange(len(members)), embeddings, "mean"))

    @property
    def truth(self) -> np.ndarray:
        return self.data.truth.to_numpy(float)

    @property
    def businesses(self) -> Pooled:
        return Pooled(*(rows[: len(self.truth)] for rows in vars(self.bags).values()))

    def folds(self, salt: str) -> np.ndarray:
        return (uniform(self.data.anchors, salt) * FOLDS).astype(int)

    def fit(self, labelled: np.ndarray, prior: Prior | None = None) -> BusinessHead:
        rows = HeadRows(labelled, labelled, np.zeros_like(labelled), self.data.groups)
        return HeadFit("embedding", "bagged", self.bags, self.truth, rows, prior).head

    def predict(self, head: BusinessHead) -> Answers:
        whole = self.businesses
        return head.predict(Pooled(whole.bags, whole.counts, head.evidence(whole.values)), len(whole.bags))
