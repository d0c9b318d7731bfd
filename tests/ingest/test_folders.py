"""Every file of a source is stored, rejected with its reason, or ignored by a rule."""

import os
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from helpers import jpeg, read_delta, unshare
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import yelp_ray
from yelp_ray.common.errors import InputError
from yelp_ray.ingest.stage import ingest

NOT_UTF8 = os.fsdecode(b"caf\x82")


def write(folder, *names):
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(jpeg(number))
    return folder


def photos_by_business(data, tmp_path, **options):
    yelp_ray.ingest(data, tmp_path / "store", **options)
    return read_delta(tmp_path / "store/links").dropna()["business_id"].value_counts().to_dict()


FOLDERS = st.sampled_from(["a", "b", "café", NOT_UTF8, ".cache", "lost+found", "$RECYCLE.BIN", "2019", "photos"])
NAMES = st.sampled_from(["1.jpg", "2.PNG", "._1.jpg", "notes.txt", "store.json", f"{NOT_UTF8}.jpg", "Thumbs.db", "x"])
KINDS = st.sampled_from(["photo", "photo", "cut", "dangling", "link to parent", "link to root"])


@settings(max_examples=40)
@given(st.dictionaries(st.tuples(st.lists(FOLDERS, max_size=3).map(tuple), NAMES), KINDS, max_size=14))
def test_stored_rejected_and_ignored_files_add_up_to_the_source(tmp_path_factory, entries):
    data = write(tmp_path_factory.mktemp("data"), "first/1.jpg", "second/1.jpg")
    paths = {data / "first/1.jpg", data / "second/1.jpg"}
    for number, ((folders, name), kind) in enumerate(entries.items()):
        paths.add(path := data.joinpath(*folders, name))
        path.parent.mkdir(parents=True, exist_ok=True)
        if target := {"dangling": "absent", "link to parent": "..", "link to root": data}.get(kind):
            path.symlink_to(target)
        else:
            path.write_bytes(jpeg(number)[: -200 if kind == "cut" else None])
    try:
        ingested = ingest(data, tmp_path_factory.mktemp("store"), {"max_rejected_share": 1})
    except InputError as error:
        assume("subfolder" not in str(error))  # the layout is ambiguous
        raise
    catalog = ingested.catalog
    accounted = [*catalog.files.read()["file"].to_pylist(), *catalog.rejects.read()["file"].to_pylist()]
    ignored = list(ingested.source.ignored)
    for path in paths:
        text = os.fsencode(path).decode(errors="backslashreplace")
        assert accounted.count(text) + sum(Path(text).is_relative_to(one) for one in ignored) == 1, text
    assert len(accounted) + len(ignored) <= len(paths) + 2


def test_dangling_links_and_names_that_are_not_utf8_are_rejects(tmp_path):
    data = write(tmp_path / "data", "bar/door.jpg", f"bar/{NOT_UTF8}.jpg", f"{NOT_UTF8}/front.jpg")
    (data / "bar/gone.jpg").symlink_to("absent")
    with pytest.raises(InputError, match="3 of 4 photos cannot be read"):
        yelp_ray.ingest(data, tmp_path / "store")
    assert photos_by_business(data, tmp_path, max_rejected_share=1) == {"bar": 1}
    assert sorted(read_delta(tmp_path / "store/rejects")["reason"].str[:8]) == ["a link t", "its name", "its name"]


def test_links_are_followed_but_not_back_up_and_a_business_may_have_a_store_json(tmp_path):
    data = write(tmp_path / "data", "a/1.jpg", "b/1.jpg", "b/store.json", "#recycle/a/1.jpg", "../shared/1.jpg")
    for business in "ab":
        (data / business / "up").symlink_to("..")
    (data / "a/shared").symlink_to(tmp_path / "shared")
    (data / "c").symlink_to(tmp_path / "shared")
    assert photos_by_business(data, tmp_path) == {"a": 2, "b": 1, "c": 1}


def test_a_stray_logo_beside_the_businesses_folder_is_ignored_and_named(tmp_path, caplog):
    data = write(tmp_path / "data", "photos/a/1.jpg", "photos/b/1.jpg", "docs/logo.png")
    (data / "photos/labels.csv").write_text("business_id,labels\na,wifi\n")
    assert photos_by_business(data, tmp_path) == {"a": 1, "b": 1} and "docs/logo.png" in caplog.text
    assert yelp_ray.status(tmp_path / "store").businesses_labelled == 1


def test_lost_and_found_does_not_stop_a_user_who_is_not_root(tmp_path):
    data = write(tmp_path / "data", "a/1.jpg", "lost+found/1.jpg")
    (data / "lost+found").chmod(0)
    # In a user namespace that maps nobody, even root has no privileges.
    command = [*unshare("user")[:2], sys.executable, "-m", "yelp_ray", "ingest", data, "--store", tmp_path / "store"]
    assert subprocess.run([*command[:2], "ls", data / "lost+found"], capture_output=True).returncode
    assert "1 photos of 1 businesses" in subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize(("on_disk", "in_table"), [("NFC", "NFD"), ("NFD", "NFC")])
@pytest.mark.parametrize("is_kaggle", [False, True])
def test_a_name_is_found_however_its_accents_are_spelt(tmp_path, on_disk, in_table, is_kaggle):
    data = write(
        tmp_path / "données",
        unicodedata.normalize(on_disk, "test_photos/été/menü.jpg" if is_kaggle else "été/menü.jpg"),
    )
    table = unicodedata.normalize(in_table, "photo_id,business_id,path\nmenü,a,été/menü.jpg\n")
    (data / ("test_photo_to_biz.csv" if is_kaggle else "photos.csv")).write_text(table)
    assert photos_by_business(data, tmp_path) == {"a": 1}


def test_labelled_businesses_without_photos_are_named(tmp_path, caplog):
    (write(tmp_path / "data", "bistro/1.jpg") / "labels.csv").write_text("business_id,labels\nbistor,wifi\n")
    assert yelp_ray.ingest(tmp_path / "data", tmp_path / "store").labelled_without_photos == ["bistor"]
    assert "Check their ids: bistor" in caplog.text
