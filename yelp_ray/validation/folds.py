"""Which head may judge which business, on training day and at any time after it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from yelp_ray.business.head import BusinessHead, Pooling
from yelp_ray.common.hashing import fingerprints, uniform

FOLDS = 5
# Once the folds so far hold this many businesses, more would only cost time.
ENOUGH_BUSINESSES = 10_000
NEW, NO_JUDGE = -1, FOLDS


def fold_numbers(anchors: Sequence[str]) -> np.ndarray:
    """These are the holdouts that `holdout_share=0.2` gives, so a fine-tuned model's holdout lies in one of them."""
    return (uniform(anchors, "holdout") * FOLDS).astype(int)


def folds_to_fit(numbers: np.ndarray) -> int:
    return min(FOLDS, 1 + int(np.searchsorted(np.bincount(numbers, minlength=FOLDS).cumsum(), ENOUGH_BUSINESSES)))


@dataclass
class Folds:
    """The fold of each business that had labels on training day, and for each fold a head that was fitted without it.

    A model with a holdout has that one fold, and its own head for it.
    """

    businesses: np.ndarray
    """Fingerprints of their ids."""
    numbers: np.ndarray
    heads: list[BusinessHead]

    @classmethod
    def of(cls, ids: Sequence[str], numbers: np.ndarray, heads: list[BusinessHead]) -> "Folds":
        return cls(fingerprints(ids), np.where(numbers < len(heads), numbers, NO_JUDGE).astype(np.int8), heads)

    def judges(self, ids: Sequence[str], groups: np.ndarray) -> np.ndarray:
        """For each business: its fold, NO_JUDGE if every head has seen it, or NEW if none has.

        A new branch of a chain shares photos with the old ones, so it takes their fold, unless they have several.
        """
        own = pd.Series(self.numbers, self.businesses).reindex(fingerprints(ids)).reset_index(drop=True)
        lowest, highest = (own.groupby(groups).transform(end).fillna(NEW) for end in ("min", "max"))
        return own.fillna(lowest.where(lowest == highest, NO_JUDGE)).to_numpy(int)

    def to_arrays(self) -> dict[str, np.ndarray]:
        heads = {f"{n}.{name}": x for n, head in enumerate(self.heads) for name, x in head.to_arrays().items()}
        return {"businesses": self.businesses, "numbers": self.numbers, **heads}

    @classmethod
    def from_arrays(cls, pooling: Pooling, arrays: dict[str, np.ndarray]) -> "Folds":
        heads = (
            {name.removeprefix(f"{n}."): x for name, x in arrays.items() if name.startswith(f"{n}.")}
            for n in range(FOLDS)
        )
        return cls(arrays["businesses"], arrays["numbers"], [BusinessHead.from_arrays(pooling, x) for x in heads if x])
