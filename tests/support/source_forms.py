"""One set of photos and labels, written as each kind of source."""

import io
import json
import tarfile
import zipfile
from pathlib import Path

import pandas as pd

from yelp_ray.common.defaults import YELP_LABELS


def rows_and_truth(kaggle):
    rows = pd.concat(
        pd.read_csv(kaggle / table, dtype=str).assign(
            path=lambda t, side=side: f"{kaggle}/{side}_photos/" + t["photo_id"] + ".jpg"
        )
        for side, table in (("train", "train_photo_to_biz_ids.csv"), ("test", "test_photo_to_biz.csv"))
    ).reset_index(drop=True)
    sets = pd.read_csv(kaggle / "train.csv", dtype=str, keep_default_na=False).set_index("business_id")["labels"]
    truth = pd.DataFrame({label: sets.str.contains(str(n)) for n, label in enumerate(YELP_LABELS)})
    return rows.assign(image=[Path(path).read_bytes() for path in rows["path"]]), truth


def as_folders(rows, truth, folder):
    for row in rows.itertuples():
        (folder / row.business_id).mkdir(exist_ok=True)
        (folder / row.business_id / f"{row.photo_id}.JPG").write_bytes(row.image)
    truth[truth.columns[::-1]].astype(int).to_csv(folder / "labels.csv")
    return folder, {}


def as_csv_of_paths(rows, truth, folder):
    rows[["path", "business_id", "photo_id"]].rename(columns={"business_id": "Venue"}).to_csv(folder / "export.csv")
    names = truth.apply(lambda row: "; ".join(row.index[row]), axis=1)
    names.rename("tags").rename_axis("Venue").to_csv(folder / "tagged.csv")
    columns = {"business_id": "venue", "labels": "tags"}
    return folder / "export.csv", {"labels": folder / "tagged.csv", "columns": columns}


def as_parquet_of_bytes(rows, truth, folder):
    (folder / "photos.parquet").mkdir()
    for number, part in rows.drop(columns="path").groupby(rows.index % 2):
        part.astype({"photo_id": int}).to_parquet(folder / f"photos.parquet/part-{number}.parquet", row_group_size=100)
    (folder / "photos.parquet/_SUCCESS").touch()
    numbers = truth.apply(lambda row: [n for n, applies in enumerate(row) if applies], axis=1)
    numbers.rename("labels").reset_index().to_parquet(folder / "labels.parquet")
    return folder, {}


def attributes_of(labels):
    lunch, dinner, reservations, outdoors, expensive, alcohol, service, classy, kids = map(bool, labels)
    return {
        "GoodForMeal": str({"dessert": None, "lunch": lunch, "dinner": dinner}),
        "RestaurantsReservations": str(reservations),
        "OutdoorSeating": str(outdoors),
        "RestaurantsPriceRange2": "3" if expensive else "2",
        "Alcohol": "u'full_bar'" if alcohol else "'none'",
        "RestaurantsTableService": str(service),
        "Ambience": str({"classy": classy, "casual": True}),
        "GoodForKids": str(kids),
    }


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def write_zipped_tar(file, inner_name, members):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz", compresslevel=1) as tar:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    with zipfile.ZipFile(file, "w") as zipped:
        zipped.writestr(f"__MACOSX/._{inner_name.split('/')[-1]}", b"\0\5")
        zipped.writestr(inner_name, packed.getvalue())


def as_open_dataset(rows, truth, folder):
    businesses = [
        {
            "business_id": b,
            "categories": "Pizza, Restaurants",
            "attributes": attributes_of(truth.loc[b]) if b in truth.index else None,
        }
        for b in rows["business_id"].unique()
    ]
    businesses.append({"business_id": "garage", "categories": "Automotive", "attributes": {"GoodForKids": "True"}})
    links = [*rows[["photo_id", "business_id"]].to_dict("records"), {"photo_id": "tyre", "business_id": "garage"}]
    photos = {f"photos/{row.photo_id}.jpg": row.image for row in rows.itertuples()}
    listing = {"yelp_academic_dataset_business.json": json_lines(businesses)}
    write_zipped_tar(folder / "Yelp-JSON.zip", "Yelp JSON/yelp_dataset.tar", listing)
    write_zipped_tar(
        folder / "Yelp-Photos.zip", "Yelp Photos/yelp_photos.tar", {**photos, "photos.json": json_lines(links)}
    )
    return folder, {}


FORMS = {form.__name__: form for form in (as_folders, as_csv_of_paths, as_parquet_of_bytes, as_open_dataset)}
