"""Tables as their own libraries write them."""

import base64
import json
import struct
from contextlib import nullcontext

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from deltalake import DeltaTable, write_deltalake
from helpers import jpeg, read_delta

import yelp_ray
from yelp_ray.common.errors import InputError
from yelp_ray.ingest.parsing.labels import read_labels
from yelp_ray.store.location import Location

ROWS = pa.table(
    {
        "photo_id": list("1234"),
        "business_id": ["04944", "04944", "b c/é", "b c/é"],
        "image": [jpeg(n) for n in range(4)],
    }
)
GONE = pa.table({"photo_id": ["5"], "business_id": ["gone"], "image": [jpeg(5)]})


def assert_ingested(data, tmp_path):
    summary = yelp_ray.ingest(data, tmp_path / "store")
    stored = read_delta(tmp_path / "store/links").merge(read_delta(tmp_path / "store/photos")).sort_values("photo_id")
    assert stored.rename(columns={"jpeg": "image"})[ROWS.column_names].to_dict("list") == ROWS.to_pydict()
    assert summary.rejects == 0
    return summary


@pytest.mark.parametrize("partition_by", [None, ["business_id"]])
@pytest.mark.parametrize("configuration", [None, {"delta.columnMapping.mode": "name"}])
@pytest.mark.parametrize("name", ["", "photos"])
def test_a_delta_table_is_read_without_its_deleted_rows(tmp_path, partition_by, configuration, name):
    table = tmp_path / "data" / name
    write_deltalake(table, pa.concat_tables([GONE, ROWS]), partition_by=partition_by, configuration=configuration)
    DeltaTable(table).delete("business_id = 'gone'")
    assert_ingested(tmp_path / "data", tmp_path)


def test_a_deletion_vector_is_honoured(tmp_path):
    """Spark marks deleted rows and leaves their file. delta-rs cannot write that, so this follows the protocol."""
    write_deltalake(
        tmp_path / "my data",
        pa.concat_tables([GONE, ROWS]).combine_chunks(),
        configuration={"delta.enableDeletionVectors": "true"},
    )
    log = tmp_path / "my data/_delta_log" / f"{0:020}.json"
    bitmap = struct.pack("<IQI", 1681511377, 1, 0) + struct.pack("<IIHHIH", 12346, 1, 0, 0, 16, 0)  # row 0
    z85 = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
    inline = base64.b85encode(bitmap, pad=True).translate(bytes.maketrans(base64._b85alphabet, z85)).decode()
    vector = {"storageType": "i", "pathOrInlineDv": inline, "sizeInBytes": len(bitmap), "cardinality": 1}
    actions = [json.loads(line) for line in log.read_text().splitlines()]
    next(action["add"] for action in actions if "add" in action)["deletionVector"] = vector
    log.write_text("\n".join(map(json.dumps, actions)))
    assert_ingested(tmp_path / "my data", tmp_path)


@pytest.mark.parametrize("name", ["", "photos.parquet", "export-2027"])
@pytest.mark.parametrize("partition_cols", [None, ["business_id"]])
@pytest.mark.parametrize(
    "file_name", ["part-{i}.snappy.parquet", "00000{i}_0", "{i}.parquet.gzip"], ids=["spark", "hive", "pandas"]
)
def test_a_parquet_folder_under_any_name_and_layout(tmp_path, name, partition_cols, file_name):
    folder = tmp_path / "data" / name
    pq.write_to_dataset(
        ROWS, folder, partition_cols, basename_template=file_name, max_rows_per_file=2, row_group_size=2
    )
    pq.write_to_dataset(GONE, folder / "_temporary")
    (folder / "_SUCCESS").touch()
    pd.DataFrame({"business_id": ["04944"], "labels": [["wifi"]]}).to_parquet(tmp_path / "data/labels.parquet")
    assert assert_ingested(tmp_path / "data", tmp_path).businesses_labelled == 1


@pytest.mark.parametrize("with_bytes", [(), (1, 2)])
def test_hugging_faces_struct_may_hold_only_a_path(tmp_path, with_bytes):
    (data := tmp_path / "data").mkdir()
    for number in set(range(4)) - set(with_bytes):
        (data / f"{number}.jpg").write_bytes(jpeg(number))
    images = [{"bytes": jpeg(n) if n in with_bytes else None, "path": f"{n}.jpg"} for n in range(4)]
    column = pa.array(images, pa.struct({"bytes": pa.binary(), "path": pa.string()}))
    pq.write_table(ROWS.set_column(2, "image", column), data / "train-00000-of-00001.parquet")
    assert_ingested(data, tmp_path)


def write_workbook(file, **sheets):
    with xlsxwriter.Workbook(file) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for number, row in enumerate(rows, start=1):
                sheet.write_row(number, 1, row)


@pytest.mark.parametrize("suffix", ["xlsx", "jsonl"])
def test_photo_lists_and_labels_as_workbooks_and_json_lines(tmp_path, suffix):
    (data := tmp_path / "data").mkdir()
    for number in range(4):
        (data / f"{number}.jpg").write_bytes(jpeg(number))
    photos = [
        ["photo_id", "business_id", "path"],
        *([n + 1, b, f"{n}.jpg"] for n, b in enumerate(ROWS["business_id"].to_pylist())),
    ]
    for name, rows in {
        "photos": photos,
        "labels": [["business_id", "wifi", "bar"], ["04944", True, 0], ["b c/é", False, None]],
    }.items():
        if suffix == "xlsx":
            write_workbook(data / f"{name}.xlsx", about=[["Made in May"]], table=[["A title"], *rows])
        else:
            (data / f"{name}.jsonl").write_text(
                "\n".join(json.dumps(dict(zip(rows[0], row, strict=True))) for row in rows[1:])
            )
    assert_ingested(data, tmp_path)
    truth = read_labels(Location.parse(data / f"labels.{suffix}"))
    assert truth.fillna(-1).to_dict("list") == {"bar": [0, -1], "wifi": [1, 0]}


def test_a_workbook_with_two_tables_or_none_is_refused(tmp_path):
    table, file = [["business_id", "labels"], ["a", "wifi"]], Location.parse(tmp_path / "labels.xlsx")
    write_workbook(file.path, old=table, new=table)
    with pytest.raises(InputError, match="the sheets old and new"):
        read_labels(file)
    file.write_bytes(b"business_id,labels\n")
    with pytest.raises(InputError, match=r"is no \.xlsx file"):
        read_labels(file)


def test_evaluate_takes_all_that_the_product_writes(frozen_store, synthetic, tmp_path):
    summary = yelp_ray.predict(frozen_store, output=tmp_path / "out.xlsx")
    scores = [
        yelp_ray.evaluate(table, synthetic / "train.csv").mean_f1 for table in (summary.output, summary.predictions)
    ]
    assert scores[0] == scores[1] > 0.7
    (tmp_path / "truth.csv").write_text((synthetic / "train.csv").read_text().replace("business_id", "venue"))
    assert (
        yelp_ray.evaluate(summary.output, tmp_path / "truth.csv", columns={"business_id": "venue"}).mean_f1 == scores[0]
    )


def test_a_workbooks_merged_cells_hold_for_each_row_and_its_errors_are_refused(tmp_path):
    for last, labels in (("bar", {"bar": [0, 0, 1], "café": [1, 1, 0]}), ("#N/A", None)):
        with xlsxwriter.Workbook(file := tmp_path / "labels.xlsx") as workbook:
            (sheet := workbook.add_worksheet()).write_column(0, 0, ["business_id", "a", "b", "c"])
            sheet.write(0, 1, "labels")
            sheet.merge_range(1, 1, 2, 1, "café")
            sheet.write_formula(3, 1, "=X1", value=last)
        with nullcontext() if labels else pytest.raises(InputError, match="row 4: '#N/A'"):
            assert read_labels(Location.parse(file)).to_dict("list") == labels
