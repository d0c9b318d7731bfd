"""The scoring actor. On a CPU or a GPU, it reads its photos, decodes them, and writes their scores to a file."""

import threading
from itertools import chain

import pandas as pd
import pyarrow as pa

from yelp_ray.cluster.plan import Placement
from yelp_ray.common.threads import map_ahead
from yelp_ray.store.location import Location
from yelp_ray.store.models import StoredNetwork
from yelp_ray.store.photos import read_jpegs
from yelp_ray.store.scores import scores_table
from yelp_ray.store.table import write_file
from yelp_ray.vision.engine import DecodingPipeline, Engine

# One request to a bucket delivers about a third of the throughput that a GPU needs.
READS_AHEAD = 6
PHOTOS_PER_READ = 256
# Skipping this much of a file costs less than another request.
MAX_SKIPPED_BYTES = 1 << 20
# Compiling takes 10 to 15 s, and about doubles the network's speed.
MIN_ENGINE_WAIT_TO_COMPILE_S = 60


class Scorer:
    """Two calls may overlap: one writes its file while the other uses the device."""

    def __init__(
        self,
        network: StoredNetwork,
        placement: Placement,
        batch_size: int,
        photos_folder: Location,
        scores_folder: Location,
        expected_photos: int,
    ) -> None:
        self._engine = _engine_for(network, placement, batch_size)
        self._size = network.input_size
        self._pipeline = DecodingPipeline(self._engine, self._size, placement.threads)
        self._photos_folder, self._scores_folder = photos_folder, scores_folder
        self._device_lock = threading.Lock()
        self._photos_left, self._calls = expected_photos, 0

    def __call__(self, locations: pd.DataFrame) -> pa.Table:
        """Returns the description of the file, which the driver commits."""
        batch = self._engine.batch_size
        per_read = batch * max(1, PHOTOS_PER_READ // batch)
        reads = map_ahead(
            lambda start: read_jpegs(self._photos_folder, locations[start : start + per_read], MAX_SKIPPED_BYTES),
            range(0, len(locations), per_read),
            READS_AHEAD,
        )
        first = next(reads)  # start reading before waiting for the device
        batches = (jpegs[n : n + batch] for jpegs in chain([first], reads) for n in range(0, len(jpegs), batch))
        with self._device_lock:
            scores = self._pipeline(batches)
            self._compile_if_it_pays(len(locations))
        file = write_file(self._scores_folder, scores_table(locations["photo"].to_numpy(object), *scores))
        return pa.Table.from_pylist([vars(file)])

    def _compile_if_it_pays(self, photos_done: int) -> None:
        """Compiling does not help if decoding is the bottleneck. Decide on the second call, as the first warms up."""
        self._photos_left, self._calls = self._photos_left - photos_done, self._calls + 1
        wait_left_s = self._pipeline.engine_wait_s / photos_done * self._photos_left
        if self._calls == 2 and wait_left_s > MIN_ENGINE_WAIT_TO_COMPILE_S:
            self._engine.compile(self._size)


def _engine_for(network: StoredNetwork, placement: Placement, batch_size: int) -> Engine:
    if not placement.gpus:
        return network.cpu_engine(placement.threads)
    from yelp_ray.vision.devices import open_device  # a CPU actor never imports torch
    from yelp_ray.vision.torch_engine import TorchEngine

    device = open_device(placement.device, threads=1)
    return TorchEngine(network.torch_network(), device, max(1, batch_size // network.card["crops"]))
