"""Ranking photos by what is particular to each label, for `explain`, `search --label` and `review`.

Labels are correlated: on Yelp most follow one direction, from a casual lunch to a classy dinner. The photos at its two
ends are the strongest for every label at once, and so explain none. Each label's log-odds are therefore regressed on
the main direction of the other labels, and most of that part is taken out.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from yelp_ray.business.head import BusinessHead
from yelp_ray.store.scores import read_scores, sample_scores
from yelp_ray.store.table import Table

# Taking all of it out would leave only noise for a label that is little but the shared direction.
SHARED_PART_REMOVED = 0.6
SAMPLE_PHOTOS, TYPICAL_PHOTOS = 2_000, 8


class PhotoRanking:
    def __init__(self, scores: Table, head: BusinessHead) -> None:
        self._scores, self._head = scores, head
        evidence = head.evidence(sample := sample_scores(scores, head.column, SAMPLE_PHOTOS))
        log_odds = _log_odds(head.probabilities(evidence, np.full(len(evidence), TYPICAL_PHOTOS)))
        self._centre = log_odds.mean(axis=0)
        self._unmixing = unmixing(log_odds - self._centre)
        self._width = sample.shape[1]

    def stored(self, photos: pd.Series) -> np.ndarray:
        """What the head reads of each."""
        return read_scores(self._scores, photos, self._head.column) if len(photos) else np.empty((0, self._width))

    def scores(self, evidence: np.ndarray, business_sizes: np.ndarray) -> np.ndarray:
        """Above 0.5 if a business whose photos were all like this one would get the label. So for is never against."""
        alone = self._head.probabilities(evidence, business_sizes)
        particular = expit((_log_odds(alone) - self._centre) @ self._unmixing)
        return (particular + (alone > self._head.thresholds)) / 2

    def directions(self, business_size: int) -> np.ndarray:
        """Those of `BusinessHead.directions`, without their shared part."""
        return self._head.directions(business_size) @ self._unmixing


def unmixing(centred: np.ndarray) -> np.ndarray:
    """A matrix from log-odds to their particular parts. It leaves alone a label that follows no other."""
    covariance, identity = centred.T @ centred, np.eye(centred.shape[1])
    others = np.linalg.eigh(covariance).eigenvectors[:, -1:] * (1 - identity)
    moments = covariance @ others
    return identity - SHARED_PART_REMOVED * others * moments.diagonal() / (others * moments).sum(axis=0).clip(1e-9)


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    return logit(probabilities.astype(float).clip(1e-9, 1 - 1e-9))
