import pytest

from yelp_ray import InputError
from yelp_ray.common.defaults import YELP_LABELS
from yelp_ray.text.descriptions import updated

PIZZA = {"for": ["a pizza", "a slice, on a plate"], "against": ["a salad"], "rate": 0.1}


def test_descriptions_add_up_replace_and_are_forgotten():
    first = updated({}, ["yelp", "serves_pizza=a pizza", "serves_pizza=a slice"])
    assert list(first) == [*YELP_LABELS, "serves_pizza"] and first["serves_pizza"]["for"] == ["a pizza", "a slice"]
    assert updated(first, None) == first
    assert updated(first, {"Serves_Pizza": "1 + 1 = 2"})["serves_pizza"]["for"] == ["1 + 1 = 2"]
    assert list(updated(first, "serves_pizza=")) == list(YELP_LABELS)
    assert updated(first, "none") == {}


@pytest.mark.parametrize(
    "content",
    [
        b'label,for,against,rate\npizza,a pizza,a salad,0.1\npizza,"a slice, on a plate",,\n',
        "\ufeffLabel;For;Against;Rate\r\npizza;a pizza;;0,1\r\nPizza;a slice, on a plate;a salad;10%\r\n".encode(),
    ],
)
def test_a_table_as_people_save_it(tmp_path, content):
    (file := tmp_path / "labels=mine.csv").write_bytes(content)
    assert updated({}, file) == {"pizza": PIZZA}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("a,x,,30", "no rate"), ("a,x,,0.1\na,y,,0.2", "several rates"), ("a,,y,", "no sentence for"), ("", "no label")],
)
def test_a_wrong_table_is_refused_with_its_cause(tmp_path, rows, cause):
    (file := tmp_path / "d.csv").write_text(f"label,for,against,rate\n{rows}\n")
    with pytest.raises(InputError, match=cause):
        updated({}, file)
