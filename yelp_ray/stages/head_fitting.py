"""Fitting and judging the business head, from stored scores alone."""

from typing import Any

import numpy as np

from yelp_ray.business import quality
from yelp_ray.business.head import BusinessHead, fit_head
from yelp_ray.business.metrics import mean_f1
from yelp_ray.business.pooling import Pooled, with_sub_bags
from yelp_ray.lookup import positions
from yelp_ray.recipes.schema import Recipe
from yelp_ray.stages.pool import pool
from yelp_ray.stages.training_data import TrainingData
from yelp_ray.store.models import StoredNetwork
from yelp_ray.store.scores import score_matrix
from yelp_ray.store.table import Table


def fit_business_head(
    data: TrainingData, recipe: Recipe, network: StoredNetwork, scores: Table
) -> tuple[BusinessHead, dict[str, Any]]:
    """The head, and the figures for the model's card."""
    truth, split = data.truth.to_numpy(np.float64), data.split(recipe)
    businesses = np.arange(len(truth))
    pooled = pool(scores, with_sub_bags(data.pairs, len(truth)), recipe.pooling)

    # A network's scores of its own training photos are too good to set thresholds on.
    # Only embeddings from a backbone that stayed frozen are as fair for them as for any photo.
    is_fair = recipe.pooling == "embedding" and not any(member["fine_tuned"] for member in network.card["members"])
    unseen = ~split.holdout if is_fair else split.dev
    judges = split.train if recipe.fit_on == "training" else unseen

    def fit_and_predict(learners: np.ndarray) -> tuple[BusinessHead, np.ndarray, np.ndarray]:
        head = fit_head(recipe.pooling, recipe.thresholds, pooled, truth, learners, judges & learners)
        evidence = Pooled(businesses, pooled.counts[businesses], head.evidence(pooled.values[businesses]))
        return head, *head.predict(evidence, len(truth))

    # To compare heads on dev, each half of it is decided by a head that has not seen that half.
    dev_decisions = np.zeros(truth.shape, bool)
    for parity in (0, 1):
        half = split.dev & (np.cumsum(split.dev) % 2 == parity)
        dev_decisions[half] = fit_and_predict(~split.holdout & ~half)[2][half]

    head, probabilities, decisions = fit_and_predict(~split.holdout)
    photo_scores = scores.read(["photo", "probabilities"])
    rows = positions(data.pairs["photo"], photo_scores["photo"])
    photo_probabilities, owners = score_matrix(photo_scores, "probabilities")[rows], data.pairs["business"].to_numpy()
    return head, {
        "businesses": {name: int(mask.sum()) for name, mask in vars(split).items()},
        "thresholds": head.thresholds.tolist(),
        "holdout": quality.holdout_figures(probabilities, decisions, pooled.counts[businesses], truth, split),
        "dev_f1": mean_f1(dev_decisions[split.dev], truth[split.dev]),
        "dev_baselines": quality.baseline_figures(truth[split.train], truth[split.dev]),
        "business_level": quality.level_figures(probabilities, businesses, truth, split, head.thresholds),
        "photo_level": quality.level_figures(photo_probabilities, owners, truth, split, None),
    }
