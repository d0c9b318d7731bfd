"""Grouping businesses that share photos, as the branches of a chain do.

A model that was fitted on one branch has seen the others' photos, so a group must stay together in every split.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from yelp_ray.common.hashing import uniform

# A photo is common if more than this share of the businesses have it. The limit in businesses stays within the bounds.
COMMON_SHARE, COMMON_BOUNDS = 0.05, (10, 200)
MAX_COMMON_PHOTOS = 12  # of one business that are compared
MAX_GROUP_SHARE, MAX_GROUP_SIZE = 0.25, 2_000


@dataclass(frozen=True)
class Chains:
    anchors: np.ndarray
    """For each business, the number of the business whose id places its group in the split."""
    kept_pairs: np.ndarray
    """A mask over the pairs. It is false only where a photo had to be taken from a business to split a huge group."""


def find_chains(pairs: pd.DataFrame, ids: pd.Index, labelled_since: np.ndarray) -> Chains:
    """`pairs` has each `business` (a position in `ids`) with each of its `photo`s.

    A group's anchor is the business that has had labels for longest, so new branches never move the old ones.
    """
    businesses, (photos, _) = pairs["business"].to_numpy(), pd.factorize(pairs["photo"])
    sharers, count = np.bincount(photos)[photos], len(np.unique(businesses))
    limit = np.clip(COMMON_SHARE * count, *COMMON_BOUNDS)
    max_size = np.clip(MAX_GROUP_SHARE * count, limit, MAX_GROUP_SIZE)
    is_linking = (sharers > 1) & (sharers <= limit)

    # One common photo is a placeholder, and links nobody. But the branches of a large chain have two or more in common.
    common = pairs.loc[sharers > limit, ["business"]].assign(photo=photos[sharers > limit])
    common = common.sort_values("photo").groupby("business").head(MAX_COMMON_PHOTOS)
    twos = common.merge(common, on="business").query("photo_x < photo_y")
    two_numbers = twos.groupby(["photo_x", "photo_y"]).ngroup().to_numpy()
    is_chain = np.bincount(two_numbers)[two_numbers] <= max_size
    linked = np.concatenate([businesses[is_linking], twos["business"][is_chain]])
    links = np.concatenate([photos[is_linking], len(pairs) + two_numbers[is_chain]])
    groups = _components(linked, links, len(ids))

    # Shared photos can connect most businesses into one group, which cannot be split. There, a photo keeps one owner.
    seniority = np.lexsort([uniform(ids, "anchor"), labelled_since]).argsort()
    is_huge = np.bincount(groups)[groups] > max_size
    first_owner = pd.Series(seniority[businesses]).groupby(photos).transform("min").to_numpy()
    kept_pairs = ~(is_huge[businesses] & is_linking) | (seniority[businesses] == first_owner)
    groups = np.where(is_huge, groups.max() + 1 + np.arange(len(ids)), groups)
    return Chains(pd.Series(seniority).groupby(groups).transform("idxmin").to_numpy(), kept_pairs)


def _components(businesses: np.ndarray, links: np.ndarray, count: int) -> np.ndarray:
    """A group number for each business. Two are in one group if a path of shared links joins them."""
    nodes = count + np.unique(links, return_inverse=True)[1]
    size = nodes.max(initial=count - 1) + 1
    graph = sparse.coo_array((np.ones(len(nodes), bool), (businesses, nodes)), (size, size))
    return connected_components(graph, directed=False)[1][:count]
