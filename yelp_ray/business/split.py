"""Splitting businesses by a hash of their id, so that each keeps its split as the data grows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from yelp_ray.common.errors import InputError
from yelp_ray.common.hashing import uniform

MIN_BUSINESSES = {"train": 5, "dev": 2, "holdout": 1}


@dataclass(frozen=True)
class Split:
    """Masks over businesses. Dev selects checkpoints and trials. Holdout is only for reporting."""

    train: np.ndarray
    dev: np.ndarray
    holdout: np.ndarray

    @property
    def is_large_enough(self) -> bool:
        return all(getattr(self, name).sum() >= minimum for name, minimum in MIN_BUSINESSES.items())

    def testing_only(self, businesses: np.ndarray) -> "Split":
        """All others move to train."""
        return Split(self.train | ~businesses, self.dev & businesses, self.holdout & businesses)

    def checked(self) -> "Split":
        for name, minimum in MIN_BUSINESSES.items():
            if (count := getattr(self, name).sum()) < minimum:
                raise InputError(
                    f"{len(self.train)} businesses have labels and a readable photo, which leaves {count} for the "
                    f"{name} split; it needs {minimum}. Add businesses, change dev_share and holdout_share, "
                    "or start from sentences with --describe."
                )
        return self


def split_businesses(ids: Sequence[str], dev_share: float, holdout_share: float, fold: int = 0) -> Split:
    """Successive folds hold out successive, disjoint shares. Dev is a share of what is left."""
    holdout = np.floor(uniform(ids, "holdout") / holdout_share) == fold
    dev = ~holdout & (uniform(ids, "dev") < dev_share)
    return Split(~holdout & ~dev, dev, holdout)
