"""Things that go wrong in the middle of a run. test_jobs.py loses a whole node."""

import json
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from helpers import (
    QUICK,
    YELP_RAY,
    add_photo,
    assert_no_row_lost_or_doubled,
    cli,
    copy_source,
    files_under,
    read_delta,
    runs,
    stop_when,
    unshare,
    wait_until,
)
from s3_server import ACCESS_KEY

import yelp_ray
from yelp_ray.common.errors import ConflictError, InputError, message_of
from yelp_ray.ingest import stage as ingesting
from yelp_ray.score import stage as scoring
from yelp_ray.store.store import Store


@pytest.fixture
def tonight(synthetic, tmp_path):
    """The source, with 300 new photos of 30 new businesses."""
    data = copy_source(synthetic, tmp_path / "data")
    for number in range(300):
        add_photo(data, f"new{number}", f"new-{number % 30}", seed=number)
    return data


def published(store):
    return len(read_delta(store / "predictions"))


def kill_worker(title):
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if title in " ".join(child.cmdline()):
                child.kill()
                return True
    return False


def test_a_training_worker_is_killed(store):
    def kill_after_first_epoch():
        wait_until(lambda: files_under(store, "work/*/checkpoint.safetensors"))
        return kill_worker("RayTrainWorker")

    with ThreadPoolExecutor(1) as thread:
        killed = thread.submit(kill_after_first_epoch)
        summary = yelp_ray.train(store, recipe="fast", settings=QUICK | {"photos_per_business": 2})
    assert killed.result()
    [member] = Store.open(store).model(summary.model).network.card["members"]
    assert [epoch["epoch"] for epoch in member["history"]] == [1, 2, 3]


def test_a_scoring_actor_is_killed(store, monkeypatch):
    shutil.rmtree(store / "scores")
    commit, kills = scoring._commit, []

    def kill_once(*arguments):
        kills.append(not kills and kill_worker("(Scorer)"))
        commit(*arguments)

    monkeypatch.setattr(scoring, "COMMIT_INTERVAL_S", 0)
    monkeypatch.setattr(scoring, "_commit", kill_once)
    yelp_ray.score(store, settings={"score_workers": 1})
    assert kills[0]
    assert_no_row_lost_or_doubled(store)


def test_the_driver_is_killed_at_several_points_of_a_night(store, tonight):
    def has_more(pattern):
        count = len(files_under(store, pattern))
        return lambda _: len(files_under(store, pattern)) > count

    for condition in (has_more("photos/*.parquet"), runs("(Scorer)"), has_more("scores/*/_delta_log/*.json")):
        stop_when(condition, ["rescore", tonight, "--store", store, "--set", "score_workers=2"], signal.SIGKILL)
        assert published(store) in (122, 152)
        assert json.loads((store / "nights/latest.json").read_text())["status"] == "running"

    summary = yelp_ray.rescore(tonight, store)
    assert (summary.files_read, summary.photos_scored, len(summary.changes["businesses_added"])) == (0, 0, 30)
    assert_no_row_lost_or_doubled(store)


@pytest.mark.parametrize("stage", [ingesting, scoring], ids=["ingest", "score"])
def test_two_nights_at_once(store, tonight, monkeypatch, stage):
    """A second night runs from start to end just before the first would commit."""
    commit, others = stage._commit, []

    def overtaken(*arguments):
        others.append(cli("rescore", tonight, "--store", store))
        return commit(*arguments)

    with monkeypatch.context() as patch, pytest.raises(ConflictError, match="Another run changed"):
        patch.setattr(stage, "_commit", overtaken)
        yelp_ray.rescore(tonight, store)
    assert [other.returncode for other in others] == [0] and published(store) == 152
    assert_no_row_lost_or_doubled(store)
    assert yelp_ray.rescore(tonight, store).photos_scored == 0


def test_a_full_disk(store, tonight, tmp_path):
    """The night runs on a copy of the store in a small file system, and what it leaves there is copied out."""
    script = """
        mount -t tmpfs none "$1" && cp -a "$0/." "$1"
        mount -o remount,size=$(($(du -sk "$1" | cut -f1) + 200))k "$1"
        "${@:2}"; status=$?
        cp -a "$1" "$1-after"; exit $status
    """
    (disk := tmp_path / "disk").mkdir()
    command = [*unshare("mount"), "bash", "-c", script, store, disk, *YELP_RAY, "rescore", tonight, "--store", disk]
    result = subprocess.run(command, capture_output=True, text=True, timeout=200)

    assert result.returncode == 1
    assert "No space left on device" in result.stderr and "Traceback" not in result.stderr
    after = Path(f"{disk}-after")
    assert published(after) == 122
    yelp_ray.rescore(tonight, after)
    assert published(after) == 152
    assert_no_row_lost_or_doubled(after)


def test_the_s3_server_stops_for_a_while(s3, store, tonight, monkeypatch):
    shutil.rmtree(store / "work")
    uri, score_into = s3.upload(store, "outage"), scoring.score_into

    with ThreadPoolExecutor(1) as thread:

        def stop_then_score(*arguments):
            s3.stop()
            thread.submit(lambda: (time.sleep(3), s3.start()))
            score_into(*arguments)

        monkeypatch.setattr(scoring, "score_into", stop_then_score)
        summary = yelp_ray.rescore(tonight, uri)
    assert summary.photos_scored == 300
    assert yelp_ray.gc(uri, grace_hours=0).chores
    assert_no_row_lost_or_doubled(uri)


def test_wrong_keys_and_a_missing_bucket_are_named(s3, synthetic, monkeypatch):
    with pytest.raises(InputError, match="bucket of s3://absent/store does not exist"):
        yelp_ray.ingest(synthetic, "s3://absent/store")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(InputError, match=r"Access to s3://my-bucket/\w+ was denied"):
        yelp_ray.ingest(synthetic, "s3://my-bucket/other")
    assert ACCESS_KEY not in message_of(OSError(f"<AWSAccessKeyId>{ACCESS_KEY}</AWSAccessKeyId>"))
