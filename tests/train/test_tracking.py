"""What `--track` logs, read back by MLflow's client and TensorBoard's reader."""

import pytest
from helpers import FROZEN, QUICK, training_in_this_process

import yelp_ray
from yelp_ray.common.errors import InputError
from yelp_ray.train import tracking

BOTH = ["mlflow", "tensorboard"]


@pytest.fixture
def mlflow_runs(tmp_path, monkeypatch):
    import mlflow

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.chdir(tmp_path)

    def read():
        client = mlflow.MlflowClient()
        runs = client.search_runs([client.get_experiment_by_name("yelp-ray").experiment_id])
        assert {run.info.status for run in runs} == {"FINISHED"}
        return {
            run.info.run_name: (run.data, [one.value for one in client.get_metric_history(run.info.run_id, "dev_loss")])
            for run in runs
        }

    return read


def scalars(folder, name):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    return [event.value for event in EventAccumulator(str(folder)).Reload().Scalars(name)]


@training_in_this_process()
def test_a_tracked_run(store, synthetic, mlflow_runs):
    summary = yelp_ray.run(synthetic, store, recipe="fast", settings=QUICK | {"photos_per_business": 1}, track=BOTH)
    [(name, (data, losses))] = mlflow_runs().items()
    assert summary.model in name and data.params["image_size"] == "96" and len(losses) == 3
    assert data.metrics["holdout/mean_f1"] == summary.mean_f1 and "holdout/f1/has_alcohol" in data.metrics
    [folder] = (store / "tensorboard").iterdir()
    assert scalars(folder, "dev_loss") == pytest.approx(losses)
    assert scalars(folder, "holdout/mean_f1") == pytest.approx([summary.mean_f1])


def test_a_tracked_search(store, mlflow_runs, tmp_path):
    (tmp_path / "space.yaml").write_text("epochs: [0, 1]\n")
    settings = QUICK | {"photos_per_business": 1}
    summary = yelp_ray.tune(store, recipe="fast", settings=settings, space=tmp_path / "space.yaml", track=BOTH)
    runs = mlflow_runs()
    [folder] = (store / "tensorboard").iterdir()
    for epochs in (0, 1):
        data, losses = runs[f"epochs={epochs}"]
        assert (
            data.params == {"epochs": str(epochs)} and "mlflow.parentRunId" in data.tags and len(losses) == 1 + epochs
        )
        assert scalars(folder / f"epochs={epochs}", "dev_loss") == pytest.approx(losses)
    assert runs[f"winner-{summary.model}"][0].metrics["holdout/mean_f1"] == summary.mean_f1


def test_a_wrong_tracker_is_refused_and_one_that_fails_later_stops_nothing(frozen_store, monkeypatch, caplog):
    with pytest.raises(InputError, match="no tracker 'wandb'"):
        yelp_ray.train(frozen_store, track="wandb")
    monkeypatch.setattr(tracking._TensorBoard, "log", lambda *_: 1 / 0)
    assert yelp_ray.train(frozen_store, recipe="fast", settings=FROZEN, track="tensorboard").model
    assert caplog.text.count("going on without a tracker") == 1
