import json
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import cli, files_under, stop_when

import yelp_ray
from yelp_ray.common.errors import InputError
from yelp_ray.recipes import load_recipe
from yelp_ray.store.location import Location
from yelp_ray.tune.space import Space
from yelp_ray.tune.trials import _ResumingScheduler

SMALL = {"image_size": 64, "photos_per_business": 1, "businesses_per_epoch": None}


def space_of(tmp_path, text, fixed=()):
    (tmp_path / "space.yaml").write_text(text)
    return Space.read(Location.parse(tmp_path / "space.yaml"), set(fixed))


def test_trials_cover_the_space_and_a_longer_search_extends_a_shorter(tmp_path):
    space = space_of(tmp_path, "backbone: [a, b]\nlearning_rate: {log_uniform: [1e-6, 1e-2]}\ncrops: [1, 5]\n")
    trials = space.trials(8)
    assert trials[:3] == space.trials(3)
    for backbone in "ab":
        rates = [trial["learning_rate"] for trial in trials if trial["backbone"] == backbone]
        assert len(set(rates)) == 4 and 1e-6 <= min(rates) < 1e-4 < max(rates) <= 1e-2
    assert space.post_training_grid() == [{"crops": 1}, {"crops": 5}]


def test_a_grid_is_tried_once_and_a_key_that_was_set_is_not_searched(tmp_path):
    trials = space_of(tmp_path, "a: [1, 2]\nb: [1, 2, 3, 4]\nseed: [1, 2]\n", fixed=["seed"]).trials(99)
    assert sorted(tuple(trial.values()) for trial in trials) == [(a, b) for a in (1, 2) for b in (1, 2, 3, 4)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learning_rate: 0.1", "must be a list of choices"),
        ("learning_rate: {log_uniform: [0, 1]}", "both above 0"),
        ("dev_share: [0.1, 0.2]", "the same in all trials"),
        ("learnig_rate: [0.1]", "Did you mean learning_rate"),
        ("pooling: [mean, median]", "pooling='median'"),
    ],
)
def test_a_wrong_space_is_refused(tmp_path, text, message):
    (tmp_path / "space.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        yelp_ray.tune(tmp_path / "absent", space=tmp_path / "space.yaml")


def test_a_resumed_trial_is_not_judged_again_at_a_rung_that_it_passed():
    def trial(*f1s):
        return SimpleNamespace(settings={}, history=[{"epoch": n + 1, "business_f1": f1} for n, f1 in enumerate(f1s)])

    job = SimpleNamespace(epochs=range(6), training=load_recipe("paper"))
    scheduler = _ResumingScheduler([job], pending=[trial(0.8, 0.8)], ended=[trial(0.7)])
    resumed = SimpleNamespace(trial_id="resumed", config={"settings": {}})
    scheduler.on_trial_add(None, resumed)
    decisions = [scheduler.on_trial_result(None, resumed, {"epoch": n, "business_f1": 0.6}) for n in (3, 4, 5)]
    assert decisions == ["CONTINUE"] * 3


def test_a_killed_search_repeats_no_trial_stops_a_poor_one_and_registers_the_winner(first_run, store, tmp_path):
    # The order of trials is 1e-3, 1e-12, 1e12, 2e-3: one learns nothing, and one diverges.
    (tmp_path / "space.yaml").write_text(
        "learning_rate: [1.0e-3, 2.0e-3, 1.0e+12, 1.0e-12]\npooling: [embedding, max]\n"
    )
    (tmp_path / "recipe.yaml").write_text(
        json.dumps({"base": "fast", "stages": [{"unfreeze": 0.2, "epochs": 3}], **SMALL})
    )
    arguments = ["tune", "--store", store, "--recipe", tmp_path / "recipe.yaml", "--space", tmp_path / "space.yaml"]
    earlier = set(store.glob("work/*/run.json"))

    def finished():
        return {file: file.stat().st_mtime_ns for file in set(files_under(store, "work/*/run.json")) - earlier}

    stop_when(lambda _: finished(), [*arguments, "--trials", 1], signal.SIGKILL)
    before = finished()
    result = cli(*arguments, "--trials", 4, "--json")

    assert result.returncode == 0, result.stderr
    summary = json.loads(result.stdout)
    assert summary["trials_run"] == 3 and before.items() <= finished().items()
    trials = {trial["settings"]["learning_rate"]: trial for trial in summary["leaderboard"]}
    assert (trials[1e-12]["status"], trials[1e-12]["epochs"]) == ("stopped", 1)
    assert trials[1e12]["status"].startswith("failed: Training diverged")
    assert summary["leaderboard"][0]["settings"].items() <= summary["winning_settings"].items()
    cards = [
        json.loads(file.read_text())
        for file in store.glob("models/*/model.json")
        if file.parent.name != first_run.model
    ]
    assert summary["winning_settings"]["pooling"] == max(cards, key=lambda card: card["dev_f1"])["recipe"]["pooling"]
    assert len(cards) == 2 and summary["serving"] == first_run.model
    assert yelp_ray.score(store, model=summary["model"]).photos_scored > 0

    report = Path(yelp_ray.report(store).report).read_text()
    assert "learning_rate=1e-12" in report and report.count("kept epoch") == 2

    again = cli(*arguments, "--trials", 4)
    assert "ran 0 trials, trained nothing" in again.stdout and "stopped" in again.stdout


def test_a_trial_of_several_workers_runs_with_no_cpu_to_spare(store, tmp_path):
    (tmp_path / "space.yaml").write_text("seed: [1]\n")
    summary = yelp_ray.tune(
        store,
        recipe="fast",
        settings=SMALL | {"workers": 2, "stages": [{"unfreeze": 0.1}]},
        space=tmp_path / "space.yaml",
    )
    [member] = json.loads(Path(store, "models", summary.model, "network.json").read_text())["members"]
    assert (member["workers"], summary.leaderboard[0]["status"]) == (2, "finished")
