from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from helpers import job_for as whole_job

from yelp_ray.business.metrics import log_loss_per_row
from yelp_ray.cluster.plan import Placement
from yelp_ray.common.errors import InputError
from yelp_ray.recipes import load_recipe
from yelp_ray.train.job import RunFiles
from yelp_ray.train.launch import train_on_workers
from yelp_ray.train.loader import Loader, draw_epoch
from yelp_ray.train.loop import Loop
from yelp_ray.vision.step import Learner, predict


def job_for(folder, workers=1, **settings):
    job = whole_job(folder, workers, **settings)
    return replace(job, train=job.train.head(160))


def kept_weights(job):
    return safetensors.torch.load(job.files.weights.read_bytes())


def loop(job):
    return Loop(job, rank=0, on_photos=lambda count: None)


def test_two_ddp_workers_take_the_same_step_as_one(store):
    job = job_for(store, workers=2, stages=[{"unfreeze": 1}], keep="last", batch_size=4, schedule="inv")
    job = replace(job, train=job.train.head(8), dev=job.dev.head(31))
    [figures] = [event for event in train_on_workers(job) if isinstance(event, dict)]

    alone = loop(replace(job, placement=Placement(1, 2, 0, "cpu")))
    before = {name: x.clone() for name, x in alone.classifier.state_dict().items()}
    photos = draw_epoch(job.train, 32, seed=0, epoch=0)
    loaders = [Loader(job.photos_folder, job.placement, rank) for rank in (0, 1)]
    halves = list(loaders[0].stream([loader.training_pass(photos, 96, 4) for loader in loaders]))
    images, business = map(np.concatenate, zip(*halves, strict=True))
    learner = Learner(alone.classifier, unfreeze=1, head_rate_factor=10, weight_decay=0.01, update_batch_norm=False)
    learner.start_epoch()
    loss = learner.step(images, job.truth[business], job.training.learning_rate * 2**0.5)

    def step(weights):
        return torch.cat([(weights[name] - x).flatten() for name, x in before.items()]).double()

    ours, expected = step(kept_weights(job)), step(alone.classifier.state_dict())
    in_bf16 = torch.cpu._is_avx512_bf16_supported()
    assert (ours - expected).norm() < (0.2 if in_bf16 else 0.01) * expected.norm()
    assert figures["loss"] == pytest.approx(loss.item(), rel=1e-2 if in_bf16 else 1e-5)
    assert figures["dev_photos"] == 31


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(store):
    job = job_for(store, keep="last", update_batch_norm=True, seed=1)
    job = replace(job, train=job.train.head(48), dev=job.dev.head(16))
    broken = replace(job, files=RunFiles(job.files.folder / "broken"))
    history = list(loop(job).run())
    assert [epoch["frozen"] for epoch in history] == [True, False, False]

    for expected in history:
        assert next(loop(broken).run())["loss"] == expected["loss"]
    resumed = kept_weights(broken)
    assert all(weight.equal(resumed[name]) for name, weight in kept_weights(job).items())


def test_harmful_fine_tuning_is_dropped_and_exhausts_patience(store):
    job = job_for(store, keep="best_loss", patience=1, learning_rate=0.01)
    assert len(list(loop(job).run())) == 2
    record, pretrained = job.files.record.read_json(), safetensors.torch.load(job.pretrained.read_bytes())
    assert (record["kept_epoch"], record["fine_tuned"]) == (1, False)
    weights = kept_weights(job)
    assert all(weight.equal(weights[f"backbone.{name}"]) for name, weight in pretrained.items())


def test_the_best_fine_tuned_epoch_is_kept_for_the_business_head_to_judge(store):
    stages = [{"probe": True}, {"unfreeze": 0.1}, {"unfreeze": 0.1, "rate_factor": 30}]
    job = job_for(store, stages=stages, learning_rate=3e-4)
    losses = [epoch["dev_business_loss"] for epoch in loop(job).run()]
    assert losses[1] < losses[2]
    record = job.files.record.read_json()
    assert (record["kept_epoch"], record["fine_tuned"]) == (2, True)


def test_divergence_keeps_an_earlier_epoch_or_is_reported(store):
    job = job_for(store, learning_rate=1e12)
    assert len(list(loop(job).run())) == 1
    assert job.files.record.read_json().items() >= {"kept_epoch": 1, "diverged": True}.items()
    with pytest.raises(InputError, match="diverged"):
        list(loop(job_for(store, stages=[{"unfreeze": 0.2}], learning_rate=1e12)).run())


@pytest.mark.parametrize("workers", [3, 7])
def test_ranks_see_each_dev_photo_once_and_take_equal_steps(store, workers):
    job = job_for(store)
    photos = job.dev.head(5).assign(business=range(5))
    loaders = [Loader(job.photos_folder, Placement(workers, 1, 0, "cpu"), rank) for rank in range(workers)]
    assert [n for loader in loaders for n in loader.plain_pass(photos, 32, 2).photos["business"]] == [0, 1, 2, 3, 4]
    passes = [loader.training_pass(photos, 32, 2) for loader in loaders]
    batches = [numbers for _, numbers in loaders[0].stream(passes)]
    assert np.shape(batches) == (workers, 2) and {one.steps for one in passes} == {1}
    assert set(np.ravel(batches)) == set(range(5))


def test_fine_tuning_starts_where_the_probe_on_stored_embeddings_ended(store):
    job = whole_job(store, seed=2)
    started = loop(job)
    figures = next(started.run())
    batches = started.loader.stream([started.loader.plain_pass(job.dev, 96, 7)])
    probabilities = predict(started.classifier, (images for images, _ in batches))
    loss = log_loss_per_row(probabilities, job.truth[job.dev["business"]]).mean()
    assert loss == pytest.approx(figures["dev_loss"], rel=0.03)


def test_dev_is_bounded_as_training_is(store):
    assert whole_job(store, photos_per_business=2).dev["business"].value_counts().max() == 2


@pytest.mark.parametrize(
    ("recipe", "gpus", "photos", "batch"),
    [
        ("default", 0, 45_000, 16),
        ("default", 1, 45_000, 128),
        ("default", 8, 45_000, 64),
        ("default", 1, 900, 16),
        ("paper", 1, 200_000, 16),
    ],
)
def test_the_batch_follows_the_device_and_the_rate_its_root(recipe, gpus, photos, batch):
    loaded = load_recipe(recipe)
    assert loaded.batch_size_on(gpus, photos) == batch
    assert loaded.rate_for(64) == 2 * loaded.learning_rate


def test_batches_mix_businesses_even_if_each_file_holds_one():
    """As when photos come from an archive or a Parquet file that is sorted by business."""
    photos = pd.DataFrame({"business": np.arange(4096) // 32, "photo": [f"{n:08x}" for n in range(4096)]})
    drawn = draw_epoch(photos.assign(file=photos["business"]), 32, seed=0, epoch=0)
    assert np.mean([len(set(batch)) for batch in drawn["business"].to_numpy().reshape(-1, 16)]) > 14


def test_each_epoch_draws_a_fresh_bounded_sample():
    photos = pd.DataFrame({"business": [0] * 2974 + [1] * 5, "photo": [f"{n:08x}" for n in range(2979)]})
    photos["file"] = [f"f{n % 12}" for n in range(len(photos))]
    first, second = (draw_epoch(photos, 32, seed=0, epoch=epoch) for epoch in (0, 1))
    assert first["business"].value_counts().to_dict() == {0: 32, 1: 5}
    assert len(set(first["photo"]) & set(second["photo"])) < 10
    assert first["photo"].tolist() == draw_epoch(photos[::-1], 32, seed=0, epoch=0)["photo"].tolist()
