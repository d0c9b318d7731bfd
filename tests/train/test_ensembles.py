"""Both published methods, made small, through the ordinary commands."""

import numpy as np
import pytest
import torch
from helpers import openvino_in_fp32, read_delta, training_in_this_process

import yelp_ray
from yelp_ray.store.photos import locate_jpegs, read_jpegs
from yelp_ray.store.scores import score_matrix
from yelp_ray.store.store import Store
from yelp_ray.vision.images import decode
from yelp_ray.vision.network import five_crops
from yelp_ray.vision.sizes import scoring_size

SMALL = {"image_size": 32, "photos_per_business": 1, "precision": "float"}
TWO_SIZES = [{"unfreeze": 0, "image_size": 48}, {"unfreeze": 1}]


def member_and_stored_probabilities(folder, model_id):
    store = Store.open(folder)
    network = store.model(model_id).network
    loaded = network.torch_network()
    scores = store.scores(network.id).read().slice(0, 6)
    jpegs = read_jpegs(store.photos().folder, locate_jpegs(store.photos(), scores["photo"].to_pandas()))
    images = torch.from_numpy(decode(jpegs, scoring_size(32, loaded.crops)))
    crops = five_crops(images, 32) if loaded.crops == 5 else images
    with torch.no_grad():
        each = [member(crops)[0].sigmoid().reshape(loaded.crops, 6, 9).mean(0).numpy() for member in loaded.members]
    return network.card, np.array(each), score_matrix(scores, "probabilities")


@training_in_this_process()
@openvino_in_fp32()
def test_the_papers_ensemble_is_the_mean_of_its_runs(synthetic, store):
    settings = SMALL | {"backbone": "resnet18", "runs": 2, "epochs": 1}
    summary = yelp_ray.run(synthetic, store, recipe="paper-ensemble", settings=settings)
    _, each, stored = member_and_stored_probabilities(store, summary.model)
    assert np.abs(each[0] - each[1]).max() > 0.1
    assert stored == pytest.approx(each.mean(axis=0), abs=1e-3)
    assert len(read_delta(summary.predictions)) == summary.businesses


@training_in_this_process()
@openvino_in_fp32()
def test_the_posts_ensemble_takes_each_label_from_its_best_model(synthetic, store):
    settings = SMALL | {"backbone": "resnet18,mobilenetv3_large_100.ra_in1k", "stages": TWO_SIZES}
    summary = yelp_ray.run(synthetic, store, recipe="progressive-ensemble", settings=settings)
    card, each, stored = member_and_stored_probabilities(store, summary.model)
    assert [epoch["image_size"] for epoch in card["members"][0]["history"]] == [48, 32]
    best = np.argmax([member["history"][-1]["label_f1"] for member in card["members"]], axis=0)
    assert stored == pytest.approx(each[best, :, np.arange(9)].T, abs=1e-3)
    assert len(read_delta(summary.predictions)) == summary.businesses
