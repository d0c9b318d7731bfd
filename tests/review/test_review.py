"""From a review sheet, through a person's answers, back into the labels."""

import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import FROZEN, copy_source, jpeg, with_answers
from source_forms import rows_and_truth

import yelp_ray
from yelp_ray.business.pooling import Pooled
from yelp_ray.review.order import labelling_order
from yelp_ray.store.store import Store


def labels_in(store):
    return Store.open(store).catalog().truth


def test_flipped_answers_come_first_and_a_filled_in_sheet_mends_them(frozen_store, synthetic, tmp_path):
    truth, sheet = rows_and_truth(synthetic)[1], tmp_path / "todo.xlsx"
    flipped = truth ^ (np.random.default_rng(7).random(truth.shape) < 0.05)
    yelp_ray.ingest(data := with_answers(copy_source(synthetic, tmp_path / "data"), flipped), frozen_store)
    model = yelp_ray.train(frozen_store, recipe="fast", settings=FROZEN).model
    for _ in range(2):
        review = yelp_ray.review(frozen_store, model=model, output=sheet, top=10)
    cells = [(row["business_id"], row["label"]) for row in review.suspects]
    assert sum(truth.loc[cell] != flipped.loc[cell] for cell in cells) >= 5
    assert not {row["business_id"] for row in review.to_label} & {*truth.index} and review.output_rows == 10 + 10 * 9
    assert sheet.with_suffix(".html").read_text().count("data:image/jpeg") >= 20

    rows, new = pd.read_excel(sheet, dtype=str), review.to_label[0]["business_id"]
    rows["answer"] = [*("Yes" if truth.loc[cell] else "no" for cell in cells), "y", 0, *[None] * 88]
    rows.to_excel(sheet, index=False)
    with pytest.raises(yelp_ray.InputError, match="not given to --labels yet"):
        yelp_ray.review(frozen_store, output=sheet)
    for _ in range(2):
        assert yelp_ray.rescore(data, frozen_store, labels=sheet).businesses_labelled == 111
    again = yelp_ray.review(frozen_store, model=model, output=sheet, top=10)
    assert not {(row["business_id"], row["label"]) for row in again.suspects} & {*cells}

    sheet.unlink()
    yelp_ray.gc(frozen_store, grace_hours=0)
    yelp_ray.rescore(data, frozen_store, forget_options=True)
    labels = labels_in(frozen_store)
    assert all(labels.loc[cell] == truth.loc[cell] for cell in cells) and len(list(frozen_store.glob("reviews/*"))) == 1
    assert labels.loc[new].dropna().to_dict() == {"good_for_lunch": 1, "good_for_dinner": 0}
    assert (labels.loc[truth.index] != flipped).sum().sum() <= len(cells)


def test_a_sheet_asks_only_for_labels_that_the_source_still_has(frozen_store, synthetic, tmp_path):
    truth, sheet = rows_and_truth(synthetic)[1].drop(columns="has_alcohol"), tmp_path / "todo.xlsx"
    data = with_answers(copy_source(synthetic, tmp_path / "data"), truth)
    yelp_ray.ingest(data, frozen_store, allow_shrink=True)
    yelp_ray.review(frozen_store, output=sheet, top=3)
    pd.read_excel(sheet, dtype=str).assign(answer="yes").to_excel(sheet, index=False)
    assert yelp_ray.ingest(data, frozen_store, labels=sheet).businesses_labelled == len(truth) + 3


def test_a_model_without_predictions_is_reviewed_within_the_stores_budget(frozen_store, synthetic):
    shutil.rmtree(frozen_store / "scores")
    yelp_ray.rescore(synthetic, frozen_store, photo_budget=1)
    model = yelp_ray.train(frozen_store, recipe="fast", settings=FROZEN | {"seed": 1}).model
    assert [row["photos"] for row in yelp_ray.review(frozen_store, model=model, top=12).to_label] == [1] * 12


@pytest.fixture
def tiny(tmp_path):
    """A source whose table of labels must be named, and a function that ingests it with a sheet of these rows."""
    for number, business in enumerate(["04944", "=b", "c"]):
        (tmp_path / "data" / business).mkdir(parents=True)
        (tmp_path / "data" / business / "1.jpg").write_bytes(jpeg(number))
    (table := tmp_path / "mine.csv").write_text("business_id,wifi\n04944,1\n=b,0\n")
    yelp_ray.ingest(tmp_path / "data", tmp_path / "store", labels=table)

    def ingest(rows=None):
        (sheet := tmp_path / "sheet.csv").write_text(f"Business ID;label;answer\r\n{rows}")
        yelp_ray.ingest(tmp_path / "data", tmp_path / "store", labels=sheet if rows else None, allow_shrink=True)
        return labels_in(tmp_path / "store")["wifi"].fillna(-1).to_list()

    return ingest, table


def test_the_latest_word_wins_whether_a_sheets_or_the_sources(tiny):
    ingest, table = tiny
    assert ingest("04944;WiFi;no\n'=b;wifi;\nc;wifi;TRUE\n") == ingest() == [0, 0, 1]
    table.write_text("business_id,wifi\n04944,1\n=b,1\nc,0\n")
    assert ingest() == [0, 1, 0]
    assert ingest("04944;wifi;?\n'=b;wifi;0\n") == [1, 0, 0]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("4944;wifi;no", "row 2: the source has no business 4944"),
        ("c;wify;no", "row 2: there is no label 'wify'"),
        ("c;wifi;maybe", "row 2: 'maybe' is neither"),
        ("c;wifi;no\nc;wifi;yes", "row 3: business c has another answer"),
        ("c;wifi;no\nc;WiFi;yes", "row 3: business c has another answer"),
    ],
)
def test_a_wrong_sheet_is_refused_and_changes_nothing(tiny, rows, cause):
    with pytest.raises(yelp_ray.InputError, match=cause):
        tiny[0](rows)
    assert tiny[0]() == [1, 0, -1]


def test_a_sheet_in_json_lines_may_have_unanswered_rows(tiny, tmp_path):
    rows = pd.DataFrame({"business_id": ["04944", "c"], "label": "wifi", "answer": [None, "yes"]})
    rows.to_json(sheet := tmp_path / "sheet.jsonl", orient="records", lines=True)
    yelp_ray.ingest(tmp_path / "data", tmp_path / "store", labels=sheet)
    assert tiny[0]() == [1, 0, 1]


def test_a_sheet_without_its_answers_is_not_taken_for_the_labels(tiny, tmp_path):
    (tmp_path / "sheet.csv").write_text("task,business_id,label,known\ncheck,04944,wifi,yes\ncheck,=b,wifi,no\n")
    with pytest.raises(yelp_ray.InputError, match="without its column"):
        yelp_ray.ingest(tmp_path / "data", tmp_path / "store", labels=tmp_path / "sheet.csv")
    with pytest.raises(yelp_ray.InputError, match="both tables of labels"):
        yelp_ray.ingest(
            tmp_path / "data", tmp_path / "store", labels=[tiny[1], shutil.copy(tiny[1], tmp_path / "copy.csv")]
        )


def test_a_review_replaces_no_other_file(frozen_run, tmp_path):
    pd.DataFrame({"business_id": ["a"], "labels": ["1"]}).to_excel(tmp_path / "mine.xlsx")
    (tmp_path / "page.html").write_text("mine")
    for name in ("mine.xlsx", "page.xlsx", "labels.xlsx", "todo.txt"):
        with pytest.raises(yelp_ray.InputError, match="Give --output"):
            yelp_ray.review(frozen_run.store, output=tmp_path / name)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["mine.xlsx", "page.html"]


def test_the_order_visits_each_kind_of_business_that_has_no_labels():
    kinds = np.repeat(np.arange(4), 20)
    values = 3 * np.eye(16)[kinds] + np.random.default_rng(0).normal(size=(80, 16)) / 5
    photos = np.where(np.arange(80) % 20 == 7, 30, 1)
    order = labelling_order(Pooled(np.arange(80), photos, values), np.arange(80) < 15, 3)
    assert sorted(order) == [27, 47, 67]
