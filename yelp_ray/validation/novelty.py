"""How far photos lie from those that a model was trained on."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

MAX_PHOTOS = 4_000
MIN_PHOTOS = 20
MAX_CENTRES, PHOTOS_PER_CENTRE = 64, 10
# This share of the training photos counts as unfamiliar.
UNFAMILIAR_SHARE = 0.05
# New photos have drifted if some are far out, or all of them somewhat.
DRIFTED_SHARE, DRIFTED_DISTANCE = 0.15, 1.5
STANDARD_ERRORS = 2


@dataclass
class Familiar:
    centres: np.ndarray
    """Of clusters of training photos. They are means, so a model holds no one photo's embedding."""
    limits: np.ndarray
    """The mean distance of other training photos from their nearest centre, and that at which they are unfamiliar."""

    @classmethod
    def fit(cls, embeddings: np.ndarray, groups: np.ndarray) -> "Familiar | None":
        """Half of the businesses give the centres, and the other half show how far a new business's photos lie."""
        from scipy.cluster.vq import kmeans2  # slow to import, and not needed to predict

        is_even = np.unique(groups, return_inverse=True)[1] % 2 == 0
        clustered, others = embeddings[is_even], embeddings[~is_even]
        if min(len(clustered), len(others)) < MIN_PHOTOS:
            return None
        with warnings.catch_warnings(action="ignore"):  # about empty clusters, which are dropped
            count = min(MAX_CENTRES, len(clustered) // PHOTOS_PER_CENTRE)
            centres, members = kmeans2(clustered, clustered[np.linspace(0, len(clustered) - 1, count, dtype=int)])
        centres = centres[np.bincount(members, minlength=count) > 1]
        centres /= np.linalg.norm(centres, axis=1, keepdims=True)
        distances = _distances(others, centres)
        return cls(centres, np.array([distances.mean(), np.quantile(distances, 1 - UNFAMILIAR_SHARE)]))

    def figures(self, embeddings: np.ndarray) -> dict[str, Any]:
        distances = _distances(embeddings, self.centres)
        share, distance = (
            float((distances > self.limits[1]).mean()),
            float(distances.mean() / max(self.limits[0], 1e-6)),
        )
        margin = STANDARD_ERRORS * np.sqrt(DRIFTED_SHARE * (1 - DRIFTED_SHARE) / len(distances))
        is_far = bool(share > DRIFTED_SHARE + margin) or distance > DRIFTED_DISTANCE
        return {"distance": distance, "unfamiliar_share": share, "drifted": is_far and len(distances) >= MIN_PHOTOS}


def _distances(embeddings: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return 1 - (embeddings @ centres.T).max(axis=1)
