"""What a model keeps of its training day, so that it can be judged later."""

from dataclasses import dataclass

import numpy as np

from yelp_ray.business.head import Pooling
from yelp_ray.validation.folds import Folds
from yelp_ray.validation.novelty import Familiar


@dataclass
class ValidationRecord:
    folds: Folds
    familiar: Familiar | None
    """None if there were too few photos."""
    old_photos: np.ndarray
    """The `photo_prefixes` of all that the store held."""

    def to_arrays(self) -> dict[str, np.ndarray]:
        return self.folds.to_arrays() | (vars(self.familiar) if self.familiar else {}) | {"old_photos": self.old_photos}

    @classmethod
    def from_arrays(cls, pooling: Pooling, arrays: dict[str, np.ndarray]) -> "ValidationRecord":
        familiar = Familiar(arrays["centres"], arrays["limits"]) if "centres" in arrays else None
        return cls(Folds.from_arrays(pooling, arrays), familiar, arrays["old_photos"])
