"""Scores belong to the weights that made them, and to no recipe or set of labels."""

import json
import logging
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import timm
from helpers import FROZEN, QUICK, copy_source, read_delta, training_in_this_process
from source_forms import as_folders, rows_and_truth

import yelp_ray
from yelp_ray.common.errors import InputError
from yelp_ray.recipes import load_recipe
from yelp_ray.score import actor as scorer
from yelp_ray.store.models import StoredNetwork
from yelp_ray.store.store import Store
from yelp_ray.train import launch as trainer
from yelp_ray.train import networks
from yelp_ray.train.data import TrainingData
from yelp_ray.train.fit_head import DevResult, StoredHeadFit, head_rows


@pytest.fixture
def no_network(monkeypatch):
    for owner, name in ((scorer.Scorer, "__init__"), (trainer, "train_on_workers"), (StoredNetwork, "cpu_engine")):
        monkeypatch.setattr(owner, name, lambda *_: pytest.fail("a network was run"))


def network_of(store, summary):
    return Store.open(store).model(summary.model).network


def test_a_frozen_run_embeds_each_photo_once(frozen_run):
    [table] = Path(frozen_run.store, "scores").iterdir()
    assert len(read_delta(table)) == frozen_run.photos_scored == frozen_run.photos
    assert frozen_run.mean_f1 > frozen_run.constant_f1


def test_new_and_corrected_labels_run_no_network(frozen_run, frozen_store, synthetic, tmp_path, no_network):
    rows, truth = rows_and_truth(synthetic)
    (data := tmp_path / "data").mkdir()
    as_folders(rows, truth.assign(good_for_kids=~truth["good_for_kids"], rooftop=truth["has_alcohol"]), data)

    again = yelp_ray.run(data, frozen_store, recipe="fast", settings=FROZEN)

    assert (again.trained, again.photos_scored) == (True, 0) and again.model != frozen_run.model
    assert "rooftop" in Store.open(frozen_store).model(again.model).labels
    assert len(list((frozen_store / "scores").iterdir())) == 1


def test_a_search_over_deciding_keys_runs_no_network(frozen_store, tmp_path, no_network):
    (tmp_path / "space.yaml").write_text("pooling: [embedding, mean, max]\nthresholds: [single]\n")
    summary = yelp_ray.tune(frozen_store, recipe="fast", settings=FROZEN, space=tmp_path / "space.yaml")
    assert summary.photos_scored == 0 and len(yelp_ray.models(frozen_store).models) == 4


def test_the_probes_probabilities_are_pooled_as_a_networks_would_be(frozen_store, synthetic):
    summary = yelp_ray.run(synthetic, frozen_store, recipe="fast", settings=FROZEN | {"pooling": "max"})
    business, photos = max(rows_and_truth(synthetic)[0].groupby("business_id")["image"], key=lambda one: len(one[1]))
    model = yelp_ray.load_model(frozen_store / "models" / summary.model)
    each = pd.DataFrame([model.label(photo).probabilities for photo in photos])
    published = read_delta(summary.predictions).set_index("business_id").loc[business, "probabilities"]
    assert len(each) > 1 and published == pytest.approx(each.max(), abs=1e-4)


def test_other_weights_under_the_same_name_share_no_scores(frozen_run, synthetic, tmp_path):
    store, file = Path(shutil.copytree(frozen_run.store, tmp_path / "store")), tmp_path / "weights.safetensors"
    weights = safetensors.torch.load_file(next(store.glob("work/pretrained/*")))
    settings, ids = FROZEN | {"weights": str(file)}, []
    for factor, scored in ((1, 0), (1.01, frozen_run.photos)):
        safetensors.torch.save_file(weights | {"conv_head.weight": factor * weights["conv_head.weight"]}, file)
        summary = yelp_ray.run(synthetic, store, recipe="fast", settings=settings)
        assert summary.photos_scored == scored
        ids.append(network_of(store, summary).id)
    assert network_of(store, frozen_run).id == ids[0] != ids[1]


@training_in_this_process()
def test_a_network_that_is_deleted_and_trained_again_inherits_nothing(cluster, synthetic, tmp_path, monkeypatch):
    store, settings = tmp_path / "store", {"image_size": 32, "stages": [{"unfreeze": 0.1}], "photos_per_business": 1}
    first = yelp_ray.run(synthetic, store, recipe="fast", settings=settings)
    old_id, old_rows = network_of(store, first).id, read_delta(first.predictions)
    shutil.rmtree(store / "models")
    for folder in store.glob("work/*-*/"):
        shutil.rmtree(folder)
    # The rate that eight workers would train at.
    monkeypatch.setattr("yelp_ray.recipes.schema.Training.rate_for", lambda self, _: self.learning_rate * 8**0.5)

    second = yelp_ray.run(synthetic, store, recipe="fast", settings=settings)

    assert second.model == first.model and network_of(store, second).id != old_id
    assert second.photos_scored == second.photos
    assert not np.allclose(*(np.stack(rows["probabilities"]) for rows in (old_rows, read_delta(second.predictions))))


def test_fine_tuning_is_skipped_where_dev_could_prove_nothing(frozen_store, no_network, caplog):
    caplog.set_level(logging.INFO, "yelp_ray")
    settings = FROZEN | {"backbone": "mobilenetv3_large_100.ra_in1k", "precision": "float"}
    assert yelp_ray.train(frozen_store, settings=settings).photos_scored == 0
    assert "skipping fine-tuning" in caplog.text
    with pytest.raises(pytest.fail.Exception):
        yelp_ray.train(frozen_store, settings=settings | {"epochs": 1})


@pytest.mark.parametrize("gain", [0.5, 0.0])
def test_the_business_head_decides_between_frozen_and_fine_tuned(first_run, store, monkeypatch, gain):
    def dev_result(self, recipe, network):
        noise = np.random.default_rng(int(network.is_frozen)).normal(size=50)
        return DevResult(3 + 0.1 * (noise - noise.mean()) - gain * network.is_fine_tuned, 0.8, np.arange(50))

    card = json.loads((store / "models" / first_run.model / "network.json").read_text())
    assert card["comparison"].keys() == {"fine_tuned", "frozen"}
    shutil.rmtree(store / "models")
    monkeypatch.setattr(networks.NetworkMaker, "dev_result", dev_result)
    network = network_of(store, yelp_ray.train(store, recipe="fast", settings=QUICK))
    assert (network.is_fine_tuned, network.is_frozen) == (bool(gain), not gain)
    assert len(network.card["members"][0]["history"]) == 3


@training_in_this_process()
def test_each_member_of_an_ensemble_starts_from_its_own_backbones_probe(cluster, synthetic, tmp_path):
    settings = QUICK | {"backbone": "resnet18,mobilenetv3_large_100.ra_in1k", "image_size": 32, "epochs": 1}
    data = copy_source(synthetic, tmp_path / "data")
    summary = yelp_ray.run(data, tmp_path / "store", recipe="fast", settings=settings | {"photos_per_business": 2})
    first, second = (member["history"] for member in network_of(tmp_path / "store", summary).card["members"])
    assert first[0]["dev_loss"] != second[0]["dev_loss"]
    assert all(history[1]["dev_loss"] == pytest.approx(history[0]["dev_loss"], rel=0.1) for history in (first, second))


@pytest.mark.parametrize("is_fine_tuned", [True, False])
def test_after_fine_tuning_only_dev_businesses_set_the_thresholds(frozen_run, is_fine_tuned):
    """Probabilities are pooled as they are, so a business's answers can move the thresholds and nothing else."""
    store = Store.open(frozen_run.store)
    data, model = TrainingData.of(store.catalog()), store.model()
    split = data.split(recipe := load_recipe("fast", {"pooling": "mean"}))

    def thresholds(flipped):
        changed = replace(data, truth=data.truth.mask(np.tile(flipped[:, None], 9), 1 - data.truth))
        return StoredHeadFit(
            changed, recipe, store.scores(model.network.id), model.head.probe, is_fine_tuned
        ).head.thresholds

    plain = thresholds(np.zeros_like(split.dev))
    assert (thresholds(split.train | split.holdout) == plain).all() and (thresholds(split.dev) != plain).any()
    # Embeddings are fair on training businesses too, but only while the backbone is frozen.
    rows = head_rows(data, load_recipe("fast"), is_fine_tuned)
    assert (rows.validation == (split.dev if is_fine_tuned else ~split.holdout)).all()


def test_a_backbone_of_one_image_size_is_refused_before_any_work(frozen_store, tmp_path, no_network):
    safetensors.torch.save_model(timm.create_model("levit_128s"), file := tmp_path / "levit.safetensors")
    with pytest.raises(InputError, match=r"levit_128s cannot take images of 128 pixels.* --set image_size=224"):
        yelp_ray.train(frozen_store, recipe="fast", settings={"backbone": "levit_128s", "weights": str(file)})
