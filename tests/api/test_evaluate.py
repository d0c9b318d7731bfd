import json

import pandas as pd
import pytest
from helpers import cli
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

import yelp_ray
from yelp_ray.common.errors import InputError

TRUTH = "business_id,labels\n04944,1 2\n5e890,\n76e76,0 8\n"


@pytest.fixture
def files(tmp_path):
    (tmp_path / "truth.csv").write_text(TRUTH)
    return tmp_path / "submission.csv", tmp_path / "truth.csv"


def test_figures_from_the_command_line_without_ray(files):
    submission, truth = files
    submission.write_text("business_id,labels\n76e76,8\nextra,1\n5e890,\n04944,1 2 8\n")
    result = cli("evaluate", submission, "--truth", truth, "--json", env={"PYTHONPROFILEIMPORTTIME": "1"})
    summary = json.loads(result.stdout)
    assert summary["mean_f1"] == pytest.approx((2 / 3 + 1 + 0.8) / 3)
    assert summary["interval"][0] < summary["mean_f1"] < summary["interval"][1]
    assert (summary["businesses"], summary["businesses_ignored"]) == (3, 1)
    assert summary["labels"]["good_for_kids"] == pytest.approx(
        {"precision": 0.5, "recall": 1, "f1": 2 / 3, "support": 1}
    )
    assert summary["labels"]["has_alcohol"] == {"precision": None, "recall": None, "f1": None, "support": 0}
    assert not {"ray", "torch"} & {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "0.8222" in cli("evaluate", submission, "--truth", truth).stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TRUTH.replace("04944", "4944"), "lacks 1 of the businesses .* such as 04944"),
        (TRUTH + "04944,1 2\n", "row 5: business 04944 is listed again"),
        (TRUTH.replace("0 8", "0 9"), "row 4: unknown label '9'"),
        (TRUTH.replace("0 8", "1 0 0 0 0 0 0 0 1"), "row 4: .* vector of 0s and 1s"),
    ],
)
def test_refusals(files, text, message):
    files[0].write_text(text)
    with pytest.raises(InputError, match=message):
        yelp_ray.evaluate(*files)


def test_real_submissions(real_data):
    def matrix(file):
        labels = pd.read_csv(file, dtype=str, keep_default_na=False).sort_values("business_id")["labels"].str.split()
        return MultiLabelBinarizer(classes=list("012345678")).fit_transform(labels)

    first, second = (real_data / "submissions" / name for name in ("crlf-double-spaces.csv", "other-row-order.csv"))
    expected = f1_score(matrix(second), matrix(first), average="samples", zero_division=1)
    assert yelp_ray.evaluate(first, second).mean_f1 == pytest.approx(expected)
    with pytest.raises(InputError, match="row 3: unknown label '9'"):
        yelp_ray.evaluate(real_data / "submissions/unknown-label-9.csv", second)
