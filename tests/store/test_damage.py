"""Files of a store that are lost or cut short, and what `gc` may delete."""

import json
import os
import random
import re
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from deltalake import DeltaTable
from helpers import FROZEN, add_photo, copy_source, read_delta, remove_photo

import yelp_ray
from yelp_ray.common.errors import DamagedStoreError, YelpRayError
from yelp_ray.store.store import Store
from yelp_ray.store.table import Table

# Set it to 1 to try every file in every way.
SHARE_TRIED = float(os.environ.get("YELP_RAY_DAMAGE_SHARE", 0.08))
DAMAGE = {
    "deleted": Path.unlink,
    "halved": lambda file: os.truncate(file, file.stat().st_size // 2),
    "emptied": lambda file: os.truncate(file, 0),
}


@pytest.fixture(scope="module")
def lived_in(frozen_run, synthetic, tmp_path_factory):
    """A store with two models, a promotion, a budget and two nights behind it, and its source."""
    folder = tmp_path_factory.mktemp("lived-in")
    data = copy_source(synthetic, folder / "data")
    store = Path(shutil.copytree(frozen_run.store, folder / "store", ignore=shutil.ignore_patterns("work")))
    yelp_ray.promote(yelp_ray.train(store, recipe="fast", settings=FROZEN | {"thresholds": "half"}).model, store)
    yelp_ray.rescore(data, store, photo_budget=5)
    remove_photo(data)
    add_photo(data, "new", "new")
    yelp_ray.rescore(data, store)
    return store, data


def published(store):
    return read_delta(store / "predictions").set_index("business_id").sort_index()


def last_status(store):
    return json.loads((store / "nights/latest.json").read_text())["status"]


def follow_cure(message, store, model):
    """Do what the message says, other than restoring a backup. Returns the options to give the next night."""
    if "write {" in message:
        (store / "store.json").write_text(re.search(r"write (\{.*\}) into", message)[1])
        return {"photo_budget": 5}
    if folder := re.search(r"delete (/\S+) and", message):
        shutil.rmtree(folder[1])
    if "`train` it again" in message:
        yelp_ray.train(store, recipe="fast", settings=FROZEN | {"thresholds": "half"})
    if "promote ID" in message:
        yelp_ray.promote(model, store)
    return {}


def check_recovery(lived_in, tmp_path, name, damage):
    original, data = lived_in
    store, expected = Path(shutil.copytree(original, tmp_path / "store")), published(original)
    DAMAGE[damage](store / name)
    before = set(store.rglob("*.*"))

    try:
        yelp_ray.gc(store, grace_hours=0)
    except DamagedStoreError:
        assert set(store.rglob("*.*")) == before
    else:
        # Nothing that is needed has gone: with the file put back, no photo is read or scored again.
        restored = Path(shutil.copytree(store, tmp_path / "restored"))
        if not name.endswith(".parquet") and (restored / name).parent.exists():
            shutil.copy(original / name, restored / name)
        night = yelp_ray.rescore(data, restored)
        assert (night.files_read, night.photos_scored) == (0, 0)

    try:
        yelp_ray.rescore(data, store)
    except DamagedStoreError as error:
        assert last_status(store) == "failed" and str(store / name.split("/")[0]) in str(error)
        yelp_ray.rescore(data, store, **follow_cure(str(error), store, expected["model"].iloc[0]))
    rows = published(store)
    assert last_status(store) == "ok"
    assert rows.drop(columns="probabilities").to_json() == expected.drop(columns="probabilities").to_json()
    np.testing.assert_allclose(np.stack(rows["probabilities"]), np.stack(expected["probabilities"]), atol=1e-4)
    try:
        yelp_ray.gc(store, grace_hours=0)
    except DamagedStoreError as error:  # a night needs no model but the one that serves
        assert name.startswith("models/") and expected["model"].iloc[0] not in name
        follow_cure(str(error), store, None)
        yelp_ray.gc(store, grace_hours=0)


@pytest.mark.parametrize("part", range(4))
def test_after_any_one_file_is_damaged_gc_loses_nothing_and_a_night_recovers(lived_in, tmp_path, part):
    store = lived_in[0]
    # In the order of writing, since names are random.
    files = sorted(
        (file for file in store.rglob("*") if file.is_file()), key=lambda f: (f.parent, f.stat().st_mtime_ns)
    )
    cases = [(str(file.relative_to(store)), damage) for file in files for damage in DAMAGE]
    for name, damage in random.Random(0).sample(cases, round(SHARE_TRIED * len(cases)))[part::4]:
        try:
            check_recovery(lived_in, tmp_path / "case", name, damage)
        except BaseException as error:
            error.add_note(f"{name} was {damage}")
            raise
        shutil.rmtree(tmp_path / "case")


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("store.json", "halved"),
        ("nights/latest.json", "emptied"),
        ("photos/*.parquet", "halved"),
        ("scores/*/*.parquet", "deleted"),
        ("scores/*/_delta_log/*01.json", "emptied"),
        ("predictions/*.parquet", "halved"),
        ("serving/_delta_log/*.json", "deleted"),
    ],
)
def test_the_newest_file_of_each_kind_is_damaged(lived_in, tmp_path, pattern, damage):
    file = max(lived_in[0].glob(pattern), key=lambda file: file.stat().st_mtime_ns)
    check_recovery(lived_in, tmp_path, str(file.relative_to(lived_in[0])), damage)


@pytest.mark.parametrize("name", ["openvino.bin", "openvino.xml", "network.safetensors", "head.safetensors"])
def test_a_model_file_that_is_cut_short_fails_a_night_without_new_photos(frozen_run, frozen_store, synthetic, name):
    DAMAGE["halved"](file := frozen_store / "models" / frozen_run.model / name)
    for command in (lambda: yelp_ray.rescore(synthetic, frozen_store), lambda: yelp_ray.load_model(file.parent)):
        with pytest.raises(DamagedStoreError, match=f"^{file} is .*cut short.* Restore it"):
            command()
    assert last_status(frozen_store) == "failed"


@pytest.mark.parametrize("loss", ["log", "pinned version"])
def test_gc_refuses_a_table_that_has_lost_its_log_and_ingest_makes_it_again(frozen_store, synthetic, loss):
    links = Store.open(frozen_store).catalog().links
    if loss == "log":
        shutil.rmtree(frozen_store / "links/_delta_log")
    else:  # an ingest stopped after this table, and the versions before its checkpoint have expired
        links.replace(links.read())
        links.write_checkpoint()
        for version in range(links.version):
            (frozen_store / f"links/_delta_log/{version:020}.json").unlink()
    with pytest.raises(DamagedStoreError, match=r"gc changed nothing, because \S+/links has lost"):
        yelp_ray.gc(frozen_store, grace_hours=0)
    assert yelp_ray.rescore(synthetic, frozen_store).photos_scored == 0
    assert yelp_ray.status(frozen_store).predictions_current


def test_old_versions_of_a_log_do_not_expire(tmp_path):
    table = Store.open(tmp_path, create=True).photos()
    for _ in range(100):
        table.commit()
        os.utime(tmp_path / f"photos/_delta_log/{table.version - 1:020}.json", (1e9, 1e9))
    assert (
        list(tmp_path.glob("photos/_delta_log/*.checkpoint.parquet"))
        and DeltaTable(tmp_path / "photos", 1).version() == 1
    )


def test_gc_deletes_only_what_the_product_wrote(frozen_store):
    names = ["photos/notes.txt", "predictions/export.parquet", "work/mine/network.json", "scores/backup/x.parquet"]
    names += ["work/run-0123456789ab/notes.md", "candidates/0123456789ab/mine.csv", "explanations/mine.html"]
    for name in (*names, "work/run-0123456789ab/run.json"):
        (frozen_store / name).parent.mkdir(parents=True, exist_ok=True)
        (frozen_store / name).write_text("x")
        os.utime(frozen_store / name, (1e9, 1e9))
    yelp_ray.gc(frozen_store, grace_hours=0)
    assert all((frozen_store / name).exists() for name in names)
    assert not (frozen_store / "work/run-0123456789ab/run.json").exists()


def test_weekly_training_does_not_keep_old_work(frozen_run, tmp_path):
    store = Path(shutil.copytree(frozen_run.store, tmp_path / "store"))
    [old] = (folder for folder in store.glob("work/*/") if folder.name != "pretrained")
    for file in store.glob("work/*/*"):
        os.utime(file, (1e9, 1e9))
    yelp_ray.train(store, recipe="fast", settings=FROZEN | {"seed": 1})
    yelp_ray.gc(store)
    assert not old.exists() and list(store.glob("work/pretrained/*"))


@pytest.mark.parametrize("table", ["photos", "scores"])
def test_gc_without_grace_beside_a_night_leaves_what_the_next_one_mends(frozen_store, synthetic, tmp_path, table):
    add_photo(data := copy_source(synthetic, tmp_path / "data"), "new", "new")
    commit, done = Table.commit, []

    def gc_first(self, added=(), *arguments, **options):
        if f"/{table}" in self.folder.path.removeprefix(str(frozen_store)) and not done:
            done.append(True)
            yelp_ray.gc(frozen_store, grace_hours=0)
            assert not any((self.folder / file.name).exists() for file in added)
        commit(self, added, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch, suppress(YelpRayError):
        patch.setattr(Table, "commit", gc_first)
        yelp_ray.rescore(data, frozen_store)
    yelp_ray.rescore(data, frozen_store)
    assert done and published(frozen_store).loc["new", "photos"] == 1
    yelp_ray.gc(frozen_store)


def test_an_unfinished_ingest_is_undone_for_outside_readers_too(frozen_store, synthetic, tmp_path):
    add_photo(data := copy_source(synthetic, tmp_path / "data"), "new", "new")
    replace = Table.replace
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            Table, "replace", lambda self, *rest: 1 / 0 if self.folder.name == "businesses" else replace(self, *rest)
        )
        yelp_ray.ingest(data, frozen_store)
    assert "new" in set(read_delta(frozen_store / "links")["business_id"])
    yelp_ray.ingest(synthetic, frozen_store)
    assert "new" not in set(read_delta(frozen_store / "links")["business_id"])
