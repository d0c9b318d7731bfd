"""Loading batches for training workers through Ray Data.

Every worker computes the same list of photos and streams its own slice of it. So ranks take equal
numbers of steps, each dev photo is seen exactly once, and an epoch can be repeated after a crash.
"""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from ray.data import TaskPoolStrategy

from yelp_ray.business.pooling import draw_rank
from yelp_ray.cluster.datasets import dataset_of, iterate_elsewhere, pieces
from yelp_ray.cluster.plan import Placement
from yelp_ray.store.location import Location
from yelp_ray.store.photos import read_jpegs
from yelp_ray.vision.images import decode, decode_augmented

PHOTOS_PER_TASK = 512

Batch = tuple[np.ndarray, np.ndarray]
"""Images, and the business of each."""


def draw_epoch(photos: pd.DataFrame, per_business: int | None, seed: int, epoch: int) -> pd.DataFrame:
    """A fresh sample of at most `per_business` photos from each business, shuffled across all files."""
    if per_business:
        photos = photos[draw_rank(photos, f"epoch {seed} {epoch}") < per_business]
    return photos.sort_values(["photo", "business"]).sample(frac=1, random_state=np.random.default_rng([seed, epoch]))


@dataclass
class Pass:
    """One rank's pass over a set of photos."""

    photos: pd.DataFrame
    image_size: int
    batch_size: int
    augment: bool

    @property
    def steps(self) -> int:
        return math.ceil(len(self.photos) / self.batch_size)


@dataclass
class Loader:
    folder: Location
    placement: Placement
    rank: int

    def training_pass(self, photos: pd.DataFrame, size: int, batch_size: int) -> Pass:
        """Augmented batches of one size. The last ones are padded with photos from the start."""
        workers = self.placement.workers
        steps = math.ceil(len(photos) / (workers * batch_size))
        batch_size = max(2, math.ceil(len(photos) / (workers * steps)))
        slices = np.resize(np.arange(len(photos)), (workers, steps * batch_size))
        return Pass(photos.iloc[slices[self.rank]], size, batch_size, augment=True)

    def plain_pass(self, photos: pd.DataFrame, size: int, batch_size: int) -> Pass:
        """This rank's share, not augmented. Concatenated in rank order, the shares are exactly `photos`."""
        share = np.array_split(np.arange(len(photos)), self.placement.workers)[self.rank]
        return Pass(photos.iloc[share], size, batch_size, augment=False)

    def stream(self, passes: Sequence[Pass]) -> Generator[Batch]:
        """Yield the batches of each pass in turn. All passes form one dataset, so prefetching spans them."""
        work = [
            piece.assign(image_size=one_pass.image_size, batch_size=one_pass.batch_size, augment=one_pass.augment)
            for one_pass in passes
            for piece in pieces(one_pass.photos, one_pass.batch_size * max(1, PHOTOS_PER_TASK // one_pass.batch_size))
        ]
        # CPU workers reserve all the cores. Their decoding tasks are light and reserve none, so they cannot starve.
        decoders = self.placement.decoders // self.placement.workers
        dataset = dataset_of(f"train-rank-{self.rank}", work, ordered=True).map_batches(
            _load,
            batch_size=None,
            batch_format="pandas",
            fn_args=[self.folder],
            num_cpus=min(decoders, 1),
            compute=TaskPoolStrategy(size=max(decoders, self.placement.cpus // 4, 1)),
        )
        for block in iterate_elsewhere(dataset):
            for pixels, size, business in zip(block["pixels"], block["image_size"], block["business"], strict=True):
                images = np.frombuffer(pixels.as_buffer(), np.uint8).reshape(-1, size.as_py(), size.as_py(), 3)
                yield images, business.values.to_numpy()


def _load(locations: pd.DataFrame, folder: Location) -> Iterator[pa.Table]:
    """Yield one row for each batch, so that Ray cannot split a batch and the worker need not copy to rejoin it."""
    size, batch_size, augment = (int(locations[name].iloc[0]) for name in ("image_size", "batch_size", "augment"))
    jpegs = read_jpegs(folder, locations)
    if augment:
        # The photos' order differs from epoch to epoch, so it serves as the seed.
        rng = np.random.default_rng([int(photo[:8], 16) for photo in locations["photo"]])
        images = decode_augmented(jpegs, size, rng)
    else:
        images = decode(jpegs, size)
    edges = np.append(np.arange(0, len(images), batch_size), len(images))
    buffers = [None, pa.py_buffer(edges * images.strides[0]), pa.py_buffer(images)]
    yield pa.table(
        {
            "pixels": pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers),
            "image_size": [size] * (len(edges) - 1),
            "business": pa.LargeListArray.from_arrays(edges, locations["business"].to_numpy(np.int64)),
        }
    )
