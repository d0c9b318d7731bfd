"""Reducing photos to bags. A bag is all of a business's photos, or a sample of them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse

from yelp_ray.hashing import uniform

Reduction = Literal["mean", "max"]

SUB_BAG_SIZES = (1, 2, 4, 8, 16, 32)


@dataclass
class Pooled:
    """A row of `values` for each of `bags`, reduced from `counts` photos."""

    bags: np.ndarray
    counts: np.ndarray
    values: np.ndarray


def reduce_bags(
    bags: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    reduction: Reduction,
    counts: np.ndarray | None = None,
) -> Pooled:
    """Pool `values[rows[i]]` into `bags[i]`. With `counts`, the values are themselves pooled parts."""
    distinct, position = np.unique(bags, return_inverse=True)
    weights = np.ones(len(bags)) if counts is None else counts.astype(np.float64)
    totals = np.bincount(position, weights, len(distinct))
    if reduction == "mean":
        members = sparse.csr_array((weights, (position, rows)), shape=(len(distinct), len(values)))
        reduced = members @ values / totals[:, None]
    else:
        reduced = np.full((len(distinct), values.shape[1]), -np.inf)
        np.maximum.at(reduced, position, values[rows])
    return Pooled(distinct, totals.astype(np.int64), reduced)


def draw_rank(pairs: pd.DataFrame, salt: str) -> np.ndarray:
    """Each photo's place, from 0, in a shuffle of its business's photos that row order cannot change."""
    draws = pd.Series(uniform(pairs["photo"].to_list(), salt))
    return draws.groupby(pairs["business"].to_numpy()).rank(method="first").to_numpy(np.int64) - 1


def with_sub_bags(pairs: pd.DataFrame, businesses: int) -> pd.DataFrame:
    """The `bag` and `photo` of every whole business, and of smaller samples of it.

    Bag `b` belongs to business `b % businesses`, and is the whole business when `b < businesses`.
    """
    rank = draw_rank(pairs, "sub-bags")
    photos = pairs.groupby("business")["photo"].transform("size").to_numpy()
    masks = [np.ones(len(pairs), bool)]
    for size in SUB_BAG_SIZES:
        start = np.minimum(size - 1, photos - size)  # apart from each other, where there are photos enough
        masks.append((size < photos) & (start <= rank) & (rank < start + size))
    return pd.concat(
        pd.DataFrame({"bag": pairs["business"][mask] + level * businesses, "photo": pairs["photo"][mask]})
        for level, mask in enumerate(masks)
    )
