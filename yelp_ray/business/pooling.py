"""Reducing photos to bags. A bag is all of a business's photos, or a sample of them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse

from yelp_ray.common.hashing import uniform

Reduction = Literal["mean", "max"]

SUB_BAG_SIZES = (1, 2, 4, 8, 16, 32)


@dataclass
class Pooled:
    """A row of `values` for each of `bags`, reduced from `counts` photos."""

    bags: np.ndarray
    counts: np.ndarray
    values: np.ndarray


class BagReducer:
    """Pools values into bags as they arrive, in place. Memory is one row for each bag."""

    def __init__(self, bags: np.ndarray, reduction: Reduction) -> None:
        self._bags, self._reduction = np.unique(bags), reduction
        self._counts = np.zeros(len(self._bags), np.int64)
        self._values: np.ndarray | None = None

    def add(self, bags: np.ndarray, rows: np.ndarray, values: np.ndarray, counts: np.ndarray | None = None) -> None:
        """Pool `values[rows[i]]` into `bags[i]`. With `counts`, the values are themselves pooled parts."""
        if self._values is None:
            # Sums of stored float16 values are exact in float64, so the order of the files changes nothing.
            self._values = np.full((len(self._bags), values.shape[1]), 0.0 if self._reduction == "mean" else -np.inf)
        positions = np.searchsorted(self._bags, bags)
        weights = np.ones(len(bags)) if counts is None else counts.astype(np.float64)
        touched, among_touched = np.unique(positions, return_inverse=True)
        self._counts[touched] += np.bincount(among_touched, weights, len(touched)).astype(np.int64)
        if self._reduction == "mean":
            membership = sparse.csr_array((weights, (among_touched, rows)), shape=(len(touched), len(values)))
            self._values[touched] += membership @ values
        else:
            np.maximum.at(self._values, positions, values[rows])

    def finish(self) -> Pooled:
        assert self._values is not None, "nothing was added"
        if self._reduction == "mean":
            self._values /= self._counts[:, None]
        return Pooled(self._bags, self._counts, self._values)


def reduce_bags(
    bags: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    reduction: Reduction,
    counts: np.ndarray | None = None,
) -> Pooled:
    """Pool values that are all in memory, in one call."""
    reducer = BagReducer(bags, reduction)
    reducer.add(bags, rows, values, counts)
    return reducer.finish()


def draw_rank(pairs: pd.DataFrame, salt: str) -> np.ndarray:
    """Each photo's rank, from 0, in a shuffle of its business's photos. Row order does not affect it."""
    draws = pd.Series(uniform(pairs["photo"].to_list(), salt))
    return draws.groupby(pairs["business"].to_numpy()).rank(method="first").to_numpy(np.int64) - 1


def with_sub_bags(pairs: pd.DataFrame, sampled: np.ndarray) -> pd.DataFrame:
    """The `bag` and `photo` of every whole business, and of smaller samples of those in the mask `sampled`.

    With `n` businesses, bag `b` belongs to business `b % n`, and is the whole business when `b < n`.
    """
    sampled_pairs = pairs[sampled[pairs["business"]]]
    rank = draw_rank(sampled_pairs, "sub-bags")
    photos = sampled_pairs.groupby("business")["photo"].transform("size").to_numpy()
    levels = [pairs]
    for size in SUB_BAG_SIZES:
        start = np.minimum(size - 1, photos - size)  # sub-bags do not overlap if there are enough photos
        levels.append(sampled_pairs[(size < photos) & (start <= rank) & (rank < start + size)])
    return pd.concat(
        pd.DataFrame({"bag": rows["business"] + level * len(sampled), "photo": rows["photo"]})
        for level, rows in enumerate(levels)
    )
