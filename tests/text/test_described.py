"""Labels from sentences, and search by text, with CLIP's real weights."""

import json
import shutil

import numpy as np
import openpyxl
import pytest
from helpers import cli, encoded, read_delta
from PIL import Image

import yelp_ray
from yelp_ray.store.store import Store
from yelp_ray.text import towers

COLOURS = {"red": (220, 20, 20), "green": (20, 180, 20), "blue": (20, 20, 220), "white": (235, 235, 235)}


def add_business(data, name, colour):
    (data / name).mkdir(parents=True)
    noise = np.random.default_rng(list(name.encode())).integers(-12, 12, (32, 32, 3))
    (data / name / f"{name}.jpg").write_bytes(encoded(Image.fromarray((noise + COLOURS[colour]).astype(np.uint8))))


def predictions(store):
    return read_delta(store / "predictions").set_index("business_id")


@pytest.fixture(scope="module")
def unlabelled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unlabelled")
    for number in range(6):
        for colour in COLOURS:
            add_business(folder / "data", f"{colour}{number}", colour)
    (folder / "d.csv").write_text("label,for,against,rate\nis_red,the colour red,the colour green,25%\n")
    summary = yelp_ray.run(folder / "data", folder / "store", describe=folder / "d.csv", output=folder / "out.xlsx")
    return folder, summary


@pytest.fixture
def folder(unlabelled, tmp_path):
    return shutil.copytree(unlabelled[0], tmp_path / "copy", ignore=shutil.ignore_patterns("work"))


@pytest.mark.ray  # it starts none, but is too slow for `make quick`
class TestWithoutLabels:
    def test_sentences_give_labels_and_no_f1_is_claimed(self, unlabelled):
        folder, summary = unlabelled
        rows = predictions(folder / "store")
        assert sorted(rows.index[rows["labels"].map(len) > 0]) == [f"red{number}" for number in range(6)]
        assert summary.unvalidated == list(rows["unvalidated"].iloc[0]) == ["is_red"] and summary.mean_f1 is None
        assert openpyxl.load_workbook(folder / "out.xlsx").active["D1"].value == "is_red (unvalidated)"
        page = (folder / "store/report.html").read_text()
        assert "Unvalidated" in page and "mean F1" not in page
        assert "unvalidated" in cli("status", "--store", folder / "store").stdout

    def test_a_known_sentence_needs_no_tower_and_other_businesses_change_no_answer(self, folder, monkeypatch):
        monkeypatch.setattr(towers, "_run_tower", lambda *_: pytest.fail("the text tower ran"))
        before = predictions(folder / "store")
        for number in range(6, 12):
            add_business(folder / "data", f"red{number}", "red")
        yelp_ray.rescore(folder / "data", folder / "store")
        after = predictions(folder / "store")
        assert np.allclose(*(np.stack(rows["probabilities"][before.index]) for rows in (before, after)))
        assert list(after["labels"]["red11"]) == ["is_red"]

        (folder / "data/labels.csv").write_text("business_id,is_red,is_blue\nred0,1,0\nblue0,0,1\ngreen0,0,0\n")
        mixed = yelp_ray.run(folder / "data", folder / "store")
        assert (mixed.trained, mixed.photos_scored, mixed.unvalidated) == (True, 0, ["is_blue", "is_red"])

    def test_reviewed_answers_outlive_their_labels_sentences(self, folder):
        (folder / "data/labels.csv").write_text("business_id,is_blue\nblue0,1\nred0,0\n")
        (sheet := folder / "sheet.csv").write_text("business_id,label,answer\nred1,is_red,yes\n")
        yelp_ray.ingest(folder / "data", folder / "store", labels=sheet)
        Store.open(folder / "store").remember(descriptions={})
        yelp_ray.rescore(folder / "data", folder / "store")
        assert Store.open(folder / "store").catalog().truth["is_red"].dropna().to_dict() == {"red1": 1}

    def test_search_by_text(self, folder):
        result = cli("search", "the colour blue", "--store", folder / "store", "--top", "6", "--json")
        assert {match["business_id"][:-1] for match in json.loads(result.stdout)["matches"]} == {"blue"}

    def test_what_cannot_use_sentences_is_refused_with_the_cure(self, folder):
        with pytest.raises(yelp_ray.InputError, match=r"text tower.*--recipe default"):
            yelp_ray.train(folder / "store", recipe="fast")
        with pytest.raises(yelp_ray.InputError, match="enough answers"):
            yelp_ray.tune(folder / "store")
        with pytest.raises(yelp_ray.InputError, match="--describe yelp"):
            yelp_ray.train(folder / "store", describe="none")

    def test_recipe_accurate_has_a_text_tower_too(self, folder):
        model = yelp_ray.train(folder / "store", recipe="accurate", settings={"image_size": 64}).model
        matches = yelp_ray.search("the colour blue", folder / "store", model=model, top=6).matches
        assert {match["business_id"][:-1] for match in matches} == {"blue"}


def test_recipe_accurate_fine_tunes(cluster, frozen_store):
    settings = {"image_size": 32, "stages": [{"unfreeze": 0.1}], "photos_per_business": 1, "keep": "last"}
    model = yelp_ray.train(frozen_store, recipe="accurate", settings=settings).model
    [member] = json.loads((frozen_store / "models" / model / "network.json").read_text())["members"]
    assert "siglip" in member["backbone"] and member["fine_tuned"] and np.isfinite(member["history"][0]["loss"])
