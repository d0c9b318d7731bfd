"""The groupby that reduces photo scores to businesses."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from yelp_ray.business.head import Pooling, column_of, reduction_of
from yelp_ray.business.pooling import Pooled, Reduction, reduce_bags
from yelp_ray.stages.datasets import cpus, dataset_of, pieces
from yelp_ray.stages.session import connect
from yelp_ray.store.location import Location
from yelp_ray.store.photos import locate
from yelp_ray.store.scores import read_rows
from yelp_ray.store.table import Table

MIN_LINKS_PER_TASK = 50_000
# Each group is a set of bags that is reduced at once: a call for each bag would cost more than its sums.
BAGS_PER_GROUP = 5_000

Transform = Callable[[np.ndarray], np.ndarray]


def pool(scores: Table, members: pd.DataFrame, pooling: Pooling, transform: Transform | None = None) -> Pooled:
    """Reduce each `bag` of `members` over the scores of its `photo`s, after transforming those."""
    connect()
    links = locate(scores, members["photo"])[["file", "row"]].assign(bag=members["bag"].to_numpy(np.int64))
    # Each task hands on a row for every bag that it met, so few large tasks shuffle least.
    per_task = max(MIN_LINKS_PER_TASK, 1 + len(links) // cpus())
    groups, reduction = 1 + links["bag"].nunique() // BAGS_PER_GROUP, reduction_of(pooling)
    reduced = (
        dataset_of(pieces(links.sort_values("file"), per_task))
        .map_batches(
            _reduce_files,
            fn_args=[scores.folder, column_of(pooling), groups, reduction, transform],
            batch_size=None,
            batch_format="pandas",
        )
        .groupby("group", num_partitions=groups)
        .map_groups(lambda part: vars(_merge([part], reduction)), batch_format="numpy")
    )
    return _merge(list(reduced.iter_batches(batch_size=None)), reduction)


def _reduce_files(
    links: pd.DataFrame, folder: Location, column: str, groups: int, reduction: Reduction, transform: Transform | None
) -> Iterator[dict[str, np.ndarray]]:
    """One file of scores is in memory at a time."""
    so_far: list[dict[str, np.ndarray]] = []
    for file, here in links.groupby("file"):
        needed, rows = np.unique(here["row"], return_inverse=True)
        values = read_rows(folder / file, needed, column)
        part = reduce_bags(here["bag"].to_numpy(), rows, transform(values) if transform else values, reduction)
        so_far = [vars(_merge([*so_far, vars(part)], reduction))]
    yield {"group": so_far[0]["bags"] % groups, **so_far[0]}


def _merge(parts: Sequence[Mapping[str, np.ndarray]], reduction: Reduction) -> Pooled:
    bags, counts, values = (np.concatenate([part[name] for part in parts]) for name in ("bags", "counts", "values"))
    return reduce_bags(bags, np.arange(len(bags)), values, reduction, counts)
