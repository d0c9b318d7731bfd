"""The groupby that reduces photo scores to businesses."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import ray

from yelp_ray.business.head import Pooling, reduction_of
from yelp_ray.business.pooling import Pooled, Reduction, reduce_bags
from yelp_ray.errors import YelpRayError
from yelp_ray.stages.datasets import dataset_of
from yelp_ray.stages.session import connect
from yelp_ray.store.location import Location
from yelp_ray.store.scores import score_matrix
from yelp_ray.store.table import Table, read_file

ROWS_PER_TASK = 16_384
# Each group is a set of bags that is reduced at once: a call for each bag would cost more than its sums.
LINKS_PER_GROUP = 200_000

Transform = Callable[[np.ndarray], np.ndarray]


def pool(scores: Table, members: pd.DataFrame, pooling: Pooling, transform: Transform | None = None) -> Pooled:
    """Reduce each `bag` of `members` over the scores of its `photo`s, after transforming those."""
    connect()
    photo_numbers, photos = pd.factorize(members["photo"])
    bags = members["bag"].to_numpy(np.int64)
    links = ray.put((pa.array(photos, pa.string()), photo_numbers, bags))
    groups, reduction = 1 + len(members) // LINKS_PER_GROUP, reduction_of(pooling)
    column = "embedding" if pooling == "embedding" else "probabilities"

    files = pd.DataFrame(scores.files())
    work = [piece for _, piece in files.groupby((files["rows"].cumsum() - 1) // ROWS_PER_TASK)]
    reduced = (
        dataset_of(work)
        .map_batches(
            _reduce_files,
            fn_args=[scores.folder, column, links, groups, reduction, transform],
            batch_size=None,
            batch_format="pandas",
        )
        .groupby("group", num_partitions=groups)
        .map_groups(_reduce_parts, fn_args=[reduction], batch_format="numpy")
    )
    parts = list(reduced.iter_batches(batch_size=None))
    if sum(part["counts"].sum() for part in parts) != len(members):
        raise YelpRayError(f"{scores.folder} does not hold one row for each photo. Run `yelp-ray score` again.")
    columns = {name: np.concatenate([part[name] for part in parts]) for name in ("bags", "counts", "values")}
    order = np.argsort(columns["bags"])
    return Pooled(**{name: values[order] for name, values in columns.items()})


def _reduce_files(
    files: pd.DataFrame,
    folder: Location,
    column: str,
    links: ray.ObjectRef,
    groups: int,
    reduction: Reduction,
    transform: Transform | None,
) -> Iterator[dict[str, np.ndarray]]:
    """Join these files' photos to their bags and reduce them, so that only partial results are shuffled."""
    photos, photo_numbers, bags = ray.get(links)
    scores = pa.concat_tables(read_file(folder / name, ["photo", column]) for name in files["name"])
    rows = pc.index_in(photos, scores["photo"].combine_chunks()).fill_null(-1).to_numpy()[photo_numbers]
    here = rows >= 0
    if here.any():
        values = score_matrix(scores, column)
        part = reduce_bags(bags[here], rows[here], transform(values) if transform else values, reduction)
        yield {"group": part.bags % groups, **vars(part)}


def _reduce_parts(parts: dict[str, np.ndarray], reduction: Reduction) -> dict[str, np.ndarray]:
    rows = np.arange(len(parts["bags"]))
    return vars(reduce_bags(parts["bags"], rows, parts["values"], reduction, parts["counts"]))
