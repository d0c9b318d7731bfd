"""Slips that once gave wrong predictions, or destroyed a file, under default settings."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import FROZEN, jpeg, read_delta
from source_forms import as_csv_of_paths, as_folders, rows_and_truth

import yelp_ray
from yelp_ray.cli.console import as_text
from yelp_ray.common.errors import InputError
from yelp_ray.ingest import stage as ingesting


@pytest.fixture
def export(synthetic, tmp_path):
    """A table of paths whose columns and labels need options."""
    (tmp_path / "export").mkdir()
    return as_csv_of_paths(*rows_and_truth(synthetic), tmp_path / "export")


def test_output_replaces_an_earlier_output_and_nothing_else(frozen_store, export, tmp_path):
    data, options = export
    labels = options["labels"].rename(tmp_path / "answers.csv")
    labels.write_text(labels.read_text().replace("Venue,tags", "business_id,labels"))
    yelp_ray.ingest(data, frozen_store, labels=labels, columns={"business_id": "venue"})
    copy, notes = (Path(shutil.copy(labels, tmp_path / name)) for name in ("copy.csv", "notes.xlsx"))
    for file in (data, labels, copy, notes, frozen_store / "store.json", tmp_path / "new.json", tmp_path / "new"):
        before = file.exists() and file.read_bytes()
        with pytest.raises(InputError, match="Give --output"):
            yelp_ray.predict(frozen_store, output=file)
        assert before == (file.exists() and file.read_bytes())
    for name in ("out.csv", "OUT.XLSX") * 2:
        assert yelp_ray.predict(frozen_store, output=tmp_path / name).output_rows


@pytest.mark.parametrize("keeps_time", [False, True])
def test_a_parquet_file_that_is_replaced_during_ingest_is_refused(tmp_path, monkeypatch, keeps_time):
    file, read_photos = tmp_path / "photos.parquet", ingesting.read_photos
    rows = pd.DataFrame({"photo_id": list("1234" if keeps_time else "1212"), "business_id": list("aabb")})
    rows = rows.assign(image=[jpeg(n) for n in range(4)])

    def write(order):
        rows.iloc[order].to_parquet(file, index=False, compression=None)
        if keeps_time:
            os.utime(file, (1e9, 1e9))

    write([0, 1, 2, 3])
    with monkeypatch.context() as patch, pytest.raises(InputError, match="changed while it was being read"):
        patch.setattr(ingesting, "read_photos", lambda *arguments: (write([2, 3, 0, 1]), read_photos(*arguments))[1])
        yelp_ray.ingest(file, tmp_path / "store")
    yelp_ray.ingest(file, tmp_path / "store")
    stored = read_delta(tmp_path / "store/links").merge(read_delta(tmp_path / "store/photos"))
    assert stored.sort_values(["business_id", "photo_id"])["jpeg"].tolist() == rows["image"].tolist()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda rows, truth: (rows.assign(business_id="x" + rows["business_id"]), truth.rename("x{}".format)),
            "store's 122 businesses",
        ),
        (lambda rows, truth: (rows.assign(image=[jpeg(n) for n in range(len(rows))]), truth), "photos of businesses"),
        (lambda rows, truth: (rows[rows["business_id"].isin(truth.index)], truth), "12 unlabelled businesses"),
    ],
    ids=["another city", "another city with the same ids", "no unlabelled business"],
)
def test_a_source_of_the_same_size_that_has_other_businesses_is_refused(
    frozen_store, synthetic, tmp_path, change, message
):
    (data := tmp_path / "data").mkdir()
    as_folders(*change(*rows_and_truth(synthetic)), data)
    files = set(frozen_store.rglob("*.parquet"))
    with pytest.raises(InputError, match=message):
        yelp_ray.rescore(data, frozen_store)
    assert set(frozen_store.rglob("*.parquet")) == files
    assert "last night" in as_text(status := yelp_ray.status(frozen_store)) and message in status.last_night["error"]


def test_the_store_remembers_how_to_read_its_source_until_told_otherwise(frozen_store, export, tmp_path):
    data, options = export
    yelp_ray.rescore(data, frozen_store, photo_budget=2, **options)
    budgeted = read_delta(frozen_store / "predictions")
    tomorrow = data.parent.rename(tmp_path / "tomorrow") / data.name

    night = yelp_ray.rescore(tomorrow, frozen_store)

    assert (night.businesses_labelled, night.changes["labels_changed"]) == (110, [])
    assert read_delta(frozen_store / "predictions")["photos"].max() == budgeted["photos"].max() == 2
    yelp_ray.rescore(tomorrow, frozen_store, photo_budget=0)
    yelp_ray.predict(frozen_store)
    assert read_delta(frozen_store / "predictions")["photos"].max() > 2
    with pytest.raises(InputError, match="Name the table of labels with --labels"):
        yelp_ray.ingest(tomorrow, frozen_store, forget_options=True, columns=options["columns"])


def test_labels_keep_their_positions_as_they_come_and_go(frozen_run, frozen_store, synthetic, tmp_path):
    rows, truth = rows_and_truth(synthetic)
    (data := tmp_path / "data").mkdir()
    as_folders(rows, truth.drop(columns="good_for_dinner").assign(a_la_carte=truth["has_alcohol"]), data)
    before, report = read_delta(frozen_store / "predictions"), (frozen_store / "report.html").read_bytes()

    night = yelp_ray.rescore(data, frozen_store)
    assert night.labels_not_in_model == ["a_la_carte"] and "a_la_carte" in as_text(night)
    candidate = yelp_ray.run(data, frozen_store, recipe="fast", settings=FROZEN, photo_budget=1)
    assert (frozen_store / "report.html").read_bytes() == report and Path(candidate.report).exists()
    yelp_ray.promote(candidate.model, frozen_store)
    changes = yelp_ray.rescore(data, frozen_store, output=tmp_path / "out.xlsx").changes

    after = read_delta(frozen_store / "predictions")
    assert list(after["label_names"][0]) == [*before["label_names"][0], "a_la_carte"] and after["photos"].max() > 1
    old, new = (np.stack(table["probabilities"]).astype(float) for table in (before, after))
    assert np.isnan(new[:, 1]).all() and all(np.corrcoef(old[:, n], new[:, n])[0, 1] > 0.9 for n in (0, *range(2, 9)))
    assert changes["previous_model"] == frozen_run.model
    assert len(changes["labels_changed"]) == (before["labels"].map(set) != after["labels"].map(set)).sum()
    assert any("good_for_dinner" in change["lost"] for change in changes["labels_changed"])


def test_labelling_a_folder_skips_what_ingest_skips(frozen_run, tmp_path):
    for number, name in enumerate(["1.jpg", ".hidden.jpg", ".thumbnails/1.jpg", "@eaDir/1.jpg/small.jpg"]):
        (tmp_path / ".cache/bistro" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / ".cache/bistro" / name).write_bytes(jpeg(number))
    model = yelp_ray.load_model(frozen_run.store)
    assert model.label(tmp_path / ".cache/bistro") == model.label(jpeg(0))
