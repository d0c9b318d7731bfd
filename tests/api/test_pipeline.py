import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, jpeg, read_delta, write_source

import yelp_ray
from yelp_ray.business.head import reduction_of
from yelp_ray.business.metrics import mean_f1
from yelp_ray.common.errors import InputError
from yelp_ray.common.hashing import content_hash
from yelp_ray.predict import groupby as pooling
from yelp_ray.predict.outputs import decisions_of
from yelp_ray.recipes import load_recipe
from yelp_ray.score import stage as scoring
from yelp_ray.store.photos import locate
from yelp_ray.store.scores import score_matrix, scores_table
from yelp_ray.store.store import Store
from yelp_ray.store.table import Table, write_file
from yelp_ray.train.data import TrainingData


def stored_scores(folder):
    store = Store.open(folder)
    return store.scores(store.model().network.id).read().sort_by("photo")


def test_a_run_learns_and_gives_every_business_a_row(first_run, synthetic):
    assert first_run.mean_f1 > first_run.constant_f1 + 0.05
    assert first_run.photos_scored == first_run.photos
    submission, wanted = (
        pd.read_csv(file, dtype=str) for file in (first_run.output, synthetic / "sample_submission.csv")
    )
    assert list(submission.columns) == ["business_id", "labels"]
    assert sorted(submission["business_id"]) == sorted(wanted["business_id"])
    predictions = read_delta(first_run.predictions)
    assert len(predictions) == first_run.businesses == 122
    assert predictions["photos"].sum() == first_run.photos
    assert set(predictions["model"]) == {first_run.model}


def test_the_f1_of_a_model_with_a_holdout_is_that_of_its_published_rows(store):
    summary = yelp_ray.train(store, recipe="fast", settings=QUICK | {"pooling": "mean"})
    yelp_ray.predict(store, model=summary.model)
    data = TrainingData.of(Store.open(store).catalog())
    truth = data.truth[data.split(load_recipe("fast")).holdout]
    decisions = decisions_of(Store.open(store).predictions(summary.model).read(), data.labels).loc[truth.index]
    assert mean_f1(decisions.to_numpy(), truth.to_numpy()) == pytest.approx(summary.mean_f1)


def test_a_model_is_safetensors_json_and_an_openvino_graph(first_run):
    folder = Path(first_run.store, "models", first_run.model)
    assert {file.suffix for file in folder.iterdir()} == {".safetensors", ".json", ".xml", ".bin"}
    [member] = json.loads((folder / "network.json").read_text())["members"]
    assert len(member["history"]) == 3
    assert {"loss", "photo_f1", "business_f1", "photos_per_s", "data_wait_share"} <= set(member["history"][-1])


def test_a_second_run_does_nothing_and_writes_the_same_file(first_run, synthetic, store, tmp_path):
    before = sorted(store.rglob("*"))
    again = yelp_ray.run(synthetic, store, recipe="fast", settings=QUICK, output=tmp_path / "again.csv")
    assert (again.files_read, again.trained, again.photos_scored, again.model) == (0, False, 0, first_run.model)
    assert (tmp_path / "again.csv").read_bytes() == Path(first_run.output).read_bytes()
    assert sorted(store.rglob("*")) == before


def test_row_order_does_not_change_the_model(first_run, synthetic, store, tmp_path):
    shuffled = shutil.copytree(synthetic, tmp_path / "shuffled")
    for table in shuffled.glob("*.csv"):
        pd.read_csv(table, dtype=str).sample(frac=1, random_state=0).to_csv(table, index=False)
    again = yelp_ray.run(shuffled, store, recipe="fast", settings=QUICK, output=tmp_path / "again.csv")
    assert (again.model, again.photos_scored) == (first_run.model, 0)
    assert (tmp_path / "again.csv").read_bytes() == Path(first_run.output).read_bytes()


def test_batch_size_and_workers_do_not_change_scores(first_run, store):
    shutil.rmtree(store / "scores")
    with pytest.raises(InputError, match="has not scored"):
        shutil.rmtree(store / "predictions")
        yelp_ray.predict(store)
    yelp_ray.score(store, settings={"score_workers": 1, "score_batch_size": 7})
    ours, first = stored_scores(store), stored_scores(first_run.store)
    assert ours["photo"] == first["photo"]
    for column in ("probabilities", "embedding"):
        np.testing.assert_allclose(score_matrix(ours, column), score_matrix(first, column), atol=1e-3)


def test_an_interrupted_score_keeps_what_it_committed(first_run, store, monkeypatch):
    shutil.rmtree(store / "scores")
    commit = Table.commit

    def commit_then_stop(self, *arguments):
        commit(self, *arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(scoring, "COMMIT_INTERVAL_S", 0)
        patch.setattr(Table, "commit", commit_then_stop)
        yelp_ray.score(store)
    left = yelp_ray.status(store).photos_unscored
    assert 0 < left < first_run.photos
    assert yelp_ray.score(store).photos_scored == left
    assert stored_scores(store)["photo"] == stored_scores(first_run.store)["photo"]


@pytest.mark.parametrize(
    "settings", [{"pooling": "max", "thresholds": "single"}, {"pooling": "mean", "thresholds": "half"}]
)
def test_a_new_head_needs_no_pass_over_the_photos_and_does_not_serve(first_run, synthetic, store, settings):
    shutil.rmtree(store / "work")
    published = read_delta(store / "predictions")
    refit = yelp_ray.run(synthetic, store, recipe="fast", settings=QUICK | settings)
    assert (refit.trained, refit.photos_scored, refit.serving) == (True, 0, first_run.model)
    assert not list(store.glob("work/*/"))
    assert len(set(Store.open(store).model(refit.model).head.thresholds)) == 1
    assert set(read_delta(refit.predictions)["model"]) == {refit.model}
    assert read_delta(store / "predictions")["model"].equals(published["model"])


def test_a_copied_model_scores_elsewhere_and_marks_businesses_without_photos(first_run, tmp_path):
    data = write_source(tmp_path / "data", {1: jpeg(1), 2: b""}, [(1, "seen"), (2, "unseen")])
    (data / "sample_submission.csv").write_text("business_id,labels\nlisted,1\n")
    store = tmp_path / "store"
    yelp_ray.ingest(data, store, max_rejected_share=0.5)
    shutil.copytree(Path(first_run.store, "models"), store / "models")
    yelp_ray.score(store, model=first_run.model)
    summary = yelp_ray.predict(store, model=first_run.model, output=tmp_path / "out.csv")

    rows = read_delta(summary.predictions).set_index("business_id")
    assert rows["fallback"].to_dict() == {"listed": True, "seen": False, "unseen": True}
    model = Store.open(store).model(first_run.model)
    assert list(rows.loc["unseen", "labels"]) == list(np.array(model.labels)[model.head.constant_answer])
    assert (summary.output_rows, summary.businesses_without_photos) == (3, 2)


def test_a_photo_budget_scores_the_lowest_hashes_and_is_part_of_what_predictions_came_from(first_run, store, tmp_path):
    photos = {n: jpeg(n) for n in range(12)}
    links = [(n, "all") for n in photos] + [(n, "twin") for n in photos] + [(0, "small")]
    data = write_source(tmp_path / "data", photos, links)
    chosen = {*sorted(map(content_hash, photos.values()))[:3], content_hash(photos[0])}

    summary = yelp_ray.rescore(data, store, photo_budget=3, allow_shrink=True)

    assert (summary.photos, summary.photos_scored) == (12, len(chosen))
    assert chosen <= set(stored_scores(store)["photo"].to_pylist())
    assert read_delta(store / "predictions")["photos"].tolist() == [3, 1, 3]
    assert yelp_ray.status(store).predictions_current
    with pytest.raises(InputError, match="same --photo-budget"):
        yelp_ray.predict(store, photo_budget=0)
    yelp_ray.predict(store, photo_budget=2)
    assert read_delta(store / "predictions")["photos"].tolist() == [2, 1, 2]

    shutil.copytree(store / "models" / first_run.model, store / "models/other")
    yelp_ray.predict(store, model="other", photo_budget=1)
    assert yelp_ray.promote("other", store).photos_unscored == 0
    report = Path(yelp_ray.report(store).report).read_text()
    assert "predictions on at most 1." in report and "figures are from its training day" in report


@pytest.mark.parametrize("kind", ["mean", "max", "embedding"])
def test_the_groupby_equals_pandas(cluster, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(pooling, "MIN_LINKS_PER_TASK", 100)
    monkeypatch.setattr(pooling, "BAGS_PER_GROUP", 30)
    rng = np.random.default_rng(0)
    photos = np.array([f"p{n}" for n in range(300)])
    probabilities, embeddings = rng.random((300, 9), np.float32), rng.normal(size=(300, 5)).astype(np.float16)
    scores, rows = Store.open(tmp_path, create=True).scores("network"), scores_table(photos, probabilities, embeddings)
    scores.commit([write_file(scores.folder, rows.slice(start, 50)) for start in range(0, 300, 50)])
    members = pd.DataFrame({"bag": rng.zipf(1.3, 1500) % 90, "photo": rng.choice(photos[:280], 1500)}).drop_duplicates()

    links = locate(scores, members["photo"]).assign(bag=members["bag"].to_numpy())
    pooled = pooling.pool(
        scores.folder, links, "embedding" if kind == "embedding" else "probabilities", reduction_of(kind)
    )

    values = pd.DataFrame(embeddings if kind == "embedding" else probabilities, index=photos, dtype=float)
    groups = members.join(values, on="photo").drop(columns="photo").groupby("bag")
    expected = groups.max() if kind == "max" else groups.mean()
    assert pooled.bags.tolist() == expected.index.tolist()
    assert pooled.counts.tolist() == groups.size().tolist()
    np.testing.assert_allclose(pooled.values, expected, atol=1e-12)


def test_the_readmes_workbook_is_refused_only_inside_the_source(frozen_store, synthetic, tmp_path):
    for _ in range(2):
        assert yelp_ray.rescore(synthetic, frozen_store, output=tmp_path / "labels.xlsx").output_rows
    with pytest.raises(yelp_ray.InputError, match="source's tables"):
        yelp_ray.rescore(synthetic, frozen_store, output=synthetic / "labels.xlsx")
