"""The groupby that reduces photo scores to businesses."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from yelp_ray.business.pooling import Pooled, Reduction, reduce_bags
from yelp_ray.cluster.datasets import cpus, dataset_of, pieces
from yelp_ray.cluster.session import connect
from yelp_ray.store.location import Location
from yelp_ray.store.scores import Transform, reduce_scores

MIN_LINKS_PER_TASK = 50_000
# Each group is a set of bags that is reduced at once: a call for each bag would cost more than its sums.
BAGS_PER_GROUP = 5_000


def pool(
    folder: Location, links: pd.DataFrame, column: str, reduction: Reduction, transform: Transform | None = None
) -> Pooled:
    """As `reduce_scores`, across the cluster. One task's worth is done here, sooner than Ray could start."""
    if len(links) <= MIN_LINKS_PER_TASK:
        return reduce_scores(folder, links, column, reduction, transform)
    connect()
    # Each task hands on a row for every bag that it met, so few large tasks shuffle least.
    per_task = max(MIN_LINKS_PER_TASK, 1 + len(links) // cpus())
    groups = 1 + links["bag"].nunique() // BAGS_PER_GROUP

    def reduce_piece(piece: pd.DataFrame) -> dict[str, np.ndarray]:
        pooled = reduce_scores(folder, piece, column, reduction, transform)
        return {"group": pooled.bags % groups, **vars(pooled)}

    reduced = (
        dataset_of("predict", pieces(links[["file", "row", "bag"]].sort_values("file"), per_task))
        .map_batches(reduce_piece, batch_size=None, batch_format="pandas")
        .groupby("group", num_partitions=groups)
        .map_groups(lambda part: vars(_merge([part], reduction)), batch_format="numpy")
    )
    return _merge(list(reduced.iter_batches(batch_size=None)), reduction)


def _merge(parts: Sequence[Mapping[str, np.ndarray]], reduction: Reduction) -> Pooled:
    bags, counts, values = (np.concatenate([part[name] for part in parts]) for name in ("bags", "counts", "values"))
    return reduce_bags(bags, np.arange(len(bags)), values, reduction, counts)
