"""The business head: from the scores of a business's photos to its labels."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from yelp_ray.business.calibration import calibrate, fit_calibration, slopes
from yelp_ray.business.metrics import best_constant_answer, label_rates
from yelp_ray.business.pooling import Pooled, Reduction, reduce_bags
from yelp_ray.business.ridge import fit_ridge
from yelp_ray.business.thresholds import Method, fit_thresholds

Pooling = Literal["embedding", "mean", "max"]


def reduction_of(pooling: Pooling) -> Reduction:
    return "max" if pooling == "max" else "mean"


def column_of(pooling: Pooling) -> str:
    """Which of a photo's scores the head reads."""
    return "embedding" if pooling == "embedding" else "probabilities"


@dataclass
class BusinessHead:
    pooling: Pooling
    thresholds: np.ndarray
    base_rates: np.ndarray
    constant_answer: np.ndarray
    # Only with embedding pooling. The head is linear, so photos are projected first and pooled after:
    # the groupby then moves one number for each label, and not a whole embedding.
    projection: np.ndarray | None = None
    offset: np.ndarray | None = None
    calibration: np.ndarray | None = None
    halfway: np.ndarray | None = None

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {name: np.ascontiguousarray(x) for name, x in vars(self).items() if isinstance(x, np.ndarray)}

    @classmethod
    def from_arrays(cls, pooling: Pooling, arrays: dict[str, np.ndarray]) -> "BusinessHead":
        return cls(pooling, **arrays)

    def evidence(self, photo_scores: np.ndarray) -> np.ndarray:
        """What each photo says about each label, from its embedding or probabilities as `pooling` has it."""
        return photo_scores if self.projection is None else photo_scores @ self.projection + self.offset

    def predict(self, evidence: Pooled, businesses: int) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities and decisions. A business without a bag gets the base rates and the constant answer."""
        probabilities = np.tile(self.base_rates, (businesses, 1))
        decisions = np.tile(self.constant_answer, (businesses, 1))
        seen = self.probabilities(evidence.values, evidence.counts)
        probabilities[evidence.bags], decisions[evidence.bags] = seen, seen > self.thresholds
        return probabilities, decisions

    def predict_one(self, evidence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `predict`, from the evidence of each of one business's photos."""
        rows = np.arange(len(evidence))
        probabilities, decisions = self.predict(reduce_bags(0 * rows, rows, evidence, reduction_of(self.pooling)), 1)
        return probabilities[0], decisions[0]

    def probabilities(self, pooled_evidence: np.ndarray, photos: np.ndarray) -> np.ndarray:
        if self.calibration is None or self.halfway is None:
            return pooled_evidence
        return calibrate(pooled_evidence, photos, self.calibration, self.halfway)

    def directions(self, photos: int) -> np.ndarray:
        """For each label, the column by which a photo's scores speak for it."""
        if self.projection is None or self.calibration is None or self.halfway is None:
            return np.eye(len(self.thresholds))
        return self.projection @ slopes(photos, self.calibration, self.halfway)


def fit_head(
    pooling: Pooling,
    method: Method,
    pooled: Pooled,
    truth: np.ndarray,
    learners: np.ndarray,
    judges: np.ndarray,
) -> BusinessHead:
    """Fit on the bags of `with_sub_bags`. `learners` and `judges` are masks over the rows of `truth`.

    Learners teach the projection. Judges, who are among them, set its penalty, the calibration and the
    thresholds, each from a fit that left that business out.
    """
    owners = pooled.bags % len(truth)
    is_whole = pooled.bags < len(truth)
    judged = judges[owners]
    scores, linear = pooled.values[judged], {}
    if pooling == "embedding":
        taught = is_whole & learners[owners]
        ridge = fit_ridge(
            pooled.values[taught],
            truth[owners[taught]],
            pooled.counts[taught],
            judged[taught],
            bags=scores,
            bag_owners=np.searchsorted(owners[taught], owners[judged]),
        )
        # A business's sub-bags together weigh as much as the business.
        sub_bags = np.maximum(np.bincount(owners)[owners] - 1, 1)
        weights = np.where(is_whole, 1, 1 / sub_bags)[judged]
        counts = pooled.counts[judged]
        calibration, halfway = fit_calibration(ridge.left_out_scores, counts, truth[owners[judged]], weights)
        scores = calibrate(ridge.left_out_scores, counts, calibration, halfway)
        linear = {
            "projection": ridge.projection,
            "offset": ridge.offset,
            "calibration": calibration,
            "halfway": halfway,
        }

    thresholds = fit_thresholds(scores[is_whole[judged]], truth[owners[judged & is_whole]], method)
    known = truth[learners]
    thresholds[np.isnan(known).all(axis=0)] = 1  # nothing was learnt about it, so it is never claimed
    return BusinessHead(pooling, thresholds, label_rates(known), best_constant_answer(known), **linear)
