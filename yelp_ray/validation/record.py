"""What a model keeps of its training day, so that it can be judged later."""

from dataclasses import dataclass

import numpy as np

from yelp_ray.business.head import Pooling
from yelp_ray.validation.folds import Folds
from yelp_ray.validation.novelty import Familiar


@dataclass
class ValidationRecord:
    folds: Folds
    truth: np.ndarray
    """A row for each of the folds' businesses: the answers that it was measured on, and NaN elsewhere."""
    decisions: np.ndarray
    """Likewise, what its judge decided."""
    familiar: Familiar | None
    """None if there were too few photos."""
    old_photos: np.ndarray
    """The `photo_prefixes` of all that the store held."""

    def to_arrays(self) -> dict[str, np.ndarray]:
        own = {"truth": self.truth.astype(np.float16, "C"), "decisions": self.decisions, "old_photos": self.old_photos}
        return self.folds.to_arrays() | (vars(self.familiar) if self.familiar else {}) | own

    @classmethod
    def from_arrays(cls, pooling: Pooling, arrays: dict[str, np.ndarray]) -> "ValidationRecord":
        familiar = Familiar(arrays["centres"], arrays["limits"]) if "centres" in arrays else None
        folds = Folds.from_arrays(pooling, arrays)
        return cls(folds, arrays["truth"], arrays["decisions"], familiar, arrays["old_photos"])
