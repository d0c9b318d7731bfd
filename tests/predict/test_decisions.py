"""A promise of precision, and the table for a warehouse, through the commands."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import FROZEN, cli, copy_source, read_delta
from source_forms import rows_and_truth

import yelp_ray
from yelp_ray.recipes import load_recipe, parse_settings
from yelp_ray.store.store import Store

COLUMNS = ["business_id", "label", "probability", "decision", "known", "photos", "model"]


def test_the_file_the_stores_table_and_the_dataframe_agree(frozen_run, frozen_store, synthetic, tmp_path):
    for _ in range(2):
        yelp_ray.predict(frozen_store, output=tmp_path / "out.parquet")
    rows = yelp_ray.predictions(frozen_store)
    assert list(rows) == COLUMNS and len(rows) == 9 * frozen_run.businesses
    for other in (pd.read_parquet(tmp_path / "out.parquet"), read_delta(frozen_store / "decisions")):
        assert other.to_json() == rows.to_json()

    wide, truth = read_delta(frozen_store / "predictions"), rows_and_truth(synthetic)[1]
    assert rows["probability"].to_list() == np.concatenate(wide["probabilities"]).tolist()
    assert rows.loc[rows["decision"] == "yes", "label"].to_list() == wide["labels"].explode().dropna().to_list()
    known = rows.dropna(subset="known").pivot(index="business_id", columns="label", values="known")
    assert (known == "yes").reindex_like(truth).equals(truth) and len(known) == len(truth)
    scores = (
        yelp_ray.evaluate(one, synthetic / "train.csv") for one in (tmp_path / "out.parquet", frozen_run.predictions)
    )
    assert len({one.mean_f1 for one in scores}) == 1


def test_a_lost_or_old_table_is_published_again(frozen_store, tmp_path, synthetic):
    old = shutil.move(frozen_store / "decisions", tmp_path / "old")
    yelp_ray.predict(frozen_store)
    assert read_delta(frozen_store / "decisions").equals(read_delta(old))
    yelp_ray.predict(frozen_store, photo_budget=1)
    shutil.rmtree(frozen_store / "decisions")
    shutil.move(old, frozen_store / "decisions")  # as a run that was killed between its two commits leaves it
    yelp_ray.rescore(synthetic, frozen_store)
    assert set(read_delta(frozen_store / "decisions")["photos"]) == {1}


def test_a_parquet_output_replaces_no_other_table_and_stays_out_of_the_source(frozen_store, synthetic, tmp_path):
    pd.DataFrame({"business_id": ["a"]}).to_parquet(mine := tmp_path / "mine.parquet")
    for file, cause in ((mine, "not replaced"), (synthetic / "out.parquet", "outside DATA")):
        with pytest.raises(yelp_ray.InputError, match=cause):
            yelp_ray.rescore(synthetic, frozen_store, output=file)
        with pytest.raises(yelp_ray.InputError, match=cause):
            yelp_ray.predict(frozen_store, output=file)
        with pytest.raises(yelp_ray.InputError, match=cause):
            yelp_ray.search(store=frozen_store, label="has_alcohol", output=file)


def test_a_promise_makes_decisions_unsure_in_every_output(frozen_run, frozen_store, synthetic, tmp_path):
    data = copy_source(synthetic, tmp_path / "data")
    with (data / "sample_submission.csv").open("a") as table:
        table.write("no-photos,1\n")
    flags = [
        "min_precision=0.75",
        "min_precision.Has Alcohol=0.999",
        "min_precision.good_for_kids=null",
        "image_size=64",
    ]
    arguments = "--store", frozen_store, "--recipe=fast", "--output", tmp_path / "out.xlsx"
    result = cli("run", data, *arguments, *(f"--set={flag}" for flag in flags), "--name=careful")
    assert "cannot reach the target: " in result.stdout and "scored 0 photos" in result.stdout, result.stderr

    summary, rows = yelp_ray.promote("careful", frozen_store), yelp_ray.predictions(frozen_store, model=None)
    assert set(rows["model"]) == {frozen_run.model} and summary.mean_f1 == frozen_run.mean_f1
    night, rows = yelp_ray.rescore(data, frozen_store), yelp_ray.predictions(frozen_store)
    decisions = rows.pivot(index="business_id", columns="label", values="decision")
    assert set(decisions["has_alcohol"]) == {"unsure"} and set(decisions["good_for_kids"]) == {"yes", "no"}
    assert set(decisions.loc["no-photos"].drop("good_for_kids")) == {"unsure"}
    reached = [one for one in summary.promise.values() if one["precision"]]
    assert len(summary.promise) == 8 and len(reached) >= 3 and night.current_precision > 0.75
    assert all(one["precision"] >= 0.75 and one["coverage"] > 0 for one in reached)

    business, photos = next(iter(rows_and_truth(synthetic)[0].groupby("business_id")["path"]))
    own, answer = decisions.loc[business], yelp_ray.load_model(frozen_store).label(photos)
    assert [sorted(answer.labels), sorted(answer.unsure)] == [list(own.index[own == x]) for x in ("yes", "unsure")]
    assert {row["label"]: row["decision"] for row in yelp_ray.explain(business, frozen_store).explanation} == dict(own)
    sheet = pd.read_excel(tmp_path / "out.xlsx", dtype=str).set_index("business_id")
    assert sheet.loc[business, "unsure"] == "; ".join(answer.unsure)
    assert "cannot reach the target" in (frozen_store / f"reports/{summary.model}.html").read_text()
    assert json.loads((frozen_store / "nights/latest.json").read_text())["promise"] == summary.promise


def test_a_model_with_a_holdout_promises_too(frozen_store):
    summary = yelp_ray.train(frozen_store, recipe="fast", settings=FROZEN | {"pooling": "mean", "min_precision": 0.6})
    assert not summary.cross_validated and summary.holdout_businesses < 20
    assert any(one["coverage"] for one in summary.promise.values())
    assert Store.open(frozen_store).model(summary.model).head.yes_above is not None


@pytest.mark.parametrize(
    ("assignment", "cause"),
    [
        ("min_precision=90", "min_precision=90: .* less than 1"),
        ("min_precision=90%", "valid number"),
        ("min_precision=0.5", "greater than 0.5"),
        ("min_precision={wifi: 0.9}", "names 'wifi', but the labels are: good_for_lunch"),
    ],
)
def test_a_wrong_promise_is_refused(frozen_run, assignment, cause):
    with pytest.raises(yelp_ray.InputError, match=cause):
        yelp_ray.train(frozen_run.store, recipe="fast", settings=parse_settings([assignment]))


def test_a_promise_belongs_to_a_model(frozen_run):
    assert load_recipe("fast", {"min_precision.a": 0.8}).min_precision == {"a": 0.8}
    with pytest.raises(yelp_ray.InputError, match="Give it to `train`"):
        yelp_ray.score(frozen_run.store, settings={"min_precision": 0.9})
