import pandas as pd
import pytest

import yelp_ray

LABEL = "has_alcohol"


def test_a_label_ranks_photos_as_explain_does(frozen_store):
    covers = yelp_ray.search(store=frozen_store, label=LABEL, per_business=1).matches
    assert len({cover["business_id"] for cover in covers}) == len(covers) > 100
    assert [cover["score"] for cover in covers] == sorted((cover["score"] for cover in covers), reverse=True)
    best = covers[0]
    assert yelp_ray.search(store=frozen_store, label=LABEL, top=1).matches == [best]
    own = yelp_ray.search(store=frozen_store, label=LABEL, business=best["business_id"]).matches
    assert {match["business_id"] for match in own} == {best["business_id"]}
    explained = yelp_ray.explain(best["business_id"], frozen_store).explanation
    assert next(row["most_for"] for row in explained if row["label"] == LABEL) == best["photo_id"]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "html"])
def test_an_output_replaces_only_an_earlier_one(frozen_store, tmp_path, suffix):
    file = tmp_path / f"out.{suffix}"
    for top in (5, 3):
        matches = yelp_ray.search(store=frozen_store, label=LABEL, top=top, output=file).matches
    if suffix == "html":
        assert file.read_text().count("data:image/jpeg") == 3
    else:
        rows = pd.read_csv(file, dtype=str) if suffix == "csv" else pd.read_parquet(file)
        assert rows["photo_id"].to_list() == [match["photo_id"] for match in matches]
    file.write_text("photo_id,business_id\n1,2\n")
    with pytest.raises(yelp_ray.InputError, match="not replaced"):
        yelp_ray.search(store=frozen_store, label=LABEL, output=file)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "either a sentence"),
        ({"text": "pizza"}, "text tower"),
        ({"label": "nope"}, "It has: good_for_lunch"),
        ({"label": LABEL, "top": 0}, "at least 1"),
        ({"label": LABEL, "business": "nope"}, "no business"),
    ],
)
def test_a_wrong_query_is_refused(frozen_run, arguments, cause):
    with pytest.raises(yelp_ray.InputError, match=cause):
        yelp_ray.search(store=frozen_run.store, **arguments)
