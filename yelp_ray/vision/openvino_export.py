"""Turning a trained network into an OpenVINO graph, in floating point or in int8."""

import io
import logging
import warnings
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import openvino
import torch
from openvino import opset13 as ops

from yelp_ray.vision.network import ScoringNetwork
from yelp_ray.vision.openvino_engine import OpenVinoEngine, whole_batches
from yelp_ray.vision.sizes import scoring_size

# On small images, loading weights from memory is the bottleneck, so several photos share a batch.
SMALL_IMAGE_SIZE, SMALL_IMAGES_AT_ONCE = 160, 16


def convert(network: ScoringNetwork) -> openvino.Model:
    side = scoring_size(network.image_size, network.crops)
    is_small = network.image_size <= SMALL_IMAGE_SIZE and network.crops == 1
    photos = torch.zeros(SMALL_IMAGES_AT_ONCE if is_small else 1, side, side, 3, dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        return openvino.convert_model(network, example_input=photos, input=list(photos.shape))


def quantise(graph: openvino.Model, images: np.ndarray) -> openvino.Model:
    """Quantise the convolutions, calibrating their activation ranges on these images."""
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # NNCF makes it look for CUDA
    with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        import nncf  # slow to import, and it prints

        nncf.set_log_level(logging.ERROR)
        # Attention, the head and the final normalisation cost little time, and much accuracy in int8.
        sensitive = ["MatMul", "ScaledDotProductAttention", "ReduceL2", "ReduceMean", "ReduceSum", "Divide"]
        # A transformer has little but matrix products, so there they are quantised, with care for their outliers.
        kinds = Counter(operation.get_type_name() for operation in graph.get_ops())
        is_transformer = kinds["MatMul"] > 10 * kinds["Convolution"]
        batches = whole_batches(images, graph.input().shape[0])
        quantised = nncf.quantize(
            graph,
            nncf.Dataset(batches),
            subset_size=len(batches),
            model_type=nncf.ModelType.TRANSFORMER if is_transformer else None,
            ignored_scope=nncf.IgnoredScope(types=sensitive[is_transformer:], validate=False),
        )
    return _without_mean_error(quantised, graph, images)


def _without_mean_error(quantised: openvino.Model, exact: openvino.Model, images: np.ndarray) -> openvino.Model:
    """Bias correction: much of int8's error is the same for every photo, so pooling would not average it away."""

    def means(graph: openvino.Model) -> tuple[np.ndarray, np.ndarray]:
        probabilities, embeddings = OpenVinoEngine(graph)(images)
        clipped = probabilities.clip(1e-6, 1 - 1e-6)
        return np.log(clipped / (1 - clipped)).mean(axis=0), embeddings.mean(axis=0)

    logit_error, embedding_error = (a - b for a, b in zip(means(exact), means(quantised), strict=True))
    *probabilities, embeddings = (result.input_value(0) for result in quantised.get_results())
    outputs = [_with_logits_moved(output, logit_error) for output in probabilities]
    outputs.append(ops.normalize_l2(ops.add(embeddings, embedding_error), np.array([1]), 1e-12, "add"))
    return openvino.Model(outputs, quantised.get_parameters())


def _with_logits_moved(probabilities: openvino.Output, shift: np.ndarray) -> openvino.Node:
    odds = ops.multiply(probabilities, np.exp(shift))
    return ops.divide(odds, ops.add(odds, ops.subtract(np.float32(1), probabilities)))


def serialise(graph: openvino.Model) -> tuple[bytes, bytes]:
    """The XML and the weights, as `read_graph` takes them."""
    with TemporaryDirectory() as folder:
        xml = Path(folder, "graph.xml")
        openvino.save_model(graph, xml, compress_to_fp16=False)
        return xml.read_bytes(), xml.with_suffix(".bin").read_bytes()
