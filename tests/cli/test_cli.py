import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import cli, jpeg, write_source

import yelp_ray

REPOSITORY = Path(__file__).parents[2]


def assert_refused(result, message):
    assert (result.returncode, result.stdout) == (2, "")
    assert "Traceback" not in result.stderr
    [error] = [line for line in result.stderr.splitlines() if line.startswith("error:")]
    assert message in error


def test_help_imports_nothing_heavy():
    result = cli("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported and not imported & {"torch", "ray", "numpy", "pandas", "pyarrow"}
    assert all(command in result.stdout for command in ("demo", "run", "ingest", "train", "score", "predict", "status"))


@pytest.mark.parametrize(
    ("table", "flags", "message"),
    [
        (None, [], "train.csv is missing"),
        ("business_id,labels\na,1 12\n", [], "train.csv, row 2: unknown label '12'"),
        ("", ["--set", "backbon=resnet50"], "unknown key 'backbon'. Did you mean backbone?"),
        ("", ["--set", "gpus=99"], "gpus=99 was asked for"),
        ("", ["--output", "."], "is a folder"),
    ],
)
def test_bad_input_gets_one_message_and_exit_2(tmp_path, table, flags, message):
    data = write_source(tmp_path / "data", {1: jpeg(1)}, [(1, "a")], {"a": "1"})
    (data / "train.csv").unlink() if table is None else (data / "train.csv").write_text(table)
    assert_refused(cli("run", data, "--store", tmp_path / "store", "--json", *flags), message)


def test_an_unreachable_hub_gets_one_message_and_exit_2(synthetic, tmp_path):
    store = yelp_ray.ingest(synthetic, tmp_path / "store").store
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "HF_HOME": str(tmp_path / "empty")}
        result = cli("train", "--store", store, "--set", "epochs=1", env=env)
    assert_refused(result, "Could not get pretrained weights")
    assert len(result.stderr.splitlines()) == 1


def test_json_is_all_of_standard_output(first_run):
    summary = json.loads(cli("status", "--store", first_run.store, "--json").stdout)
    assert (summary["photos"], summary["businesses"], summary["model"]) == (first_run.photos, 122, first_run.model)
    assert summary["predictions_current"] and summary["mean_f1"] == first_run.mean_f1


@pytest.mark.ray
def test_the_demo_runs_from_an_installed_wheel(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(REPOSITORY / "yelp_ray", source / "yelp_ray", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY / name, source)
    pip, site = [sys.executable, "-m", "pip", "--quiet"], tmp_path / "site"
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, source], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--target", site, *tmp_path.glob("*.whl")], check=True)
    installed = {"env": os.environ | {"PYTHONPATH": str(site)}, "cwd": tmp_path, "capture_output": True, "text": True}
    assert str(site) in subprocess.run([sys.executable, "-c", "import yelp_ray; print(yelp_ray)"], **installed).stdout

    result = subprocess.run([site / "bin" / "yelp-ray", "demo"], **installed)

    assert result.returncode == 0, result.stderr
    assert "synthetic" in result.stdout and "best constant answer" in result.stdout
    assert all(line.split()[2] in ("ingest:", "train:", "score:") for line in result.stderr.splitlines()), result.stderr
    [card] = tmp_path.glob("yelp-ray-demo/store/models/*/model.json")
    holdout = json.loads(card.read_text())["holdout"]
    assert holdout["mean_f1"] > holdout["baselines"]["constant"] + 0.1
