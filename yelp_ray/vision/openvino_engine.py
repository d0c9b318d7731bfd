"""Scoring on a CPU with OpenVINO. It does not import torch, so an actor starts in a moment."""

import os
import threading
from collections.abc import Callable

import numpy as np
import openvino

from yelp_ray.vision.engine import Engine, Outputs

PHOTOS_PER_THREAD = 16


def read_graph(xml: bytes, weights: bytes) -> openvino.Model:
    return openvino.Core().read_model(xml, weights)


def whole_batches(images: np.ndarray, size: int) -> list[np.ndarray]:
    """A graph takes one batch size, so the last batch is padded with repeats."""
    batches = [images[start : start + size] for start in range(0, len(images), size)]
    return [batch if len(batch) == size else np.resize(batch, (size, *batch.shape[1:])) for batch in batches]


class OpenVinoEngine(Engine):
    """Runs one fixed-size batch on each of `threads` cores, so a photo's scores never depend on other photos.

    What is not int8 runs in bf16 where the processor has it, and in fp32 elsewhere.
    """

    def __init__(self, graph: openvino.Model, threads: int | None = None) -> None:
        threads = threads or os.cpu_count() or 1
        self.batch_size = PHOTOS_PER_THREAD * threads
        # With CPU pinning, the actors on one machine would all choose the same cores.
        config = {"NUM_STREAMS": threads, "INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
        self._model = openvino.Core().compile_model(graph, "CPU", config)
        self._requests = openvino.AsyncInferQueue(self._model, threads + 1)
        self._one_caller = threading.Lock()  # the queue has one callback

    def start(self, images: np.ndarray, count: int) -> Callable[[], Outputs]:
        batches = whole_batches(images[:count], self._model.input().shape[0])
        results: dict[int, list[np.ndarray]] = {}

        def collect(request: openvino.InferRequest, number: int) -> None:
            results[number] = [tensor.data.copy() for tensor in request.output_tensors]

        with self._one_caller:
            self._requests.set_callback(collect)
            for number, batch in enumerate(batches):
                self._requests.start_async(batch, number)
            self._requests.wait_all()
        in_order = [results[number] for number in range(len(batches))]
        outputs = [np.concatenate(parts)[:count] for parts in zip(*in_order, strict=True)]
        return lambda: outputs
