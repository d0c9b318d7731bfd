"""What `--describe` says: sentences for and against each label."""

import os
from collections.abc import Mapping, Sequence
from typing import TypedDict

import pandas as pd

from yelp_ray.common.errors import InputError
from yelp_ray.ingest.parsing.columns import refuse_rows
from yelp_ray.ingest.parsing.label_sets import label_key
from yelp_ray.ingest.parsing.tables import read_table
from yelp_ray.store.location import Location, Uri
from yelp_ray.text.built_in import YELP_PREFIX, YELP_SENTENCES

Description = TypedDict("Description", {"for": list[str], "against": list[str], "rate": float | None})
Descriptions = dict[str, Description]
Describe = Uri | Sequence[Uri] | Mapping[str, str] | None

YELP, NONE = "yelp", "none"


def updated(remembered: Descriptions, describe: Describe) -> Descriptions:
    """Each label that is described anew loses its old sentences. `LABEL=` forgets one label, and `none` all."""
    if isinstance(describe, Mapping):
        describe = [f"{label}={sentence}" for label, sentence in describe.items()]
    texts = [os.fspath(one) for one in ([describe] if isinstance(describe, str | os.PathLike) else describe or ())]
    given: Descriptions = {}
    for label, new in (item for text in texts if text != NONE for item in _parse(text)):
        label = next((name for name in (*given, *remembered) if label_key(name) == label_key(label)), label)
        old = given.get(label, {"for": [], "against": [], "rate": None})
        given[label] = {
            "for": old["for"] + new["for"],
            "against": old["against"] + new["against"],
            "rate": new["rate"] or old["rate"],
        }
    merged = ({} if NONE in texts else remembered) | given
    return {label: description for label, description in merged.items() if description["for"]}


def _parse(text: str) -> list[tuple[str, Description]]:
    if text == YELP:
        return [
            (label, {"for": [YELP_PREFIX + pro], "against": [YELP_PREFIX + contra], "rate": rate})
            for label, (pro, contra, rate) in YELP_SENTENCES.items()
        ]
    label, equals, sentence = map(str.strip, text.partition("="))
    if equals and label and "/" not in label:
        return [(label, {"for": [sentence] if sentence else [], "against": [], "rate": None})]
    if not (file := Location.parse(text)).exists():
        raise InputError(f'--describe takes yelp, LABEL="a sentence", or a table, and there is no file {file}.')
    return _read(file)


def _read(file: Location) -> list[tuple[str, Description]]:
    rows = read_table(file, ["label"], optional=["for", "against", "rate"])
    if "for" not in rows or rows.empty:
        raise InputError(
            f"{file} describes no label. It needs the columns label and for, and may have against and rate."
        )
    rows = rows.reindex(columns=["label", "for", "against", "rate"], fill_value="")
    numbers = pd.to_numeric(rows["rate"].str.removesuffix("%").str.replace(",", "."), errors="coerce")
    rates = numbers.where(~rows["rate"].str.endswith("%"), numbers / 100)
    is_wrong = (rows["rate"] != "") & ~rates.between(0, 1, "neither")
    refuse_rows(file, rows[is_wrong], "{rate!r} is no rate. Write a share above 0 and below 1, such as 0.3 or 30%")
    keys = rows["label"].map(label_key)
    refuse_rows(file, rows[rates.groupby(keys).transform("nunique") > 1], "{label} has several rates. Keep one")
    refuse_rows(
        file, rows[~(rows["for"] != "").groupby(keys).transform("any")], "{label} has no sentence for it. Add one"
    )
    return [
        (
            label,
            {
                "for": [pro] * bool(pro),
                "against": [contra] * bool(contra),
                "rate": None if pd.isna(rate) else float(rate),
            },
        )
        for label, pro, contra, rate in zip(rows["label"], rows["for"], rows["against"], rates, strict=True)
    ]
