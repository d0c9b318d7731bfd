"""Tables with a row for each business and label: a review sheet, or predictions in long form."""

from contextlib import suppress

import numpy as np
import pandas as pd

from yelp_ray.common.errors import MissingHeaderError
from yelp_ray.ingest.parsing.columns import refuse_rows
from yelp_ray.ingest.parsing.label_sets import label_key
from yelp_ray.ingest.parsing.labels import ANSWERS, plain_answers, plain_ids
from yelp_ray.ingest.parsing.tables import read_table
from yelp_ray.store.location import Location

_WORDS = ANSWERS | {"unsure": np.nan}


def has_columns(file: Location, *columns: str) -> bool:
    with suppress(MissingHeaderError):
        read_table(file, columns, header_only=True)
        return True
    return False


def read_answers(file: Location, column: str) -> pd.DataFrame | None:
    """`business_id`, `label` and `answer` (1, 0 or NaN) of each row that has `column` filled in.

    None if the table has other columns, and so is another kind of table.
    """
    if not has_columns(file, "business_id", "label", column):
        return None
    rows = read_table(file, ["business_id", "label"], optional=[column]).rename(columns={column: "cell"})
    rows = rows[rows["cell"] != ""]
    words = plain_answers(rows["cell"])
    refuse_rows(file, rows[~words.isin(list(_WORDS))], "{cell!r} is neither yes nor no. Write yes, no, or nothing")
    answers = pd.DataFrame(
        {"business_id": plain_ids(rows["business_id"]), "label": rows["label"], "answer": words.map(_WORDS)}
    ).drop_duplicates()
    refuse_rows(
        file,
        answers[answers.assign(label=answers["label"].map(label_key)).duplicated(["business_id", "label"])],
        "business {business_id} has another answer for {label} above. Keep one",
    )
    return answers.astype({"answer": float})
