import shutil
import unicodedata
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import QUICK, jpeg, read_delta
from source_forms import FORMS, attributes_of, json_lines, rows_and_truth

import yelp_ray
from yelp_ray.common.errors import InputError
from yelp_ray.ingest.options import ReadOptions
from yelp_ray.ingest.sources.recognise import read_source
from yelp_ray.store.location import Location
from yelp_ray.store.store import Store


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def read(data, **options):
    return read_source(Location.parse(data), ReadOptions(**options))


def found(source):
    links = source.links.merge(source.files.loc[source.files["stamp"] != "missing", ["file"]])
    return sorted(zip(links["business_id"], links["photo_id"], strict=True))


@pytest.mark.parametrize("form", FORMS)
def test_each_source_gives_kaggles_records_and_runs_to_a_report(first_run, synthetic, tmp_path, form):
    (tmp_path / "data").mkdir()
    data, options = FORMS[form](*rows_and_truth(synthetic), tmp_path / "data")
    store = tmp_path / "store"
    yelp_ray.ingest(data, store, **options)

    ours, kaggles = (Store.open(uri).catalog() for uri in (store, first_run.store))
    assert ours.links.read() == kaggles.links.read()
    assert ours.businesses.read() == kaggles.businesses.read()
    assert ours.photo_table.read().sort_by("photo") == kaggles.photo_table.read().sort_by("photo")

    # The same records have the same model, so its training and scores need not be repeated.
    for folder in ("models", "scores"):
        shutil.copytree(Path(first_run.store, folder), store / folder)
    summary = yelp_ray.run(data, store, recipe="fast", settings=QUICK, output=tmp_path / "out.csv", **options)
    assert (summary.model, summary.trained) == (first_run.model, False)
    assert (tmp_path / "out.csv").read_bytes() == Path(first_run.output).read_bytes()
    assert f"{first_run.mean_f1:.3f}" in Path(summary.report).read_text()


def test_a_table_names_photos_on_s3_and_on_disk(cluster, s3, tmp_path):
    uri = s3.upload(write(tmp_path / "up", {"a b/1.jpg": jpeg(1)}), "loose")
    rows = f"photo_id,business_id,uri\n1,a,{uri}/a b/1.jpg\n2,a,img\\2.jpg\n3,b,{uri}/gone.jpg\n"
    data = write(tmp_path / "data", {"photos.csv": rows, "img/2.jpg": jpeg(2)})
    summary = yelp_ray.ingest(data, tmp_path / "store", max_rejected_share=0.5)
    assert sorted(read_delta(tmp_path / "store/photos")["jpeg"]) == sorted([jpeg(1), jpeg(2)])
    assert read_delta(tmp_path / "store/rejects")["file"].tolist() == [f"{uri}/gone.jpg"]
    assert (summary.businesses, summary.businesses_labelled) == (2, 0)


def test_bad_photos_are_rejected_one_by_one_and_their_neighbours_kept(cluster, tmp_path):
    photos = {"good.jpg": jpeg(1), "half.jpg": jpeg(2)[:-150], "empty.jpg": b"", "page.jpg": "<html>", "huge.jpg": b""}
    data = write(tmp_path / "data", {f"a/{name}": content for name, content in photos.items()})
    with (data / "a/huge.jpg").open("wb") as sparse:
        sparse.truncate(1 << 40)
    assert yelp_ray.ingest(data, tmp_path / "store", max_rejected_share=0.8).photos == 1
    reasons = read_delta(tmp_path / "store/rejects").set_index("photo_id")["reason"].str[:11].to_dict()
    assert reasons == {"half": "truncated o", "empty": "empty file", "page": "not an imag", "huge": "larger than"}


@pytest.mark.parametrize(("wrapper", "form"), [("", "NFC"), ("Images/", "NFD")])
def test_folders_as_people_keep_them(tmp_path, wrapper, form):
    decomposed = unicodedata.normalize("NFD", "café")
    names = ["007/a.HEIC", "007/a.jpg", "007/2019/b.png", f"{decomposed}/c.jpeg", "none/notes.txt"]
    names += ["007/._a.jpg", "007/.thumbs/d.jpg", "007/@eaDir/e.jpg", "__MACOSX/007/f.jpg", "store/store.json"]
    labels = unicodedata.normalize(form, "business_id,labels\ncafé,wifi\n")
    files = {wrapper + name: b"x" for name in names} | {"labels.csv": labels, "yelp-ray-store.tgz": b"x"}
    source = read(write(tmp_path, files | {"submission.csv": "business_id,labels\n007,\n"}))
    assert found(source) == [("007", "a"), ("007", "a"), ("007", "b"), ("café", "c")]
    assert source.truth["wifi"].fillna(-1).to_dict() == {"007": -1, "café": 1, "none": -1}


def test_a_table_is_found_by_its_columns_and_its_paths_start_at_its_folder(tmp_path):
    table = "Photo ID;Business ID;Path\n1;a;./one/../two/1.jpg\n1;b;two/1.jpg\n../two/1;c;absent/x.jpg\n"
    data = write(tmp_path, {"export.csv": table, "notes.csv": "a,b\n", "one/x.jpg": b"x", "two/1.jpg": b"x"})
    assert found(read(data)) == [("a", "1"), ("b", "1")]
    assert len(read(data).files) == 2


def test_the_table_of_photos_can_be_that_of_labels_too_and_have_uuids(tmp_path):
    business = uuid.UUID(int=2**127)
    columns = {
        "photo_id": [1],
        "business_id": pa.array([business.bytes], pa.uuid()),
        "path": ["img/1.jpg"],
        "labels": ["x"],
    }
    pq.write_table(pa.table(columns), write(tmp_path, {"img/1.jpg": b"x"}) / "export.parquet")
    source = read(tmp_path, labels=Location.parse(tmp_path / "export.parquet"))
    assert found(source) == [(str(business), "1")] and source.truth["x"].tolist() == [1]


def test_parquet_with_widened_ids_and_images_in_a_struct(tmp_path):
    images = [{"bytes": jpeg(1), "path": "1.jpg"}, None]
    pd.DataFrame({"photo_id": [1e12, 2.0], "business_id": pd.Categorical(["a", "b"]), "picture": images}).to_parquet(
        tmp_path / "part-0.parquet"
    )
    source = read(tmp_path, columns={"image": "picture"})
    assert found(source) == [("a", "1000000000000"), ("b", "2")]
    part = Location.parse(tmp_path / "part-0.parquet")
    assert dict(source.unpack(part, {"1": "1000000000000", "2": "2"})) == {"1": jpeg(1), "2": b""}


def test_the_open_datasets_attributes_and_what_is_unknown(tmp_path):
    odd = {"GoodForMeal": "None", "OutdoorSeating": "None", "Ambience": "{'classy': None}", "Alcohol": "u'none'"}
    older = {
        "GoodForKids": True,
        "Alcohol": "beer_and_wine",
        "RestaurantsPriceRange2": 4,
        "Ambience": {"classy": False},
    }
    businesses = [
        {"business_id": "-all", "categories": "Restaurants", "attributes": attributes_of([1, 0] * 4 + [1])},
        {"business_id": "_odd", "categories": "Bars, Restaurants", "attributes": odd | {"GoodForKids": "{"}},
        {"business_id": "null", "categories": "Restaurants", "attributes": None},
        {"business_id": "older", "categories": ["Restaurants"], "attributes": older},
        {"business_id": "shop", "categories": "Restaurant Supplies", "attributes": None},
        {"business_id": "what", "categories": None, "attributes": None},
    ]
    links = json_lines({"photo_id": f"-{b['business_id']}", "business_id": b["business_id"]} for b in businesses)
    files = {"dataset/business.json": json_lines(businesses), "yelp_photos/photo.json": links}
    data = write(tmp_path, files | {"yelp_photos/photos/--all.jpg": b"x", "yelp_photos/photos/-shop.jpg": b"x"})

    source = read(data)

    answers = {b: "".join("?" if np.isnan(x) else str(int(x)) for x in row) for b, row in source.truth.iterrows()}
    assert answers == {"-all": "101010101", "_odd": "?????0???", "null": "?????????", "older": "????11?01"}
    assert found(source) == [("-all", "--all")]
    assert found(read(data, all_businesses=True)) == [("-all", "--all"), ("shop", "-shop")]


@pytest.mark.parametrize("release", [2016, 2017])
def test_the_open_datasets_older_releases(tmp_path, release):
    attributes = {
        2016: {"Good For": {"lunch": True, "dinner": False}, "Takes Reservations": True, "Outdoor Seating": False}
        | {
            "Price Range": 3,
            "Alcohol": "none",
            "Waiter Service": True,
            "Ambience": {"classy": False},
            "Good for Kids": True,
        },
        2017: [f"{name}: {value}" for name, value in attributes_of([1, 0] * 4 + [1]).items()],
    }[release]
    business = {"business_id": "a", "categories": ["Restaurants"], "attributes": attributes}
    listing = '[\n{"photo_id": "1",\n"business_id": "a"}]'
    data = write(
        tmp_path, {"business.json": json_lines([business]), "x/photo_id_to_business_id.json": listing, "x/1.jpg": "x"}
    )
    assert found(source := read(data)) == [("a", "1")] and source.truth.loc["a"].tolist() == [1, 0] * 4 + [1]
    write(data, {"business.json": json_lines([business | {"attributes": {"Kinder": True}}])})
    with pytest.raises(InputError, match="none that gives one of the nine labels"):
        read(data)


def test_the_real_open_sample(real_data, tmp_path):
    summary = yelp_ray.ingest(real_data / "open-sample", tmp_path)
    assert (summary.businesses, summary.rejects, summary.files_ignored) == (439, 0, None)


TABLE = "photo_id,business_id,path\n1,04944,1.jpg\n"


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"1.jpg": "x"}, {}, "holds nothing that can be ingested"),
        ({"export.csv": "id,venue,file\n", "images/1.jpg": "x"}, {}, "export.csv has no header row .* --column"),
        ({"2019/a/1.jpg": "x", "2019/b/1.jpg": "x", "out/x.txt": "x"}, {}, "If those are the businesses"),
        ({"a.csv": TABLE, "b.csv": TABLE}, {}, "could both be the table of photos"),
        ({"photos.csv": "photo_id,business_id\n1,a\n"}, {}, "has no column of photos"),
        ({"photos.csv": TABLE + "2,a,\n"}, {}, "row 3: the photo's path is empty"),
        ({"yelp-restaurant-photo-classification.zip": "x"}, {}, "classification.zip is an archive. Unpack it"),
        (
            {"in/x/Yelp Photos/yelp_photos/photos.json": "", "in/x/Yelp Photos/yelp_photos/photos/1.jpg": "x"},
            {},
            r"Give \S+/in/x as DATA",
        ),
        ({"kaggle/train_photos.tgz": "x"}, {}, r"Give \S+/kaggle as DATA"),
        ({"photos/1.jpg": "x", "photos/2.jpg": "x", "docs/logo.png": "x"}, {}, "no table says whose they are"),
        ({"photos.csv": TABLE}, {"columns": {"venue": "business_id"}}, "no column 'venue' to name"),
        (
            {"photos.csv": TABLE, "labels.csv": "business_id,labels\n4944,a\n"},
            {},
            "4944, which has no photos, but not 04944",
        ),
        ({"photos.csv": "photo_id,business_id,path\n"}, {}, "names no business"),
        ({"photos.parquet": TABLE}, {}, "no Parquet file"),
        ({"photos.json": '{"photo_id": "1", "business_id": "a"}\n{"photo_id": "2'}, {}, "row 2: no JSON"),
        ({"photos.json": '{"photo_id": "1"}'}, {}, "row 1: business_id is missing"),
        ({"photos.json": "", "photos/1.jpg": "x"}, {}, "says what is a restaurant"),
    ],
)
def test_what_is_ambiguous_or_broken_is_refused(tmp_path, files, options, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path, files), **options)
