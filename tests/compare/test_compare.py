"""Choosing between models, and noticing that one has gone stale."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import FROZEN, add_photo, cli, copy_source, encoded, with_answers
from PIL import Image
from source_forms import as_folders, rows_and_truth

import yelp_ray
from yelp_ray.cli.console import as_text
from yelp_ray.common.errors import ConflictError
from yelp_ray.nightly import stage as nightly
from yelp_ray.predict.unseen import unseen_predictions
from yelp_ray.store.store import Store


@pytest.fixture
def data(synthetic, tmp_path):
    return copy_source(synthetic, tmp_path / "data")


@pytest.fixture
def truth(synthetic):
    return rows_and_truth(synthetic)[1]


def train(store, **settings):
    return yelp_ray.train(store, recipe="fast", settings=FROZEN | settings)


def test_a_frozen_model_is_cross_validated_and_learns_from_all(frozen_run, frozen_store, data, truth):
    assert frozen_run.cross_validated and frozen_run.holdout_businesses == len(truth)
    assert all(one["f1_interval"][0] < one["f1"] < one["f1_interval"][1] for one in frozen_run.labels.values())
    assert Store.open(frozen_store).model().head.base_rates == pytest.approx(truth.mean().to_numpy())

    coin_flips = truth.mask(truth.notna(), np.random.default_rng(7).random(truth.shape) < 0.5)
    yelp_ray.ingest(with_answers(data, coin_flips), frozen_store)
    guessing = train(frozen_store)
    assert guessing.mean_f1 < guessing.constant_f1 + 0.02 and len(guessing.no_skill) == 9
    # It has memorised them, which a comparison must not reward.
    assert guessing.comparison["f1_b"] == pytest.approx(guessing.mean_f1)
    assert "no better than the base rate" in as_text(guessing)


def test_inverted_labels_show_that_night_and_retraining_mends_them(frozen_run, frozen_store, data, truth, monkeypatch):
    calm = yelp_ray.rescore(data, frozen_store)
    assert calm.current_f1 == pytest.approx(frozen_run.mean_f1) and calm.got_worse is False
    assert yelp_ray.retrain(frozen_store).promoted is False

    night = yelp_ray.rescore(with_answers(data, ~truth), frozen_store)
    record = json.loads(Path(night.record).read_text())
    assert record["current_interval"][1] < 0.5 and record["got_worse"] and record["current_businesses"] == len(truth)
    assert "has got worse" in as_text(yelp_ray.status(frozen_store))
    assert "has got worse" in Path(yelp_ray.report(frozen_store).report).read_text()
    with monkeypatch.context() as patch:
        patch.setattr(nightly, "health", lambda *_: pytest.fail("a night without changes measured again"))
        assert yelp_ray.rescore(data, frozen_store).current_f1 == night.current_f1

    week = yelp_ray.retrain(frozen_store, note="inverted")
    assert week.promoted and week.better == week.serving == week.model and week.photos_scored == 0
    assert (
        week.comparison["f1_a"] == pytest.approx(night.current_f1) and yelp_ray.status(frozen_store).got_worse is None
    )
    mended = yelp_ray.rescore(data, frozen_store)
    assert not mended.got_worse
    assert sum(len(row["gained"] + row["lost"]) for row in mended.changes["labels_changed"]) == week.comparison["flips"]


def test_new_businesses_and_photos_are_measured_on_their_own(frozen_store, data, truth):
    yelp_ray.ingest(with_answers(data, truth[:85].reindex(truth.index)), frozen_store, allow_shrink=True)
    yelp_ray.promote(train(frozen_store).model, frozen_store)
    for number, noise in enumerate(np.random.default_rng(0).integers(256, size=(30, 64, 64, 3), dtype=np.uint8)):
        add_photo(data, f"odd{number}", "odd", content=encoded(Image.fromarray(noise)))
    truth.iloc[85:] = ~truth.iloc[85:]
    night = yelp_ray.rescore(with_answers(data, truth), frozen_store)
    assert (night.current_businesses, night.labelled_since_training["businesses"]) == (110, 25) and night.got_worse
    assert night.labelled_since_training["mean_f1"] < night.current_f1 - 0.2
    assert night.new_photos["photos"] == 30 and night.new_photos["drifted"] and night.new_photos["distance"] > 1.5
    assert "DRIFT" in as_text(yelp_ray.status(frozen_store))


def test_new_answers_for_only_the_weakest_label_are_no_sign_of_decay(frozen_store, data, truth):
    truth["outdoor_seating"] = np.random.default_rng(7).random(len(truth)) < 0.5
    yelp_ray.ingest(with_answers(data, truth[:60].reindex(truth.index)), frozen_store, allow_shrink=True)
    trained = yelp_ray.promote(train(frozen_store).model, frozen_store)
    partial = truth.astype(float)
    partial.loc[truth.index[60:], truth.columns != "outdoor_seating"] = np.nan
    night = yelp_ray.rescore(with_answers(data, partial), frozen_store)
    assert night.labelled_since_training["interval"][1] < trained.mean_f1 and night.got_worse is False


def test_other_known_answers_or_a_budget_are_no_sign_of_decay(frozen_store, data, truth):
    weak = truth.columns[3:]
    truth[weak] = np.random.default_rng(7).random((len(truth), len(weak))) < 0.5
    partial = truth.astype(float)
    partial.loc[truth.index[20:], weak] = np.nan
    yelp_ray.ingest(with_answers(data, partial), frozen_store, allow_shrink=True)
    trained = yelp_ray.promote(train(frozen_store).model, frozen_store)
    night = yelp_ray.rescore(with_answers(data, truth), frozen_store, photo_budget=1)
    assert night.current_interval[1] < trained.interval[0] and night.got_worse is False


def test_businesses_with_new_ids_are_still_judged_by_heads_that_never_saw_them(frozen_run, frozen_store, data, truth):
    links = pd.read_csv(table := data / "train_photo_to_biz_ids.csv", dtype=str)
    links.assign(business_id="new-" + links["business_id"]).to_csv(table, index=False)
    night = yelp_ray.rescore(with_answers(data, truth.rename("new-{}".format)), frozen_store, allow_shrink=True)
    assert night.current_f1 == pytest.approx(frozen_run.mean_f1) and not night.labelled_since_training


def test_a_broken_promise_shows_though_f1_holds(frozen_store, data, truth):
    trained = yelp_ray.promote(train(frozen_store, min_precision=0.75).model, frozen_store)
    assert yelp_ray.rescore(data, frozen_store).broken_promises == []
    label = max(trained.promise, key=lambda label: trained.promise[label]["coverage"])
    truth[label] ^= np.arange(len(truth)) % 2 == 0
    night = yelp_ray.rescore(with_answers(data, truth), frozen_store)
    assert night.broken_promises == [label] and night.got_worse and night.current_interval[1] > trained.interval[0]
    assert f"less precise than promised: {label}" in as_text(yelp_ray.status(frozen_store))
    assert "less precise than promised" in Path(yelp_ray.report(frozen_store).report).read_text()


def test_a_promise_that_decides_nothing_is_not_suggested(frozen_store):
    silent = train(frozen_store, min_precision=0.999)
    assert (silent.comparison["unsure_a"], silent.comparison["unsure_b"]) == (0, silent.comparison["decisions"])
    assert silent.comparison["adds"] and "promote" not in as_text(silent)


def test_retraining_ignores_sentences_that_were_only_tried(frozen_run, frozen_store):
    tried = {"pizza": {"for": ["a photo of pizza"], "against": [], "rate": None}}
    Store.open(frozen_store).remember(descriptions=tried)
    assert yelp_ray.retrain(frozen_store).model == frozen_run.model
    assert Store.open(frozen_store).card().descriptions == tried


def test_only_a_proven_gain_that_takes_nothing_away_is_suggested_or_promoted(frozen_run, frozen_store, data, truth):
    twin = train(frozen_store, seed=1)
    assert twin.better is None and "promote" not in as_text(twin) and twin.comparison["flips"] == 0
    printed = json.loads(cli("compare", frozen_run.model, twin.model, "--store", frozen_store, "--json").stdout)
    assert printed["better"] is None and len(printed["comparison"]["labels"]) == 9
    assert yelp_ray.promote(twin.model, frozen_store, if_better=True).serving == frozen_run.model

    careful = train(frozen_store, min_precision=0.8)
    yelp_ray.promote(careful.model, frozen_store)
    yelp_ray.ingest(with_answers(data, ~truth), frozen_store)
    careless = train(frozen_store)
    assert careless.better == careless.model and "promote" not in as_text(careless)
    assert not yelp_ray.promote(careless.model, frozen_store, if_better=True).promoted
    kept = train(frozen_store, min_precision=0.8)
    for summary in (kept, yelp_ray.compare(kept.model, store=frozen_store)):
        assert f"yelp-ray promote {kept.model} --store {frozen_store}" in as_text(summary)
    assert yelp_ray.retrain(frozen_store).serving == kept.model

    forwards, backwards = (
        yelp_ray.compare(*pair, frozen_store) for pair in ((twin.model, kept.model), (kept.model, twin.model))
    )
    assert forwards.better == backwards.better == kept.model
    assert forwards.comparison["difference"] == -backwards.comparison["difference"] > 0
    store = Store.open(frozen_store)
    with pytest.raises(ConflictError):
        store.serve(store.model(twin.model), instead_of=store.model(careful.model))


def test_a_model_with_a_holdout_is_compared_on_that_alone(frozen_store):
    summary = train(frozen_store, pooling="mean")
    assert summary.comparison["businesses"] == summary.holdout_businesses
    assert summary.comparison["f1_b"] == pytest.approx(summary.mean_f1)


def test_models_that_share_a_pass_get_the_predictions_that_each_gets_alone(
    frozen_run, frozen_store, synthetic, tmp_path
):
    ids = [frozen_run.model, train(frozen_store, pooling="mean").model, train(frozen_store, pooling="max").model]
    rows, truth = rows_and_truth(synthetic)
    (data := tmp_path / "data").mkdir()
    as_folders(rows, truth.iloc[:, 2:], data)
    yelp_ray.ingest(data, frozen_store)
    store = Store.open(frozen_store)
    models = [store.model(one) for one in (train(frozen_store).model, *ids)]
    assert len(models[0].labels) < len(models[1].labels)
    scored = [(store.scores(model.network.id), model) for model in models]
    for one, together in zip(scored, unseen_predictions(store.catalog(), *scored), strict=True):
        [alone] = unseen_predictions(store.catalog(), one)
        assert alone.is_fair.any() and together.probabilities == pytest.approx(alone.probabilities)


def test_compare_scores_only_the_labelled_photos_that_are_missing(frozen_run, frozen_store):
    other = train(frozen_store, thresholds="half").model
    shutil.rmtree(frozen_store / "scores")
    compared = yelp_ray.compare(other, store=frozen_store)
    assert 0 < compared.photos_scored < frozen_run.photos and compared.comparison["decisions"] == 110 * 9
    assert yelp_ray.compare(other, store=frozen_store).photos_scored == 0


def test_a_name_stands_for_one_model(frozen_run, frozen_store):
    other = yelp_ray.train(frozen_store, recipe="fast", settings=FROZEN | {"seed": 1}, name="best", note="<b>hm</b>")
    assert yelp_ray.promote("best", frozen_store).serving == other.model
    assert "&lt;b&gt;hm" in Path(yelp_ray.report(frozen_store).report).read_text()
    rows = yelp_ray.name(frozen_run.model, "best", frozen_store).models
    assert [(row["name"], row["note"]) for row in rows] == [("best", None), (None, "<b>hm</b>")]
    assert yelp_ray.name("best", "", frozen_store).models[0]["name"] is None
    for name in (other.model, "--json", "two\nlines", "x" * 61):
        with pytest.raises(yelp_ray.InputError, match="name"):
            yelp_ray.name(frozen_run.model, name, frozen_store)
