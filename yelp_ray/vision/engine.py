"""What the engines share, and the pipeline that keeps one fed with decoded photos."""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from yelp_ray.vision.images import Jpeg, decode_into

PHOTOS_PER_DECODE_JOB = 8
BATCHES_DECODING = 2
BATCHES_ON_DEVICE = 2

Outputs = Sequence[np.ndarray]
"""The network's raw outputs: the probabilities if it has labels, then the embeddings."""
Scores = tuple[np.ndarray, np.ndarray]
"""Probabilities, which have no columns if the network has no labels, and embeddings."""


class Engine(ABC):
    batch_size: int

    @abstractmethod
    def start(self, images: np.ndarray, count: int) -> Callable[[], Outputs]:
        """Start on the first `count` of these uint8 images. The function returned waits for their outputs."""

    def empty_batch(self, size: int) -> np.ndarray:
        return np.zeros((self.batch_size, size, size, 3), np.uint8)

    def compile(self, size: int) -> bool:
        """Compile the network for speed, and return whether that worked. An OpenVINO graph is compiled already."""
        return False

    def __call__(self, images: np.ndarray) -> Scores:
        batches = (images[start : start + self.batch_size] for start in range(0, len(images), self.batch_size))
        return _joined([self.start(batch, len(batch))() for batch in batches])


class DecodingPipeline:
    """Threads decode into reused buffers while the engine works on earlier ones. It takes one caller at a time."""

    def __init__(self, engine: Engine, size: int, threads: int) -> None:
        self._engine = engine
        self._threads = ThreadPoolExecutor(threads)
        self._buffers = [engine.empty_batch(size) for _ in range(BATCHES_DECODING + BATCHES_ON_DEVICE + 1)]
        self.engine_wait_s = 0.0
        """How long the last call spent on the engine, and not on decoding."""

    def __call__(self, batches: Iterable[Sequence[Jpeg]]) -> Scores:
        """Score batches of at most the engine's `batch_size`."""
        running: deque[Callable[[], Outputs]] = deque()
        outputs, self.engine_wait_s = [], 0.0
        for images, count in self._decoded(batches):
            started = time.perf_counter()
            running.append(self._engine.start(images, count))
            if len(running) > BATCHES_ON_DEVICE:
                outputs.append(running.popleft()())
            self.engine_wait_s += time.perf_counter() - started
        return _joined([*outputs, *(wait() for wait in running)])

    def _decoded(self, batches: Iterable[Sequence[Jpeg]]) -> Iterator[tuple[np.ndarray, int]]:
        decoding: deque[tuple[np.ndarray, int, list[Future[None]]]] = deque()

        def oldest() -> tuple[np.ndarray, int]:
            images, count, jobs = decoding.popleft()
            for job in jobs:
                job.result()
            return images, count

        for number, jpegs in enumerate(batches):
            images = self._buffers[number % len(self._buffers)]
            parts = (
                slice(start, start + PHOTOS_PER_DECODE_JOB) for start in range(0, len(jpegs), PHOTOS_PER_DECODE_JOB)
            )
            jobs = [self._threads.submit(decode_into, jpegs[part], images[: len(jpegs)][part]) for part in parts]
            decoding.append((images, len(jpegs), jobs))
            if len(decoding) > BATCHES_DECODING:
                yield oldest()
        while decoding:
            yield oldest()


def _joined(batches: Sequence[Outputs]) -> Scores:
    *probabilities, embeddings = (np.concatenate(parts) for parts in zip(*batches, strict=True))
    return probabilities[0] if probabilities else np.empty((len(embeddings), 0), np.float32), embeddings
