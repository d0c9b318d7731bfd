"""Scoring on a CPU with OpenVINO. It does not import torch, so an actor starts in a moment."""

import numpy as np
import openvino


def read_graph(xml: bytes, weights: bytes) -> openvino.Model:
    return openvino.Core().read_model(xml, weights)


class OpenVinoEngine:
    """Runs one photo on each of `threads` cores at a time: the fastest way, and the same for any batch.

    What is not int8 runs in bf16 where the processor has it, and in fp32 elsewhere.
    """

    def __init__(self, graph: openvino.Model, threads: int) -> None:
        # Pinned, the actors on one machine would all choose the same cores.
        config = {"NUM_STREAMS": threads, "INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
        self._model = openvino.Core().compile_model(graph, "CPU", config)
        self._requests = openvino.AsyncInferQueue(self._model, threads + 1)

    def __call__(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities and embeddings of a uint8 batch."""
        probabilities, embeddings = (
            np.empty((len(images), output.shape[1]), np.float32) for output in self._model.outputs
        )

        def collect(request: openvino.InferRequest, row: int) -> None:
            probabilities[row], embeddings[row] = (tensor.data[0] for tensor in request.output_tensors)

        self._requests.set_callback(collect)
        for row in range(len(images)):
            self._requests.start_async(images[row : row + 1], row)
        self._requests.wait_all()
        return probabilities, embeddings
