import gzip
import tarfile
import zipfile

import numpy as np
import pytest

from yelp_ray.common.defaults import YELP_LABELS
from yelp_ray.common.errors import InputError
from yelp_ray.ingest.parsing import columns
from yelp_ray.ingest.parsing.labels import read_labels
from yelp_ray.store.location import Location

CLEAN = "business_id,labels\n04944,1 2\n5e890,\nNA,0 8\ncafé,3\n"
EXPECTED = {"04944": [1, 2], "5e890": [], "NA": [0, 8], "café": [3]}

FORMS = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).encode(),
    "semicolons": CLEAN.replace(",", ";").encode(),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "header case": CLEAN.replace("business_id,labels", "Business ID, LABELS").encode(),
    "title": ("Labels, as of May\n\n" + CLEAN).encode(),
    "pasted from markdown": f"```csv\n{CLEAN}```\n".encode(),
    "blank rows": CLEAN.replace("\n", "\n\n,\n").encode(),
    "spaces": CLEAN.replace(" ", "  ").replace(",", " , ").encode(),
    "repeated rows": (CLEAN + "04944,2 1\n").encode(),
    "two files joined": (CLEAN + CLEAN).encode(),
    "index and order": ",labels,note,business_id\n0,1 2,x,04944\n1,,,5e890\n2,0 8,,NA\n3,3,,café\n".encode(),
    "quoted lists": 'business_id,labels\n04944,"[1, 2]"\n5e890,[]\nNA,"0,8"\ncafé,outdoor_seating\n'.encode(),
}


def read(file):
    truth = read_labels(Location.parse(file), YELP_LABELS)
    return {business: np.flatnonzero(row).tolist() for business, row in truth.iterrows()}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_as_the_clean_file(form, tmp_path):
    (tmp_path / "train.csv").write_bytes(FORMS[form])
    assert read(tmp_path / "train.csv") == EXPECTED


def test_compressed_tables(tmp_path):
    (tmp_path / "train.csv").write_text(CLEAN)
    (tmp_path / "train.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    with tarfile.open(tmp_path / "train.csv.tgz", "w:gz") as tar:
        tar.add(tmp_path / "train.csv.gz", "._train.csv")
        tar.add(tmp_path / "train.csv", "train.csv")
    with zipfile.ZipFile(tmp_path / "train.csv.zip", "w") as zipped:
        zipped.writestr("__MACOSX/._train.csv", b"\0\5")
        zipped.writestr("train.csv", CLEAN)
    for suffix in ("gz", "tgz", "zip"):
        file = tmp_path / f"train.csv.{suffix}"
        assert read(file) == EXPECTED
        file.write_bytes(file.read_bytes()[:-12])
        with pytest.raises(InputError, match="damaged or cut short"):
            read(file)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header row"),
        ("1000,1 2\n1001,3\n", "no header row with business_id"),
        ("business_id,labels\na,1\n\nb,2 9\n", "row 4: unknown label '9'"),
        ("business_id,labels\na,y{x}\n", "row 2: unknown label 'y{x}'"),
        ("business_id,labels\na,1\na,2\n", "row 3: business a is listed again with other labels"),
        ("business_id,labels\na,1\nb,1,2\n", "row 3: more fields than the header"),
        ("business_id,labels\na,0 1 0 0 1 1 0 0 0\n", "row 2: .* vector of 0s and 1s"),
        ("business_id,labels\n,1\n", "row 2: business_id is empty"),
        ("business_id,labels,labels\na,1,2\n", "two columns are called labels"),
    ],
)
def test_an_ambiguous_table_is_refused_with_file_row_and_cause(text, message, tmp_path):
    (tmp_path / "train.csv").write_text(text)
    with pytest.raises(InputError, match=f"train.csv.*{message}"):
        read(tmp_path / "train.csv")


def test_a_table_past_the_limit_is_refused_even_when_compressed(tmp_path, monkeypatch):
    monkeypatch.setattr(columns, "MAX_TABLE_BYTES", 1000)
    (tmp_path / "train.csv.gz").write_bytes(gzip.compress(CLEAN.encode() * 1000))
    with pytest.raises(InputError, match="larger than the limit"):
        read(tmp_path / "train.csv.gz")
