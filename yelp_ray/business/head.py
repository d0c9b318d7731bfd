"""The business head: from the scores of a business's photos to its labels."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from yelp_ray.business.calibration import calibrate, slopes
from yelp_ray.business.pooling import Pooled, Reduction, reduce_bags
from yelp_ray.business.probe import Probe

Pooling = Literal["embedding", "mean", "max"]


def answer_words(answers: np.ndarray, unknown: str | None = "unsure") -> np.ndarray:
    return np.array(["no", "yes", unknown], object)[np.nan_to_num(answers, nan=2).astype(int)]


def reduction_of(pooling: Pooling) -> Reduction:
    return "max" if pooling == "max" else "mean"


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
    # Only with a frozen backbone, which stores embeddings but no probabilities.
    probe_weights: np.ndarray | None = None
    probe_bias: np.ndarray | None = None
    # Only with a promise of precision. They are NaN for a label that has none.
    yes_above: np.ndarray | None = None
    no_below: np.ndarray | None = None

    @property
    def probe(self) -> Probe | None:
        if self.probe_weights is None or self.probe_bias is None:
            return None
        return Probe(self.probe_weights, self.probe_bias)

    @property
    def column(self) -> str:
        """Which of a photo's stored scores the head reads."""
        return "embedding" if self.pooling == "embedding" or self.probe else "probabilities"

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {name: np.ascontiguousarray(x) for name, x in vars(self).items() if isinstance(x, np.ndarray)}

    @classmethod
    def from_arrays(cls, pooling: Pooling, arrays: dict[str, np.ndarray]) -> "BusinessHead":
        return cls(pooling, **arrays)

    def evidence(self, photo_scores: np.ndarray) -> np.ndarray:
        """Each photo's score for each label, computed from its stored `column`."""
        if self.projection is not None:
            return photo_scores @ self.projection + self.offset
        return self.probe(photo_scores) if self.probe else photo_scores

    def predict(self, evidence: Pooled, businesses: int) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities and decisions. A business without a bag gets the base rates and the constant answer."""
        probabilities = np.tile(self.base_rates, (businesses, 1))
        decisions = np.tile(self.constant_answer, (businesses, 1))
        seen = self.probabilities(evidence.values, evidence.counts)
        probabilities[evidence.bags], decisions[evidence.bags] = seen, seen > self.thresholds
        return probabilities, decisions

    def predict_one(self, evidence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Like `predict`, for one business. `evidence` has a row for each of its photos."""
        rows = np.arange(len(evidence))
        probabilities, decisions = self.predict(reduce_bags(0 * rows, rows, evidence, reduction_of(self.pooling)), 1)
        return probabilities[0], decisions[0]

    def answers(self, probabilities: np.ndarray, decisions: np.ndarray, photos: np.ndarray | int) -> np.ndarray:
        """What is published: 1, 0, or NaN for unsure. Without a promise, these are the decisions that maximise F1."""
        if self.yes_above is None or self.no_below is None:
            return decisions.astype(float)
        promised = np.select([probabilities > self.yes_above, probabilities < self.no_below], [1, 0], np.nan)
        # The promise was tested on businesses with photos, and says nothing of the base rates that others get.
        promised[np.equal(photos, 0)] = np.nan
        return np.where(np.isnan(self.yes_above), decisions, promised)

    def probabilities(self, pooled_evidence: np.ndarray, photos: np.ndarray) -> np.ndarray:
        if self.calibration is None or self.halfway is None:
            return pooled_evidence
        return calibrate(pooled_evidence, photos, self.calibration, self.halfway)

    def directions(self, photos: int) -> np.ndarray:
        """One column for each label: the direction in a photo's stored scores that makes the label more likely."""
        if self.projection is None or self.calibration is None or self.halfway is None:
            return self.probe.weights if self.probe else np.eye(len(self.thresholds))
        return self.projection @ slopes(photos, self.calibration, self.halfway)
