"""Kaggle's `business_id,labels` format, which training labels and submissions share."""

import csv
import io
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from yelp_ray.sources.tables import read_table, refuse_first
from yelp_ray.store.location import Location


def read_label_sets(file: Location, labels: Sequence[str], allow_repeats: bool = True) -> pd.DataFrame:
    """A row for each business and a 0/1 column for each label. Labels are written as numbers or names."""
    table = read_table(file, ["business_id", "labels"], may_be_empty=["labels"])
    position = {key: n for n, name in enumerate(labels) for key in (str(n), f"{n}.0", name.lower())}
    words = table["labels"].map(lambda cell: re.findall(r"[^\s,;|\[\]']+", cell.lower())).astype(object)

    is_vector = words.map(lambda row: len(row) == len(labels) > 2 and set(row) <= {"0", "1", "0.0", "1.0"})
    refuse_first(
        file,
        table[is_vector.astype(bool)],
        "{labels!r} is a vector of 0s and 1s. Write the numbers of the labels that apply, such as '1 2 5'",
    )
    table = table.assign(unknown=[next((w for w in row if w not in position), None) for row in words])
    refuse_first(
        file,
        table[table["unknown"].notna()],
        f"unknown label {{unknown!r}}. Labels are the numbers 0 to {len(labels) - 1}, separated by spaces",
    )

    table = table.assign(numbers=[tuple(sorted({position[word] for word in row})) for row in words])
    if allow_repeats:
        table = table.drop_duplicates(["business_id", "numbers"])
    refuse_first(
        file,
        table[table["business_id"].duplicated()],
        "business {business_id} is listed again" + " with other labels" * allow_repeats + ". Keep one row for it",
    )
    matrix = np.zeros((len(table), len(labels)), np.float32)
    for row, numbers in enumerate(table["numbers"]):
        matrix[row, list(numbers)] = 1
    return pd.DataFrame(matrix, index=pd.Index(table["business_id"]), columns=list(labels))


def write_label_sets(file: Location, decisions: pd.DataFrame) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["business_id", "labels"])
    for business_id, row in zip(decisions.index, decisions.to_numpy(), strict=True):
        writer.writerow([business_id, " ".join(map(str, np.flatnonzero(row)))])
    file.write_bytes(text.getvalue().encode())
