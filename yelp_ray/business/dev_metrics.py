"""A network's metrics on the dev businesses, computed after each epoch."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from yelp_ray.business.metrics import f1_per_label, log_loss_per_row, mean_f1
from yelp_ray.business.pooling import reduce_bags
from yelp_ray.business.thresholds import fit_thresholds

PROOF_STANDARD_ERRORS = 2.0


@dataclass
class DevMetrics:
    loss: float
    photo_f1: float
    business_f1: float
    label_f1: list[float]
    business_loss: float
    """The mean loss of a business's photos, averaged over businesses."""
    photos: int

    def as_record(self) -> dict[str, Any]:
        """The metrics, under the keys that a model's history uses."""
        return {
            "dev_loss": self.loss,
            "dev_business_loss": self.business_loss,
            "dev_photos": self.photos,
            "photo_f1": self.photo_f1,
            "business_f1": self.business_f1,
            "label_f1": self.label_f1,
        }


def dev_metrics(probabilities: np.ndarray, business: np.ndarray, truth: np.ndarray) -> DevMetrics:
    """`business` is each photo's row in `truth`. Each F1 is taken at its best single threshold."""

    def decide(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return scores > fit_thresholds(scores, truth, "single")

    photo_truth, photos = truth[business], np.arange(len(business))
    losses = log_loss_per_row(probabilities, photo_truth)
    pooled = reduce_bags(business, photos, probabilities, "mean")
    business_truth = truth[pooled.bags]
    decisions = decide(pooled.values, business_truth)
    return DevMetrics(
        loss=float(losses.mean()),
        photo_f1=mean_f1(decide(probabilities, photo_truth), photo_truth),
        business_f1=mean_f1(decisions, business_truth),
        label_f1=f1_per_label(decisions, business_truth).tolist(),
        business_loss=float(reduce_bags(business, photos, losses[:, None], "mean").values.mean()),
        photos=len(photos),
    )


def is_proven_better(losses: np.ndarray, rival_losses: np.ndarray, groups: np.ndarray) -> bool:
    """A paired test: whether the mean loss on the same businesses is significantly below the rival's."""
    gains = reduce_bags(groups, np.arange(len(groups)), (rival_losses - losses)[:, None], "mean").values
    return len(gains) > 1 and bool(gains.mean() > PROOF_STANDARD_ERRORS * gains.std(ddof=1) / np.sqrt(len(gains)))
