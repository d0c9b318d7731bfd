"""From trained members to the network that scores: weights for torch, and a graph for OpenVINO."""

from typing import Any

import numpy as np
import openvino
import pandas as pd
import safetensors.torch
import torch

from yelp_ray.business.metrics import log_loss_per_row
from yelp_ray.hashing import uniform
from yelp_ray.progress import log
from yelp_ray.recipes.schema import Recipe
from yelp_ray.stages.member import member_files
from yelp_ray.stages.training_data import TrainingData
from yelp_ray.store import models
from yelp_ray.store.photos import read_jpegs
from yelp_ray.store.store import Store
from yelp_ray.vision import openvino_export
from yelp_ray.vision.images import decode, scoring_size
from yelp_ray.vision.network import PhotoClassifier, ScoringNetwork, to_safetensors
from yelp_ray.vision.openvino_engine import OpenVinoEngine

CALIBRATION_CROPS = 64
CHECK_CROPS = 256
MAX_INT8_LOSS_RISE = 0.01
# The loss says little when the head has learnt little, so the embeddings must stay close as well.
MIN_INT8_COSINE = 0.9


def export_network(
    store: Store, data: TrainingData, places: pd.DataFrame, recipe: Recipe, target: models.StoredNetwork
) -> None:
    files = [member_files(store, data, member) for member in recipe.members()]
    records = [member.record.read_json() for member in files]
    members = []
    for member, record in zip(files, records, strict=True):
        members.append(PhotoClassifier(record["backbone"], recipe.image_size, len(data.labels)))
        members[-1].load_state_dict(safetensors.torch.load(member.weights.read_bytes()))
    votes = member_votes(records, recipe.ensemble)
    network = ScoringNetwork(members, torch.from_numpy(votes), recipe.image_size, recipe.crops)

    def sample(businesses: np.ndarray, crops: int) -> tuple[np.ndarray, np.ndarray]:
        candidates = places[businesses[places["business"]]]
        chosen = candidates.iloc[uniform(candidates["photo"].to_list(), "int8").argsort()[: crops // recipe.crops]]
        images = decode(read_jpegs(data.photo_table.folder, chosen), scoring_size(recipe.image_size, recipe.crops))
        return images, data.truth.to_numpy()[chosen["business"]]

    graph, is_int8, check = openvino_export.convert(network), False, None
    if recipe.precision != "float":
        log.info("train: trying int8")
        split = data.split(recipe)
        quantised = openvino_export.quantise(graph, sample(split.train, CALIBRATION_CROPS)[0])
        if recipe.precision == "auto":
            check = check_int8(graph, quantised, *sample(split.dev, CHECK_CROPS))
        if check is None or check["passed"]:
            graph, is_int8 = quantised, True

    xml, weights = openvino_export.serialise(graph)
    (target.folder / models.NETWORK_WEIGHTS).write_bytes(to_safetensors(network.state_dict()))
    (target.folder / models.OPENVINO_GRAPH).write_bytes(xml)
    (target.folder / models.OPENVINO_WEIGHTS).write_bytes(weights)
    (target.folder / models.NETWORK_CARD).write_json(
        {
            "id": data.network_id(recipe),
            "labels": data.labels,
            "image_size": recipe.image_size,
            "crops": recipe.crops,
            "cpu_precision": "int8" if is_int8 else "float",
            "int8_check": check,
            "votes": votes.tolist(),
            "members": records,
        }
    )


def member_votes(records: list[dict[str, Any]], ensemble: str) -> np.ndarray:
    label_f1 = np.array([record["history"][record["kept_epoch"] - 1]["label_f1"] for record in records])
    if ensemble == "mean":
        return np.full(label_f1.shape, 1 / len(records), np.float32)
    return np.eye(len(records), dtype=np.float32)[:, label_f1.argmax(axis=0)]


def check_int8(
    graph: openvino.Model, quantised: openvino.Model, images: np.ndarray, truth: np.ndarray
) -> dict[str, Any]:
    (exact, exact_embeddings), (rough, rough_embeddings) = (
        OpenVinoEngine(model)(images) for model in (graph, quantised)
    )
    rise = float(log_loss_per_row(rough, truth).mean() / log_loss_per_row(exact, truth).mean() - 1)
    cosine = float((exact_embeddings * rough_embeddings).sum(axis=1).mean())
    passed = rise <= MAX_INT8_LOSS_RISE and cosine >= MIN_INT8_COSINE
    log.info(
        "train: on %d dev photos int8 moves the loss by %+.1f%%, with an embedding cosine of %.3f: %s",
        *(len(images), 100 * rise, cosine, "CPUs will score in int8" if passed else "keeping floating point"),
    )
    return {"dev_photos": len(images), "loss_rise": rise, "cosine": cosine, "passed": passed}
