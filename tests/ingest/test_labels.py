import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from yelp_ray.common.defaults import YELP_LABELS
from yelp_ray.common.errors import InputError
from yelp_ray.ingest.parsing.labels import read_labels
from yelp_ray.predict.outputs import write_label_sets, write_workbook
from yelp_ray.store.location import Location


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return Location.parse(tmp_path_factory.mktemp("labels") / "labels.csv")


def read(file, text, *names, **options):
    file.write_bytes(text.encode())
    return read_labels(file, names or None, **options)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("business_id,labels\na,Fine dining; wifi\nb,\nc,wifi\n", ()),
        ('business_id,labels\nc,wifi\na,"wifi,Fine  dining"\nb,\n', ()),
        ("business_id,labels\na,\"['wifi', 'Fine dining']\"\nb,[]\nc,['wifi']\n", ()),
        ('business_id,labels\na,"{wifi,Fine dining}"\nb,{}\nc,"(\'wifi\',)"\n', ()),
        ('business_id;labels\na;["\\u0046ine dining", "wifi"]\nb;[]\nc;["wifi"]\n', ()),
        ('business_id,labels\na,"{""choices"": [""Fine dining"", ""wifi""]}"\nb,\nc,wifi\n', ()),
        ("business_id,labels\na,['Fine dining' 'wifi']\nb,[]\nc,['wifi']\n", ()),
        ("business_id,labels\na,0 1\nb,\nc,1.0\n", ("Fine dining", "wifi")),
        ("business_id,labels\na,fine_dining WIFI\nb,\nc,1\n", ("Fine dining", "wifi")),
        (",wifi,city,business_id,Fine dining,stars\n0,1,Rome,a,1,1\n1,0,Oslo,b,0,4\n2,1,Y,c,0,5\n", ()),
        ("business_id;Fine dining;wifi\na;TRUE;yes\nb;False;No\nc;0.0;x\na;1.00e+00;1,0\n", ()),
        ("business_id,1,0,open\na,1,1,1\nb,0,0,1\nc,1,0,0\n", ("Fine dining", "wifi")),
    ],
)
def test_names_numbers_and_columns_say_the_same(file, text, names):
    truth = read(file, text, *names).sort_index()
    assert truth.columns.tolist() == ["Fine dining", "wifi"]
    assert truth.to_numpy().tolist() == [[1, 1], [0, 0], [0, 1]]


def test_a_named_label_must_have_its_column(file):
    with pytest.raises(InputError, match="no column for the label patio"):
        read(file, "business_id,wifi,patoi\na,1,0\n", "wifi", "patio")


def test_a_null_in_parquet_is_not_taken_for_an_empty_set(tmp_path):
    pd.DataFrame({"business_id": ["a", "b", "c"], "labels": [["x"], [], None]}).to_parquet(tmp_path / "l.parquet")
    with pytest.raises(InputError, match="row 3: 'null' may mean"):
        read_labels(Location.parse(tmp_path / "l.parquet"))


def test_an_empty_cell_of_a_labels_column_is_unknown(file):
    truth = read(file, "business_id,a,b\nx,1,\ny,n/a,0\nz,0,1\n")
    np.testing.assert_array_equal(truth, [[1, np.nan], [np.nan, 0], [0, 1]])


@pytest.mark.parametrize("expect_yelp", [False, True])
def test_numbers_are_yelps_labels_only_if_they_look_it(file, expect_yelp):
    def names(count):
        text = "business_id,labels\n" + "".join(f"b{n},{n}\n" for n in range(count))
        return tuple(read(file, text, expect_yelp=expect_yelp).columns)

    assert names(40) == tuple(map(str, range(40)))
    assert names(9) == YELP_LABELS
    assert names(2) == (YELP_LABELS if expect_yelp else ("0", "1"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "business_id,labels\na,fine dining\nb,bar\nc,fine dining\n",
            "row 2: 'fine dining' may be one label or several",
        ),
        ("business_id,labels\na,bar;wifi\nb,bar patio\n", "row 3: 'bar patio' may be one label or several"),
        ("business_id,labels\na,has wifi\nb,has wifi\nc,has patio\n", "row 2: 'has wifi' may be one label or several"),
        ("business_id,labels\na,patio seating\nb,indoor seating bar\nc,bar\n", "'patio seating' may be one label"),
        ('business_id,labels\na,"{""wifi"": true}"\n', "row 2: .* is no list of labels"),
        ("business_id,labels\na,2027-01-02\n", "row 2: .* is a date"),
        ("business_id,wifi,patio\na,1,-1.0\nb,0,1\nc,1,-1\nd,0,-1\n", "row 2: '-1.0' in column patio"),
        ("business_id,wifi,patio\na,1,-1\nb,0,\n", "row 2: '-1' in column patio"),
        *((f"business_id,labels\na,{cell}\n", "may mean that no label") for cell in ("#N/A", "-", "[nan]", "wifi; NA")),
        *((f"business_id,labels\na,{cell}\n", "is a date") for cell in ("2-Jan", "1/2/2027")),
        ("business_id,labels\na,[wifi patio]\nb,[wifi]\n", "'wifi patio' may be one label"),
        ("business_id,labels\na,bar\nb,NA\n", "row 3: 'NA' may mean that no label applies"),
        ("business_id,labels\na,1 0\nb,1 1\n", "row 3: .* vector"),
        ("business_id,bar\na,1\nb,0\nc,ye\n", "row 4: 'ye' in column bar is neither yes nor no"),
        ("business_id,bar\na,1\na,0\n", "row 3: business a is listed again with other labels"),
        ("business_id,bar,patio\na,x,1\nb,,0\n", "never says no"),
        ("business_id,Bar,bar\na,1,0\n", "repeated label"),
        ("business_id,city\na,Rome\n", "has no labels"),
        ("business_id,labels\n" + "".join(f"{n},w{n}\n" for n in range(501)), "501 different labels"),
    ],
    ids=lambda value: value[:30],
)
def test_what_could_be_misread_is_refused(file, text, message):
    with pytest.raises(InputError, match=message):
        read(file, text)


WORDS = st.text("ab1 ,;'\"=-<>é\\", min_size=1, max_size=6).map(lambda text: f"{text[0]}{text}x".strip())


@given(st.lists(WORDS, min_size=1, max_size=4, unique=True), st.lists(WORDS, min_size=1, max_size=4), st.randoms())
def test_a_submission_reads_back_whatever_its_ids_and_labels(file, ids, words, random):
    ids, names = [name for name in ids if not name.startswith("'")], [f"{word}{n}" for n, word in enumerate(words)]
    decisions = pd.DataFrame([[random.random() < 0.5 for _ in names] for _ in ids], ids, names, dtype=bool)
    write_label_sets(file, decisions)
    again = read_labels(file, names)
    assert again.index.tolist() == ids and (again.to_numpy() == decisions.to_numpy()).all()


def test_no_cell_is_a_formula_and_plain_ids_stay_as_they_are(file, tmp_path):
    ids = ["=1+1", "-2+cmd|x", "@x", "-J_Nt-9", "04944"]
    write_label_sets(file, pd.DataFrame({"=a": True}, index=ids))
    rows = pd.read_csv(file.path, dtype=str)
    assert rows["business_id"].tolist() == ["'=1+1", "'-2+cmd|x", "'@x", "-J_Nt-9", "04944"]
    assert set(rows["labels"]) == {'["=a"]'}

    write_workbook(Location.parse(tmp_path / "out.xlsx"), pd.DataFrame({"business_id": [*ids, "{=x}"], "=a": 0.5}))
    with zipfile.ZipFile(tmp_path / "out.xlsx") as workbook:
        sheet, texts = (workbook.read(f"xl/{name}.xml").decode() for name in ("worksheets/sheet1", "sharedStrings"))
    assert "<f" not in sheet and all(f"<t>{text}</t>" in texts for text in (*ids, "=a"))


def test_a_text_too_long_for_a_cell_is_refused_and_empties_no_row(tmp_path):
    with pytest.raises(InputError, match="A cell holds 32,767"):
        write_workbook(Location.parse(tmp_path / "out.xlsx"), pd.DataFrame({"business_id": ["a", "x" * 40_000, "b"]}))
    assert not (tmp_path / "out.xlsx").exists()


def test_yelps_nine_as_plain_words_are_not_ambiguous(file, real_data):
    """Among them, `expensive` is always next to `alcohol`, or nearly."""
    truth = read_labels(Location.parse(real_data / "kaggle-tables/train.csv"))
    words = ["lunch", "dinner", "reservations", "outdoor", "expensive", "alcohol", "service", "classy", "kids"]
    for count in (30, 300, 2000):
        write_label_sets(file, some := truth.set_axis(words, axis=1).head(count))
        assert read_labels(file)[words].equals(some)


def test_labels_that_the_store_knows_are_never_ambiguous(file):
    assert read(file, "business_id,labels\na,wifi patio\n", familiar=["patio", "wifi"]).shape == (1, 2)


def test_all_bad_cells_are_listed_up_to_twenty(file):
    with pytest.raises(InputError) as error:
        read(
            file,
            "business_id,a,b\n" + "".join(f"{n},{n % 2},{'1' if n % 2 else 'maybe'}\n" for n in range(60)) + "x,ja,0\n",
        )
    lines = str(error.value).splitlines()
    assert len(lines) == 22 and "row 40: 'maybe' in column b" in lines[19] and "And 11 more" in lines[20]
