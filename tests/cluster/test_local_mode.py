"""The command as a process of its own, with its private Ray."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
from helpers import (
    QUICK_FLAGS,
    YELP_RAY,
    assert_no_row_lost_or_doubled,
    cli,
    files_under,
    read_delta,
    runs,
    stop_when,
    survivors,
    unshare,
    wait_until,
)

from yelp_ray.cluster import reaper


def test_killed_in_every_stage_a_run_still_ends_as_an_unbroken_one(first_run, synthetic, tmp_path):
    store, output = tmp_path / "store", tmp_path / "out.csv"
    arguments = ["run", synthetic, "--store", store, "--recipe", "fast", *QUICK_FLAGS, "--output", output, "--json"]
    arguments += ["--set", "score_workers=2"]
    for condition in (
        lambda _: files_under(store, "photos/*.parquet"),
        runs("(Scorer)"),
        lambda _: files_under(store, "work/*/checkpoint.safetensors"),
        lambda _: files_under(store, "models/*/model.json"),
    ):
        assert stop_when(condition, arguments, signal.SIGKILL)[0] == -signal.SIGKILL
        assert not output.exists()

    summary = json.loads(cli(*arguments).stdout)

    assert summary["model"] == first_run.model
    assert output.read_bytes() == Path(first_run.output).read_bytes()
    assert all(read_delta(table)["photo"].is_unique for table in store.glob("scores/*"))
    assert_no_row_lost_or_doubled(store)
    assert len(read_delta(store / "photos")) == first_run.photos
    assert len(read_delta(store / "predictions")) == first_run.businesses


def test_the_reaper_finds_a_process_that_has_lost_its_parent_and_changed_its_title(tmp_path):
    worker = "import os, time, ray; ray._raylet.setproctitle('ray::' + 'x' * 40); print(os.getpid()); time.sleep(99)"
    shell = subprocess.Popen(
        ["sh", "-c", '"$0" -uc "$1" &', sys.executable, worker],
        env=os.environ | reaper.marks_for(str(tmp_path)),
        stdout=subprocess.PIPE,
    )
    orphan = psutil.Process(int(shell.stdout.readline()))
    shell.wait()
    reaper.kill_marked(str(tmp_path / "another"))
    assert survivors([orphan])
    reaper.kill_marked(str(tmp_path))
    wait_until(lambda: not survivors([orphan]), timeout=20)


def test_ctrl_c_in_training_leaves_no_process(store):
    arguments = ["train", "--store", store, "--recipe", "fast", *QUICK_FLAGS, "--set", "epochs=99"]
    status, errors = stop_when(runs("RayTrainWorker"), arguments, signal.SIGINT)
    assert status == 1
    assert "Traceback" not in errors and errors.endswith("Run the same command again to resume.\n")


def test_it_listens_on_loopback_and_contacts_nothing(store, synthetic, tmp_path):
    (home := tmp_path / "home").mkdir()
    stock = {"PATH": os.environ["PATH"], "HOME": str(home)}  # none of the settings that guard the other tests
    settings = [*QUICK_FLAGS, "--set", "epochs=1", "--set", "workers=2", "--set", "precision=int8"]
    command = [*YELP_RAY, "run", synthetic, "--store", store, "--recipe", "fast", *settings, "--dashboard", "--verbose"]

    watcher = Path(__file__).parents[1] / "support/isolated_run.py"
    result = subprocess.run(
        [*unshare("net"), sys.executable, watcher, *command], env=stock, capture_output=True, text=True
    )

    seen = json.loads(result.stdout)
    assert seen["status"] == 0, result.stderr
    assert {address.removeprefix("::ffff:") for address in seen["listening"]} == {"127.0.0.1"}
    assert seen["unroutable"] == 0
    assert "dashboard is at http://127.0.0.1:" in result.stderr and "Started a local Ray instance" in result.stderr
    assert not [file for file in home.rglob("*") if file.is_file()]
