"""The batch size and number of processes at which fp32 torch scores fastest on this machine."""

import json
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from common import CORES, SIZE, Scorer

BATCH_SIZES = (1, 2, 4, 8, 32)
PHOTOS_PER_CORE = 32


def rates(threads: int) -> np.ndarray:
    scorer, found = Scorer(threads), []
    for batch_size in BATCH_SIZES:
        images, calls = np.random.rand(batch_size, 3, SIZE, SIZE).astype("f4"), PHOTOS_PER_CORE * threads // batch_size
        scorer.columns(images)
        started = time.perf_counter()
        for _ in range(calls):
            scorer.columns(images)
        found.append(calls * batch_size / (time.perf_counter() - started))
    return np.array(found)


if __name__ == "__main__":
    tried = {}
    for processes in {1, CORES}:
        with ProcessPoolExecutor(processes, get_context("fork")) as pool:
            total = sum(pool.map(rates, [CORES // processes] * processes))
        tried |= {(batch_size, processes): rate for batch_size, rate in zip(BATCH_SIZES, total, strict=True)}
    print("photos/s by (batch size, processes):", {key: f"{rate:.1f}" for key, rate in tried.items()}, file=sys.stderr)
    print(json.dumps(max(tried, key=tried.__getitem__)))
