"""From classifiers to the network that scores: weights for torch, and a graph for OpenVINO."""

from typing import Any

import numpy as np
import openvino
import pandas as pd
import safetensors.torch
import torch

from yelp_ray.business.pooling import draw_rank
from yelp_ray.common.hashing import content_hash, short_id, uniform
from yelp_ray.common.progress import log
from yelp_ray.recipes.schema import Recipe
from yelp_ray.store import models
from yelp_ray.store.location import Location
from yelp_ray.store.photos import locate_jpegs, read_jpegs
from yelp_ray.train.data import TrainingData
from yelp_ray.train.int8_check import CheckSample, check_int8
from yelp_ray.train.job import RunFiles
from yelp_ray.vision import openvino_export
from yelp_ray.vision.images import decode
from yelp_ray.vision.network import PhotoClassifier, ScoringNetwork, to_safetensors
from yelp_ray.vision.sizes import scoring_size

CALIBRATION_CROPS = 64
CHECK_CROPS = 512


def export_frozen(
    folder: Location, pretrained: dict[str, Location], data: TrainingData, recipe: Recipe, try_int8: bool
) -> dict[str, Any]:
    """Export the pretrained backbones, unchanged, as a network without labels. Returns its card."""
    members = [
        PhotoClassifier.pretrained(name, recipe.image_size, 0, file.read_bytes()) for name, file in pretrained.items()
    ]
    network = ScoringNetwork(members, torch.zeros(len(members), 0), recipe.image_size, recipe.crops)
    records = [{"backbone": name, "width": member.width} for name, member in zip(pretrained, members, strict=True)]
    return _export(folder, network, records, data, recipe, try_int8) | {"labels": []}


def export_trained(
    folder: Location, files: list[RunFiles], data: TrainingData, recipe: Recipe, try_int8: bool
) -> dict[str, Any]:
    """Like `export_frozen`, for finished training runs. Each becomes a member of the network."""
    records, members = [run.record.read_json() for run in files], []
    for run, record in zip(files, records, strict=True):
        name, unit_features = record["backbone"], record["unit_features"]
        members.append(PhotoClassifier.named(name, recipe.image_size, len(data.labels), unit_features))
        members[-1].load_state_dict(safetensors.torch.load(run.weights.read_bytes()))
    votes = ensemble_votes(records, recipe.ensemble)
    network = ScoringNetwork(members, torch.from_numpy(votes), recipe.image_size, recipe.crops)
    return _export(folder, network, records, data, recipe, try_int8) | {"labels": data.labels}


def ensemble_votes(records: list[dict[str, Any]], ensemble: str) -> np.ndarray:
    label_f1 = np.array([record["history"][record["kept_epoch"] - 1]["label_f1"] for record in records])
    if ensemble == "mean":
        return np.full(label_f1.shape, 1 / len(records), np.float32)
    return np.eye(len(records), dtype=np.float32)[:, label_f1.argmax(axis=0)]


def _export(
    folder: Location,
    network: ScoringNetwork,
    records: list[dict[str, Any]],
    data: TrainingData,
    recipe: Recipe,
    try_int8: bool,
) -> dict[str, Any]:
    graph = openvino_export.convert(network)
    quantised, check = (
        _quantised(graph, data, recipe, is_frozen=not network.votes.numel()) if try_int8 else (None, None)
    )
    weights = to_safetensors(network.state_dict())
    xml, graph_weights = openvino_export.serialise(quantised or graph)
    for name, content in {
        models.NETWORK_WEIGHTS: weights,
        models.OPENVINO_GRAPH: xml,
        models.OPENVINO_WEIGHTS: graph_weights,
    }.items():
        (folder / name).write_bytes(content)
    # The id covers all that affects a photo's scores, including int8 weights, which depend on the calibration photos.
    architectures = [(record["backbone"], record.get("unit_features")) for record in records]
    hashes = content_hash(weights), quantised and content_hash(graph_weights)
    return {
        "id": short_id(hashes, architectures, recipe.image_size, recipe.crops),
        "image_size": recipe.image_size,
        "crops": recipe.crops,
        "cpu_precision": "int8" if quantised else "float",
        "int8_check": check,
        "votes": network.votes.tolist(),
        "members": records,
    }


def _quantised(
    graph: openvino.Model, data: TrainingData, recipe: Recipe, is_frozen: bool
) -> tuple[openvino.Model | None, dict[str, Any] | None]:
    """The int8 graph, unless it fails its check, and the metrics of that check."""
    log.info("train: trying int8")
    split = data.split(recipe)
    labelled = data.pairs["business"]
    for_calibration = data.pairs[split.train[labelled]] if split.dev.any() else data.reference
    quantised = openvino_export.quantise(graph, _sample(data, recipe, for_calibration, CALIBRATION_CROPS).images)
    if recipe.precision == "int8":
        return quantised, None
    # A frozen backbone is checked by its embeddings. It was trained on no business, so train photos are fair too.
    sample = _sample(data, recipe, data.pairs[(~split.holdout if is_frozen else split.dev)[labelled]], CHECK_CROPS)
    check = check_int8(graph, quantised, sample, "embedding" if is_frozen else recipe.pooling)
    return quantised if check["passed"] else None, check


def _sample(data: TrainingData, recipe: Recipe, pairs: pd.DataFrame, crops: int) -> CheckSample:
    """Sample photos, spread over as many different businesses as possible."""
    order = np.lexsort([uniform(pairs["photo"].to_list(), "int8"), draw_rank(pairs, "int8")])
    chosen = pairs.iloc[order[: crops // recipe.crops]]
    jpegs = read_jpegs(data.photo_table.folder, locate_jpegs(data.photo_table, chosen["photo"]))
    images = decode(jpegs, scoring_size(recipe.image_size, recipe.crops))
    return CheckSample(images, chosen["business"].to_numpy(), data.truth.to_numpy(np.float64), data.groups)
