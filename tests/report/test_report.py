"""The report, `explain` and `load_model`, on Yelp's nine labels and on a user's own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, cli, copy_source, encoded, jpeg, on_its_side, read_delta, training_in_this_process
from PIL import Image
from playwright.sync_api import sync_playwright
from source_forms import as_folders, rows_and_truth

import yelp_ray
from yelp_ray.common.errors import InputError
from yelp_ray.report.explanation import explain_business
from yelp_ray.report.ranking import unmixing
from yelp_ray.store.location import Location
from yelp_ray.store.store import Store

MARKUP, ODD_ID = "<b>x</b>", "-<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
@training_in_this_process()
def own_run(synthetic, tmp_path_factory):
    """Forty labels of the user's own, a third of the answers unknown, and one label never known."""
    folder = tmp_path_factory.mktemp("own")
    rows, yelps = rows_and_truth(synthetic)
    rows = rows.groupby("business_id").head(4).replace({"business_id": {rows["business_id"].iloc[-1]: ODD_ID}})
    (data := folder / "data").mkdir()
    as_folders(rows, yelps, data)
    names = [MARKUP, *(f"label {n}" for n in range(1, 40))]
    truth = pd.DataFrame({name: yelps.iloc[:, (n + 1) % 9] for n, name in enumerate(names)}, dtype=float)
    truth.mask(np.random.default_rng(0).random(truth.shape) < 0.3).assign(**{"label 39": np.nan}).to_csv(
        data / "labels.csv"
    )
    settings = QUICK | {"epochs": 0, "min_precision.label 1": 0.6, "min_precision.label 39": 0.9}
    return yelp_ray.run(
        data, folder / "store", recipe="fast", settings=settings, output=folder / "out.csv", label_names=names
    )


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("`chromium` is not on PATH")
    with sync_playwright() as playwright:
        # No name resolves, so the browser's own services reach nothing either.
        yield playwright.chromium.launch(executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


def test_forty_labels_with_unknowns_are_learnt(own_run):
    assert own_run.mean_f1 > own_run.constant_f1 + 0.03
    predictions = read_delta(own_run.predictions)
    assert set(predictions["probabilities"].map(len)) == {40}
    given = predictions["labels"].explode().value_counts()
    assert given[MARKUP] > 20 and "label 39" not in given
    assert json.loads(pd.read_csv(own_run.output)["labels"][0])


@pytest.mark.parametrize("width", [1280, 360])
def test_the_pages_open_offline_and_users_text_stays_text(own_run, browser, width, tmp_path):
    explained = yelp_ray.explain(ODD_ID, own_run.store, heat_maps=True)
    assert Path(explained.report).parent == Path(own_run.store, "explanations")
    for file in (
        own_run.report,
        yelp_ray.review(own_run.store, top=200, output=tmp_path / "todo.xlsx").report,
        explained.report,
    ):
        page, requests, errors = browser.new_page(viewport={"width": width, "height": 800}), [], []
        page.on("request", lambda request, seen=requests: seen.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda message, seen=errors: seen.append(str(message)))
        page.goto(Path(file).as_uri())

        assert [url for url in requests if not url.startswith("data:")] == [Path(file).as_uri()]
        assert errors == []
        assert page.get_by_text(MARKUP, exact=True).first.is_visible() and page.locator("b").count() == 0
        assert page.evaluate("document.images.length > 4 && [...document.images].every(image => image.naturalWidth)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert bool(page.locator(".heat").count()) == (file == explained.report)
    assert ODD_ID in page.locator("h1").inner_text()


def test_the_report_has_the_last_night_and_gc_removes_a_page_with_a_deleted_photo(synthetic, store, tmp_path):
    data = copy_source(synthetic, tmp_path / "data")
    table = pd.read_csv(data / "test_photo_to_biz.csv", dtype=str)
    business = table["business_id"].iloc[-1]
    explained = Path(yelp_ray.explain(business, store).report)
    (data / "sample_submission.csv").unlink()
    table[table["business_id"] != business].to_csv(data / "test_photo_to_biz.csv", index=False)
    yelp_ray.rescore(data, store)

    report = Path(yelp_ray.report(store).report)
    assert all(text in report.read_text() for text in ("Gone: 1.", "The data is synthetic", "Most right", "Most wrong"))
    assert Store.open(store).pages.record_of(Location.parse(report)).photos
    (explained.parent / ".DS_Store").write_bytes(b"\xff\0")
    yelp_ray.gc(store)
    assert report.exists() and not explained.exists()


def test_a_store_without_a_model_or_labels_has_a_report(tmp_path):
    (tmp_path / "data/a").mkdir(parents=True)
    for name in ("1.jpg", "copy.jpg"):
        (tmp_path / "data/a" / name).write_bytes(jpeg(1))
    yelp_ray.ingest(tmp_path / "data", tmp_path / "store")
    text = Path(yelp_ray.report(tmp_path / "store", output=tmp_path / "page.html").report).read_text()
    assert "shows the data alone" in text and "within a business</th><td>1<" in text
    with pytest.raises(InputError, match=r"ends in \.html"):
        yelp_ray.report(tmp_path / "store", output=tmp_path / "data/a/1.jpg")
    yelp_ray.report(tmp_path / "store", output=tmp_path / "page.html")
    (tmp_path / "page.html").write_text("<p>mine")
    with pytest.raises(InputError, match="no page of ours"):
        yelp_ray.report(tmp_path / "store", output=tmp_path / "page.html")


def test_explain_agrees_with_the_predictions_and_names_the_photos_that_decide(first_run, synthetic):
    store, rows = Store.open(first_run.store), rows_and_truth(synthetic)[0]
    business, scores = rows["business_id"].value_counts().index[0], store.scores(store.model().network.id)
    label_decisions = explain_business(scores, store.catalog(), store.model(), business).label_decisions
    published = read_delta(first_run.predictions).set_index("business_id").loc[business]
    assert [decision.probability for decision in label_decisions] == pytest.approx(published["probabilities"], abs=1e-6)
    assert [decision.label for decision in label_decisions if decision.applies] == list(published["labels"])

    model, photos = yelp_ray.load_model(first_run.store), rows[rows["business_id"] == business].set_index("photo_id")
    decision = next(decision for decision in label_decisions if decision.most_for and decision.most_against)
    without = {name: model.label(photos["image"].drop(name)).probabilities[decision.label] for name in photos.index}
    assert min(without, key=without.get) == decision.strongest_for.photo_id
    assert max(without, key=without.get) == decision.strongest_against.photo_id


def test_correlated_labels_get_photos_of_their_own_and_others_are_left_alone():
    rng = np.random.default_rng(0)
    shared, own = rng.normal(size=(54, 1)), rng.normal(size=(54, 10))
    log_odds = 2 * shared * [1, 1, 1, 1, 1, 1, -1, -1, -1, 0] + own
    particular = log_odds @ unmixing(log_odds - log_odds.mean(axis=0))
    ends = [len({*rows.argmax(axis=0), *rows.argmin(axis=0)}) for rows in (log_odds, particular)]
    assert ends[1] >= 1.3 * ends[0] and np.corrcoef(particular[:, 9], log_odds[:, 9])[0, 1] > 0.99
    assert unmixing(own[:, :1]).tolist() == [[1]]


def test_an_id_that_starts_with_a_hyphen_is_no_option(frozen_run):
    result = cli("explain", "-Jx_9", "--store", frozen_run.store)
    assert result.returncode == 2 and "has no business '-Jx_9'" in result.stderr


def test_a_few_lines_of_python_give_the_batch_answer_without_ray(first_run, synthetic):
    rows = rows_and_truth(synthetic)[0]
    paths = rows.groupby("business_id")["path"].agg(list).head(20).to_dict()
    script = """if True:
        import json, sys
        sys.modules.update(ray=None, torch=None)
        import yelp_ray
        model = yelp_ray.load_model(sys.argv[1])
        print(json.dumps({business: vars(model.label(paths * 2)) for business, paths in json.load(sys.stdin).items()}))
    """
    command = [sys.executable, "-c", script, f"{first_run.store}/models/{first_run.model}"]
    answers = json.loads(subprocess.run(command, input=json.dumps(paths), text=True, stdout=subprocess.PIPE).stdout)

    published = read_delta(first_run.predictions).set_index("business_id").loc[list(paths)]
    for business, row in published.iterrows():
        assert (answers[business]["labels"], answers[business]["photos"]) == (list(row["labels"]), row["photos"])
        assert list(answers[business]["probabilities"].values()) == pytest.approx(row["probabilities"], abs=1e-6)


def test_a_rotated_photo_scores_as_its_upright_twin_and_a_bad_one_is_left_out(first_run, synthetic):
    model, upright = yelp_ray.load_model(first_run.store), Image.open(synthetic / "train_photos/0.jpg")
    twin = model.label([on_its_side(upright, "PNG"), b"<html>"])
    assert twin.probabilities == model.label(encoded(upright, "PNG")).probabilities
    assert twin.probabilities != model.label(encoded(upright.transpose(Image.Transpose.ROTATE_90), "PNG")).probabilities
    assert (twin.photos, twin.rejected, twin.fallback) == (1, {"1": "not an image"}, False)
    assert model.label([b""]).fallback
    with pytest.raises(InputError, match="no photo or folder"):
        model.label(["absent.jpg"])
    with pytest.raises(InputError, match="is no model"):
        yelp_ray.load_model(synthetic)
