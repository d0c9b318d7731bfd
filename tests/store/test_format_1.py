"""A store that the first release wrote, by that release's own code."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import add_photo, copy_source, picture, read_delta, remove_photo, with_location

import yelp_ray
from yelp_ray.store.photos import locate_jpegs, read_jpegs
from yelp_ray.store.store import Store

RELEASE = "bd0c5db"
REPOSITORY = Path(__file__).parents[2]
SETTINGS = {"image_size": 64}


@pytest.fixture(scope="module")
def released_run(synthetic, tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    code = subprocess.run(["git", "archive", RELEASE, "yelp_ray"], cwd=REPOSITORY, capture_output=True)
    if code.returncode:
        pytest.skip(f"this checkout's history lacks commit {RELEASE}")
    subprocess.run(["tar", "-x"], input=code.stdout, cwd=folder, check=True)
    data = copy_source(synthetic, folder / "data")
    add_photo(data, "tagged", "tagged", content=with_location(picture(0)))
    command = [sys.executable, "-m", "yelp_ray", "run", data, "--recipe=fast", "--set=image_size=64"]
    command += ["--output=out.csv", "--json"]
    environment = os.environ | {"PYTHONPATH": str(folder)}
    summary = json.loads(
        subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, check=True).stdout
    )
    assert json.loads(Path(summary["store"], "store.json").read_text()) == {"format": 1}
    return summary


@pytest.fixture
def source(released_run):
    return Path(released_run["store"]).with_name("data")


@pytest.fixture
def old_store(released_run, tmp_path):
    return Path(shutil.copytree(released_run["store"], tmp_path / "store"))


def test_it_opens_whole_and_nothing_is_done_again(released_run, old_store, source, tmp_path):
    assert yelp_ray.status(old_store).predictions_current
    again = yelp_ray.run(source, old_store, recipe="fast", settings=SETTINGS, output=tmp_path / "out.csv")
    assert (again.files_read, again.trained, again.photos_scored) == (0, False, 0)
    assert (again.model, again.mean_f1) == (released_run["model"], released_run["mean_f1"])
    assert (tmp_path / "out.csv").read_bytes() == Path(released_run["output"]).read_bytes()
    assert "Most right" in Path(yelp_ray.report(old_store).report).read_text()

    photos = Store.open(old_store).photos()
    rows = photos.read().to_pandas()
    assert list(map(bytes, read_jpegs(photos.folder, locate_jpegs(photos, rows["photo"])))) == rows["jpeg"].tolist()


def test_its_model_predicts_as_it_did_and_scores_only_what_is_new(old_store, source, tmp_path):
    before = read_delta(old_store / "predictions").set_index("business_id")
    add_photo(data := copy_source(source, tmp_path / "data"), "new", "new")
    yelp_ray.gc(old_store, grace_hours=0)
    assert yelp_ray.rescore(data, old_store).photos_scored == 1
    after = read_delta(old_store / "predictions").set_index("business_id").loc[before.index]
    np.testing.assert_allclose(np.stack(after["probabilities"]), np.stack(before["probabilities"]), atol=1e-6)


def test_gc_removes_its_pages_once_a_photo_is_deleted(old_store, source, tmp_path):
    yelp_ray.gc(old_store)
    assert (old_store / "report.html").exists()
    remove_photo(data := copy_source(source, tmp_path / "data"))
    yelp_ray.ingest(data, old_store)
    yelp_ray.gc(old_store)
    assert not (old_store / "report.html").exists()


def test_its_embeddings_serve_new_labels(released_run, old_store, source, tmp_path):
    labels = copy_source(source, tmp_path / "data") / "train.csv"
    labels.write_text(labels.read_text().replace(" 8\n", "\n", 5))
    summary = yelp_ray.run(labels.parent, old_store, recipe="fast", settings=SETTINGS | {"pooling": "mean"})
    assert (summary.trained, summary.photos_scored) == (True, 0)
    assert len(read_delta(summary.predictions)) == released_run["businesses"]


def test_gc_removes_the_locations_that_it_stored_and_nothing_is_scored_again(old_store, source, tmp_path):
    def has_location():
        return any(b"<city>Rome" in file.read_bytes() for file in old_store.glob("photos/*.parquet"))

    assert has_location()
    yelp_ray.gc(old_store, grace_hours=0)
    night = yelp_ray.rescore(copy_source(source, tmp_path / "moved"), old_store)
    assert not has_location() and night.files_read > 0 and night.photos_scored == 0


def test_its_model_is_measured_compared_and_reviewed(released_run, old_store, source, tmp_path):
    assert len(yelp_ray.predictions(old_store)) == 9 * released_run["businesses"]
    night = yelp_ray.rescore(source, old_store)
    assert night.current_f1 == pytest.approx(released_run["mean_f1"]) and night.got_worse is False
    assert read_delta(old_store / "decisions").to_json() == yelp_ray.predictions(old_store).to_json()
    assert yelp_ray.review(old_store, output=tmp_path / "todo.xlsx").to_label
    week = yelp_ray.retrain(old_store, settings={"thresholds": "single"})
    assert (week.photos_scored, week.comparison["businesses"]) == (0, released_run["holdout_businesses"])
