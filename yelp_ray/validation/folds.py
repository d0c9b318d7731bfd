"""Which head may judge which business, on training day and at any time after it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from yelp_ray.business.head import BusinessHead, Pooling
from yelp_ray.common.hashing import fingerprints, photo_prefixes, uniform

FOLDS = 5
# Once the folds so far hold this many businesses, more would only cost time.
ENOUGH_BUSINESSES = 10_000
NEW, NO_JUDGE = -1, FOLDS
_ARRAYS = "businesses", "numbers", "photos", "photo_numbers"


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
    photos: np.ndarray
    """The `photo_prefixes` of their photos, without placeholders, which several folds share."""
    photo_numbers: np.ndarray
    heads: list[BusinessHead]

    @classmethod
    def of(cls, ids: Sequence[str], numbers: np.ndarray, pairs: pd.DataFrame, heads: list[BusinessHead]) -> "Folds":
        """Here and below, the `business` of `pairs` is a position in `ids`."""
        numbers = np.where(numbers < len(heads), numbers, NO_JUDGE).astype(np.int8)
        owned = pd.DataFrame({"photo": photo_prefixes(pairs["photo"].to_list()), "fold": numbers[pairs["business"]]})
        owned = owned.drop_duplicates().drop_duplicates("photo", keep=False)
        return cls(fingerprints(ids), numbers, owned["photo"].to_numpy(), owned["fold"].to_numpy(), heads)

    def rows_of(self, ids: Sequence[str]) -> np.ndarray:
        """Positions in `businesses`, or -1."""
        return pd.Index(self.businesses).get_indexer(fingerprints(ids))

    def judges(self, ids: Sequence[str], groups: np.ndarray, pairs: pd.DataFrame) -> np.ndarray:
        """For each business: its fold, NO_JUDGE if every head has seen it, or NEW if none has.

        A business with a new id, or a new branch of a chain, has old photos. It takes their fold, unless it is several.
        """
        own = pd.Series(self.numbers).reindex(self.rows_of(ids)).reset_index(drop=True)
        pairs = pairs[own.isna().to_numpy()[pairs["business"]]]
        of_photos = pd.Series(self.photo_numbers, self.photos).reindex(photo_prefixes(pairs["photo"].to_list()))
        seen = pd.concat([own.set_axis(groups), of_photos.set_axis(groups[pairs["business"]])]).groupby(level=0)
        lowest, highest = (end.fillna(NEW).reindex(groups).to_numpy() for end in (seen.min(), seen.max()))
        return np.where(own.notna(), own, np.where(lowest == highest, lowest, NO_JUDGE)).astype(int)

    def to_arrays(self) -> dict[str, np.ndarray]:
        heads = {f"{n}.{name}": x for n, head in enumerate(self.heads) for name, x in head.to_arrays().items()}
        return {name: getattr(self, name) for name in _ARRAYS} | heads

    @classmethod
    def from_arrays(cls, pooling: Pooling, arrays: dict[str, np.ndarray]) -> "Folds":
        heads = (
            {name.removeprefix(f"{n}."): x for name, x in arrays.items() if name.startswith(f"{n}.")}
            for n in range(FOLDS)
        )
        return cls(
            **{name: arrays[name] for name in _ARRAYS}, heads=[BusinessHead.from_arrays(pooling, x) for x in heads if x]
        )
