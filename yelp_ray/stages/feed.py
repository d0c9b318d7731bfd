"""Feeding training workers through Ray Data.

Every worker works out the same list of photos and streams its own slice of it. So ranks take equal
numbers of steps, each dev photo is seen exactly once, and an epoch can be repeated after a crash.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from ray.data import TaskPoolStrategy

from yelp_ray.business.pooling import draw_rank
from yelp_ray.stages.datasets import dataset_of, pieces
from yelp_ray.stages.plan import Placement
from yelp_ray.store.location import Location
from yelp_ray.store.photos import read_jpegs
from yelp_ray.vision.images import decode, decode_augmented

PHOTOS_PER_TASK = 256
# Photos are shuffled among this many Parquet files at a time, which bounds what one task must read.
FILES_SHUFFLED_TOGETHER = 4

Batch = tuple[np.ndarray, np.ndarray]


def draw_epoch(photos: pd.DataFrame, per_business: int | None, seed: int, epoch: int) -> pd.DataFrame:
    """A fresh sample of at most `per_business` photos from each business, shuffled."""
    if per_business:
        photos = photos[draw_rank(photos, f"epoch {seed} {epoch}") < per_business]
    photos = photos.sort_values(["photo", "business"])
    rng = np.random.default_rng([seed, epoch])
    files, names = pd.factorize(photos["file"])
    window = rng.permutation(len(names))[files] // FILES_SHUFFLED_TOGETHER
    return photos.iloc[np.lexsort([rng.random(len(photos)), window])]


@dataclass
class Feed:
    folder: Location
    placement: Placement
    rank: int

    def steps(self, photos: int, batch_size: int) -> int:
        return math.ceil(photos / (self.placement.workers * batch_size))

    def for_training(self, photos: pd.DataFrame, size: int, batch_size: int) -> Iterator[Batch]:
        """Augmented batches of one size. The last ones are filled up with photos from the start."""
        workers, steps = self.placement.workers, self.steps(len(photos), batch_size)
        batch_size = max(2, math.ceil(len(photos) / (workers * steps)))
        slices = np.resize(np.arange(len(photos)), (workers, steps * batch_size))
        return self._stream(photos.iloc[slices[self.rank]], size, batch_size, augment=True)

    def once_each(self, photos: pd.DataFrame, size: int, batch_size: int) -> Iterator[Batch]:
        """This rank's share. The shares, in rank order, are `photos` exactly."""
        share = np.array_split(np.arange(len(photos)), self.placement.workers)[self.rank]
        return self._stream(photos.iloc[share], size, batch_size, augment=False)

    def _stream(self, photos: pd.DataFrame, size: int, batch_size: int, augment: bool) -> Iterator[Batch]:
        if photos.empty:
            return
        # CPU workers have reserved the cores. Their decoding is light, and reserves none, so it cannot starve.
        decoders = self.placement.decoders // self.placement.workers
        dataset = dataset_of(pieces(photos, PHOTOS_PER_TASK), ordered=True).map_batches(
            _load,
            batch_size=None,
            batch_format="pandas",
            fn_args=[self.folder, size, augment],
            num_cpus=min(decoders, 1),
            compute=TaskPoolStrategy(size=max(decoders, self.placement.cpus // 4, 1)),
        )
        for batch in dataset.iter_batches(batch_size=batch_size, prefetch_batches=4):
            yield batch["image"], batch["business"]


def _load(places: pd.DataFrame, folder: Location, size: int, augment: bool) -> dict[str, np.ndarray]:
    jpegs = read_jpegs(folder, places)
    if augment:
        # The photos' order differs from epoch to epoch, so it serves as the seed.
        rng = np.random.default_rng([int(photo[:8], 16) for photo in places["photo"]])
        images = decode_augmented(jpegs, size, rng)
    else:
        images = decode(jpegs, size)
    return {"image": images, "business": places["business"].to_numpy(np.int64)}
