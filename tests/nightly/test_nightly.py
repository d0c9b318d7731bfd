import json
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, add_photo, copy_source, read_delta, remove_photo, write_source

import yelp_ray
from yelp_ray.api.demo_data import draw_photo
from yelp_ray.business.pooling import Pooled
from yelp_ray.common.errors import ConflictError, InputError
from yelp_ray.common.hashing import content_hash
from yelp_ray.ingest import stage as ingesting
from yelp_ray.nightly import stage as nightly
from yelp_ray.predict import stage as predicting
from yelp_ray.score import stage as scoring
from yelp_ray.store.store import Store
from yelp_ray.store.table import Table
from yelp_ray.vision.images import decode


def latest_record(store):
    return json.loads((store / "nights/latest.json").read_text())


def from_scratch(model, photos, links):
    """What the model says about these files, with no store, no Ray and no memory of other nights."""
    engine, rows = model.network.cpu_engine(1), {}
    for business in sorted({business for _, business in links}):
        own = list({photos[photo] for photo, owner in links if owner == business})
        evidence = model.head.evidence(engine(decode(own, QUICK["image_size"]))[1]).mean(axis=0)
        probabilities, _ = model.head.predict(Pooled(np.array([0]), np.array([len(own)]), evidence[None]), 1)
        rows[business] = len(own), probabilities[0]
    return rows


@pytest.mark.parametrize("seed", [0])
def test_any_sequence_of_changes_gives_what_scoring_from_scratch_does(store, tmp_path, seed):
    rng, data, model = random.Random(seed), tmp_path / "data", Store.open(store).model()
    # So few contents, ids and businesses that twins, returns and swaps are common.
    contents = [draw_photo(np.arange(9) % (n + 2) == 0, np.random.default_rng(n)) for n in range(14)]
    photos, links, scored = {}, set(), set()

    def add():
        photo = rng.randrange(12)
        photos.setdefault(photo, rng.choice(contents))
        links.add((photo, rng.choice("abcde")))

    def delete():
        links.remove(rng.choice(sorted(links)))

    def move():
        links.remove(link := rng.choice(sorted(links)))
        links.add((link[0], rng.choice("abcde")))

    def rename_business():
        old, new = rng.sample("abcde", 2)
        moved = {link for link in links if link[1] == old}
        links.difference_update(moved)
        links.update((photo, new) for photo, _ in moved)

    def replace_file():
        photos[rng.choice(sorted(links))[0]] = rng.choice(contents)

    for night in range(6):
        for change in rng.choices([add, add, delete, move, rename_business, replace_file], k=8):
            change() if len(links) > 4 else add()
        write_source(data, photos, sorted(links))
        for photo, content in photos.items():  # a file's time moves only with its content
            os.utime(data / f"test_photos/{photo}.jpg", (1e9, 1e9 + contents.index(content)))

        summary = yelp_ray.rescore(data, store, allow_shrink=True)

        live = {photos[photo] for photo, _ in links}
        assert summary.photos_scored == len(live - scored)
        scored |= live
        rows, expected = read_delta(store / "predictions").set_index("business_id"), from_scratch(model, photos, links)
        assert rows["photos"].to_dict() == {business: count for business, (count, _) in expected.items()}
        for business, (_, probabilities) in expected.items():
            assert rows.loc[business, "probabilities"] == pytest.approx(probabilities, abs=2e-3)
        if night % 2:
            yelp_ray.gc(store, grace_hours=0)
            scored = live
            assert yelp_ray.status(store).predictions_current
            assert sorted(read_delta(store / "photos")["jpeg"]) == sorted(live)


def test_a_night_without_changes_scores_and_publishes_nothing(synthetic, store):
    version = Store.open(store).predictions().version
    summary = yelp_ray.rescore(synthetic, store)
    record = latest_record(store)
    assert (summary.files_read, summary.photos_scored, summary.changes["labels_changed"]) == (0, 0, [])
    assert (record["status"], record["predictions_version"]) == ("ok", version)
    assert json.loads(Path(summary.record).read_text()) == record


def test_changes_are_recorded_even_if_the_night_that_published_them_died(synthetic, store, tmp_path, monkeypatch):
    data = copy_source(synthetic, tmp_path / "data")
    before = read_delta(store / "predictions").set_index("business_id")["labels"].map(set)
    business = before.index[before.index.str.len() == 5][0]
    add_photo(data, "x", business, seed=1, alone=True)
    add_photo(data, "y", "brand-new", seed=2)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("yelp_ray.nightly.record.Night.changes", lambda *_: 1 / 0)
        yelp_ray.rescore(data, store)
    assert latest_record(store)["status"] == "failed"

    changes = yelp_ray.rescore(data, store).changes

    after = read_delta(store / "predictions").set_index("business_id")["labels"].map(set)
    [change] = changes["labels_changed"]
    assert change["business_id"] == business and changes["businesses_added"] == ["brand-new"]
    assert (set(change["gained"]), set(change["lost"])) == (
        after[business] - before[business],
        before[business] - after[business],
    )
    rates = [labels.map(lambda row: "has_alcohol" in row).mean() for labels in (before, after)]
    assert changes["label_rates"]["has_alcohol"] == pytest.approx({"rate": rates[1], "drift": rates[1] - rates[0]})


def test_a_source_that_lost_many_rows_is_refused_unless_meant(synthetic, store, tmp_path):
    data = copy_source(synthetic, tmp_path / "data")
    links = data / "train_photo_to_biz_ids.csv"
    links.write_text("".join(links.read_text().splitlines(keepends=True)[:200]))
    version = Store.open(store).catalog().businesses.version
    with pytest.raises(InputError, match=r"photo links where the store has .* --allow-shrink"):
        yelp_ray.rescore(data, store)
    assert Store.open(store).catalog().businesses.version == version
    assert "--allow-shrink" in latest_record(store)["error"]
    assert yelp_ray.rescore(data, store, allow_shrink=True).businesses_without_photos > 0


def test_a_slow_run_cannot_publish_over_a_newer_one(synthetic, store, tmp_path):
    opened = Store.open(store)
    old, model = opened.catalog(), opened.model()
    data = copy_source(synthetic, tmp_path / "data")
    remove_photo(data)
    yelp_ray.rescore(data, store)
    with pytest.raises(ConflictError, match="newer data"):
        predicting.predict(opened, old, model, opened.scores(model.network.id))


def test_promoting_and_going_back(first_run, synthetic, store):
    published = read_delta(store / "predictions")["labels"].map(list)
    other = yelp_ray.train(store, recipe="fast", settings=QUICK | {"pooling": "max"}).model
    assert [(m["model"], m["serves"]) for m in yelp_ray.models(store).models] == [
        (first_run.model, True),
        (other, False),
    ]

    for model in (other, first_run.model):
        assert yelp_ray.promote(model, store).predictions_current is False
        yelp_ray.gc(store, grace_hours=0)
        assert yelp_ray.rescore(synthetic, store).photos_scored == 0
        assert set(read_delta(store / "predictions")["model"]) == {model}
    assert read_delta(store / "predictions")["labels"].map(list).equals(published)
    with pytest.raises(InputError, match="has no model"):
        yelp_ray.promote("../..", store)


def test_a_night_that_a_promotion_overtakes_does_not_pass_for_ok(synthetic, store, monkeypatch):
    serving = Store.open(store).model()
    shutil.copytree(serving.folder.path, store / "models" / "other")
    score = scoring.score
    monkeypatch.setattr(nightly, "score", lambda *arguments: (yelp_ray.promote("other", store), score(*arguments))[1])
    with pytest.raises(ConflictError, match="promoted during this run"):
        yelp_ray.rescore(synthetic, store)
    assert latest_record(store)["status"] == "failed"


def test_gc_shows_then_removes_a_deleted_photos_bytes_after_the_grace_period(synthetic, store, tmp_path):
    def is_stored():
        return any(deleted in file.read_bytes() for file in (store / "photos").glob("*.parquet"))

    data = copy_source(synthetic, tmp_path / "data")
    deleted = remove_photo(data)
    yelp_ray.ingest(data, store)
    shutil.copytree(next((store / "scores").iterdir()), store / "scores/0123456789ab")
    for file in store.rglob("*.parquet"):
        os.utime(file, (1e9, 1e9))  # the grace period runs from when a file fell out of use, not from its birth
    files, running_job = sorted(store.rglob("*")), Store.open(store).catalog()

    shown = yelp_ray.gc(store, grace_hours=0, dry_run=True).chores
    assert {"photos", "scores/0123456789ab"} <= {cleanup["where"] for cleanup in shown}
    assert sorted(store.rglob("*")) == files

    yelp_ray.gc(store)
    yelp_ray.gc(store)
    assert content_hash(deleted) not in set(read_delta(store / "photos")["photo"])
    assert is_stored() and (store / "scores/0123456789ab").exists()
    assert deleted in running_job.photo_table.read()["jpeg"].to_pylist()

    yelp_ray.gc(store, grace_hours=0)
    assert not is_stored() and not (store / "scores/0123456789ab").exists()
    assert yelp_ray.gc(store, grace_hours=0).chores == []
    assert yelp_ray.rescore(data, store).photos_scored == 0


@pytest.mark.parametrize("moment", ["reading", "linking", "scoring"])
def test_gc_in_the_middle_of_a_night_harms_nothing(synthetic, store, tmp_path, monkeypatch, moment):
    """A deleted photo comes back just as `gc` would drop it."""
    data = copy_source(synthetic, tmp_path / "data")
    content = remove_photo(data)
    yelp_ray.ingest(data, store)
    add_photo(data, "back", "returned", content=content)
    add_photo(data, "new", "returned", seed=3)
    owner, name = {"reading": (ingesting, "_commit"), "linking": (Table, "replace"), "scoring": (scoring, "_commit")}[
        moment
    ]
    original = getattr(owner, name)

    def gc_first(*arguments, **options):
        monkeypatch.setattr(owner, name, original)
        yelp_ray.gc(store)
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, gc_first)
    yelp_ray.rescore(data, store)

    assert read_delta(store / "predictions").set_index("business_id").loc["returned", "photos"] == 2
    for table in (store / "photos", store / "scores" / Store.open(store).model().network.id):
        photos = read_delta(table)["photo"]
        assert photos.is_unique and set(Store.open(store).catalog().photos) <= set(photos)
