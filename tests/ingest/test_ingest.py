import io
import os
import shutil
import tarfile

import pytest
from helpers import jpeg, read_delta, write_source

import yelp_ray
from yelp_ray.common.errors import ConflictError, InputError
from yelp_ray.common.hashing import content_hash
from yelp_ray.ingest.options import ReadOptions
from yelp_ray.ingest.parsing.archives import read_members
from yelp_ray.ingest.sources.kaggle import read_kaggle
from yelp_ray.ingest.sources.photo_files import photos_in_archive
from yelp_ray.store import schemas
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.location import Location
from yelp_ray.store.store import Store
from yelp_ray.store.table import Table, write_file


@pytest.fixture
def data(tmp_path):
    folder = tmp_path / "data"
    train = {1: jpeg(1), 2: jpeg(1), 3: jpeg(3), 4: jpeg(4)[:-150], "._1": b"\0\5\x16\7"}
    links = [(1, "10"), (2, "10"), (3, "11"), (3, "11"), (4, "11"), (5, "11")]
    write_source(folder, train, links, labels={"10": "1 2", "11": "", "12": "3"})
    return write_source(folder, {"007": jpeg(7), 8: jpeg(3)}, [("007", "04944"), ("007", "5e890"), (8, "5e890")])


def pack(folder):
    for entry in list(folder.iterdir()):
        with tarfile.open(f"{entry}.tgz", "w:gz") as tar:
            tar.add(entry, entry.name)
            if entry.is_dir():
                tar.addfile(tarfile.TarInfo("../../outside.jpg"), io.BytesIO())
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


def photos_by_business(store):
    catalog = Store.open(store).catalog()
    return catalog.pairs.groupby(catalog.truth.index[catalog.pairs["business"]])["photo"].agg(set).to_dict()


@pytest.mark.parametrize("packed", [False, True], ids=["folders", "archives"])
def test_kaggles_download_as_it_comes(cluster, data, tmp_path, packed, monkeypatch):
    monkeypatch.setattr(schemas, "PHOTOS_PER_FILE", 2)  # copies of a photo meet in different tasks
    if packed:
        pack(data)
    store = tmp_path / "store"
    summary = yelp_ray.ingest(data, store, max_rejected_share=0.5)

    one, three, seven = (content_hash(jpeg(n)) for n in (1, 3, 7))
    assert (summary.photos, summary.businesses, summary.businesses_labelled, summary.photos_rejected) == (3, 5, 3, 2)
    assert photos_by_business(store) == {"10": {one}, "11": {three}, "04944": {seven}, "5e890": {seven, three}}
    assert sorted(read_delta(store / "photos")["jpeg"]) == sorted(jpeg(n) for n in (1, 3, 7))
    reasons = read_delta(store / "rejects").set_index("photo_id")["reason"]
    assert reasons["4"].startswith("truncated") and reasons["5"] == "missing"
    truth = Store.open(store).catalog().truth
    assert truth.loc["10"].tolist() == [0, 1, 1, 0, 0, 0, 0, 0, 0]
    assert truth.loc["11"].eq(0).all() and truth.loc["04944"].isna().all()
    assert not list(tmp_path.parent.glob("**/outside.jpg"))


def test_a_second_ingest_reads_only_what_changed(data, tmp_path):
    store = tmp_path / "store"
    yelp_ray.ingest(data, store, max_rejected_share=0.5)
    before = sorted(store.rglob("*"))
    again = yelp_ray.ingest(data, store, max_rejected_share=0.5)
    assert (again.files_read, again.photos_rejected, again.rejects) == (0, 0, 2)
    assert sorted(store.rglob("*")) == before

    (data / "train_photos/4.jpg").write_bytes(jpeg(4))
    repaired = yelp_ray.ingest(data, store, max_rejected_share=0.5)
    assert (repaired.files_read, repaired.photos, repaired.rejects) == (1, 4, 1)


@pytest.mark.parametrize("limit", [0.05, 0.2], ids=["missing files", "unreadable files"])
def test_too_many_rejects_commit_nothing(data, tmp_path, limit):
    with pytest.raises(InputError, match="of 7 photos cannot be read"):
        yelp_ray.ingest(data, tmp_path / "store", max_rejected_share=limit)
    assert [file.name for file in (tmp_path / "store").rglob("*.*")] == ["store.json"]


def test_an_archive_that_was_cut_short_is_refused(data, tmp_path):
    pack(data)
    (data / "test_photos.tgz").write_bytes((data / "test_photos.tgz").read_bytes()[:-200])
    with pytest.raises(InputError, match=r"^\S+test_photos.tgz is damaged or cut short"):
        yelp_ray.ingest(data, tmp_path / "store", max_rejected_share=1)


@pytest.mark.parametrize("table", ["photos", "files", "links", "businesses"])
def test_a_stop_before_any_commit_leaves_the_old_data_whole(data, tmp_path, monkeypatch, table):
    store = tmp_path / "store"
    yelp_ray.ingest(data, store, max_rejected_share=0.5)
    old = photos_by_business(store)
    write_source(data, {9: jpeg(9)}, [("007", "04944"), (8, "5e890"), (9, "new")])

    commit = Table.commit

    def commit_or_stop(self, *arguments, **options):
        if self.folder.name == table:
            raise KeyboardInterrupt
        commit(self, *arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Table, "commit", commit_or_stop)
        yelp_ray.ingest(data, store, max_rejected_share=0.5)
    assert photos_by_business(store) == old

    yelp_ray.ingest(data, store, max_rejected_share=0.5)
    assert photos_by_business(store)["new"] == {content_hash(jpeg(9))}
    assert len(read_delta(store / "photos")) == 4


@pytest.mark.parametrize("exists", [False, True])
def test_a_commit_from_a_stale_view_is_refused(tmp_path, exists):
    def add(table):
        table.commit([write_file(folder, schemas.SERVING.empty_table())])

    folder = Location.parse(tmp_path / "table")
    if exists:
        add(Table(folder, schemas.SERVING))
    first, second = Table(folder, schemas.SERVING), Table(folder, schemas.SERVING)
    add(first)
    with pytest.raises(ConflictError):
        add(second)
    assert len(Table(folder, schemas.SERVING).files()) == 1 + exists


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: (d / "train.csv").unlink(), "train.csv is missing"),
        (lambda d: (d / "test_photo_to_biz.csv").unlink(), "test_photo_to_biz.csv is missing"),
        (lambda d: shutil.rmtree(d / "train_photos"), "train_photos is missing"),
        (lambda d: write_source(d, {}, [(1, "99")], {"10": "1"}), "row 2: business 99 is not in train.csv"),
        (lambda d: write_source(d, {}, [(8, "10")]), "row 2: business 10 is also in train.csv"),
        (lambda d: (d / "test_photos/8.png").write_bytes(jpeg(8)), "8.png have the same photo id"),
        (shutil.rmtree, "There is no folder"),
    ],
)
def test_a_broken_download_is_refused_before_a_store_is_made(data, tmp_path, change, message):
    change(data)
    with pytest.raises(InputError, match=message):
        yelp_ray.ingest(data, tmp_path / "store")
    assert not (tmp_path / "store").exists()


def test_an_id_is_never_a_path(data):
    write_source(data, {}, [("../train_photos/1", "x")])
    files = read_kaggle(Location.parse(data), ReadOptions()).files.set_index("photo_id")
    assert files.loc["../train_photos/1", "stamp"] == "missing"


def test_a_folder_of_other_files_does_not_become_a_store(data):
    with pytest.raises(InputError, match="holds other files"):
        yelp_ray.ingest(data, data)


def test_a_store_from_a_newer_release_is_refused(tmp_path):
    (tmp_path / "store.json").write_text('{"format": 3}')
    with pytest.raises(InputError, match="newer yelp-ray"):
        Store.open(tmp_path)


def test_the_real_sample(real_data, tmp_path):
    summary = yelp_ray.ingest(real_data / "kaggle-sample", tmp_path)
    assert (summary.files_read, summary.businesses, summary.businesses_labelled, summary.rejects) == (1232, 432, 372, 0)
    assert {"04944", "5e890"} <= set(Catalog.open(Location.parse(tmp_path)).truth.index)


@pytest.mark.parametrize("second", [jpeg(7), jpeg(8)], ids=["same", "different"])
def test_a_photo_that_is_twice_in_an_archive(tmp_path, second):
    data = write_source(tmp_path / "data", {7: jpeg(7)}, [(7, "a")])
    (data / "test_photos/backup").mkdir()
    (data / "test_photos/backup/7.jpg").write_bytes(second)
    pack(data)
    photos = photos_in_archive(Location.parse(data / "test_photos.tgz"), {"7"})
    if second == jpeg(7):
        assert list(photos) == [("7", second)]
    else:
        with pytest.raises(InputError, match="two different photos"):
            list(photos)


def test_a_plain_tar_that_ends_between_two_files_is_refused(data):
    with tarfile.open(data / "cut.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
        tar.add(data / "train.csv", "train.csv")
    (data / "cut.tar").write_bytes((data / "cut.tar").read_bytes()[:1024])
    with pytest.raises(InputError, match="cut short"):
        list(read_members(Location.parse(data / "cut.tar"), bool, 100))


def test_a_stray_name_that_is_not_text_is_ignored(data):
    (data / "test_photos" / os.fsdecode(b"caf\xe9.txt")).touch()
    assert len(read_kaggle(Location.parse(data), ReadOptions()).files) == 7


def test_losing_the_training_links_is_refused_though_they_are_few_among_all(data, tmp_path):
    write_source(data, {n: jpeg(n) for n in range(20, 50)}, [(n, "big") for n in range(20, 50)])
    yelp_ray.ingest(data, tmp_path / "store", max_rejected_share=0.5)
    (data / "train_photo_to_biz_ids.csv").write_text("photo_id,business_id\n")
    with pytest.raises(InputError, match="0 links of labelled businesses"):
        yelp_ray.ingest(data, tmp_path / "store")
