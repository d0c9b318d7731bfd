"""Tables of labels: a set of numbers or names for each business, or a column for each label."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from yelp_ray.common.defaults import YELP_LABELS
from yelp_ray.common.errors import InputError
from yelp_ray.common.progress import log
from yelp_ray.common.text import FORMULA_START
from yelp_ray.ingest.parsing.columns import refuse_rows
from yelp_ray.ingest.parsing.label_sets import LabelSets, label_key
from yelp_ray.ingest.parsing.tables import read_table
from yelp_ray.store.location import Location

MAX_LABELS = 500

_UNKNOWN = ["", "?", "na", "n/a", "nan", "none", "null", "unknown"]
_DATE = re.compile(r"\d+([-/.])\d+\1\d+(?: [\d:]+)?|\d+-(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)")
ANSWERS = (
    dict.fromkeys(["1", "true", "t", "yes", "y", "x"], 1.0)
    | dict.fromkeys(["0", "false", "f", "no", "n"], 0.0)
    | dict.fromkeys(_UNKNOWN, np.nan)
)


def read_labels(
    file: Location,
    names: Sequence[str] | None = None,
    *,
    expect_yelp: bool = False,
    renamed: Mapping[str, str] | None = None,
    allow_repeats: bool = True,
    familiar: Sequence[str] = (),
) -> pd.DataFrame:
    """A row for each business and a column for each label: 1, 0, or NaN for unknown.

    Without `names`, the labels are those that the file uses, sorted. `familiar` ones are known to be whole labels.
    """
    if names is not None and not 0 < len(names) == len(set(map(label_key, filter(None, names)))):
        raise InputError("--label-names takes different names with commas between them, such as wifi,patio.")
    table = read_table(file, ["business_id"], optional=["labels"], renamed=renamed, keep_others=True)
    table["business_id"] = plain_ids(table["business_id"])
    if "labels" in table:
        matrix = _from_sets(file, table, names, expect_yelp, familiar)
    else:
        matrix = _from_columns(file, table, names, expect_yelp)
    if allow_repeats:
        table = table[~pd.concat([table["business_id"], matrix], axis=1, ignore_index=True).duplicated()]
    refuse_rows(
        file,
        table[table["business_id"].duplicated()],
        "business {business_id} is listed again" + " with other labels" * allow_repeats + ". Keep one row for it",
    )
    return matrix.loc[table.index].set_axis(pd.Index(table["business_id"]))


def plain_ids(cells: pd.Series) -> pd.Series:
    """Without the apostrophe that keeps a spreadsheet from running one."""
    return cells.str.replace(f"^'({FORMULA_START})", r"\1", regex=True)


def plain_answers(cells: pd.Series) -> pd.Series:
    """As the keys of ANSWERS have them, also where NumPy wrote them."""
    return cells.str.lower().str.replace(r"^(-?1|0)(?:[.,]0+)?(?:e[-+]?0+)?$", r"\1", regex=True)


def _positions(names: Sequence[str]) -> dict[str, int]:
    """A label is written as its name or as its place, unless numbers are the names."""
    keys = list(map(label_key, names))
    places = {} if any(map(str.isdecimal, keys)) else {str(n): n for n in range(len(names))}
    return places | {key: n for n, key in enumerate(keys)}


def _names_in(file: Location, words: Iterable[str], expect_yelp: bool) -> Sequence[str]:
    spellings = {label_key(word): word for word in sorted(set(words), reverse=True)}
    yelps = spellings.keys() & _positions(YELP_LABELS)
    # Where Yelp's labels are expected, a few others are mistakes. Elsewhere it takes just those nine to mean them.
    if 2 * len(yelps) >= len(spellings) if expect_yelp else len(yelps) == len(spellings) == len(YELP_LABELS):
        return YELP_LABELS
    if not 0 < len(spellings) <= MAX_LABELS:
        raise InputError(f"{file} has {len(spellings):,} different labels, and must have 1 to {MAX_LABELS}.")
    in_order = sorted(spellings, key=lambda key: (0, len(key), key) if key.isdecimal() else (1, 0, key))
    return [key if key.isdecimal() else spellings[key] for key in in_order]


def _is_filler(label: str) -> bool:
    """What people and spreadsheets put where they have nothing to say: NA, a dash, #N/A, #REF!."""
    return label.lower() in _UNKNOWN or bool(re.fullmatch(r"[-\u2013\u2014.?]+|#[A-Z/0]+[!?]?", label))


def _from_sets(
    file: Location, table: pd.DataFrame, names: Sequence[str] | None, expect_yelp: bool, familiar: Sequence[str]
) -> pd.DataFrame:
    known = _positions(names) if names else _positions(YELP_LABELS) | _positions(familiar)
    parsed = LabelSets(table["labels"], known, are_all_known=bool(names))
    sets = parsed.sets
    keys = {cell: list(map(label_key, labels)) for cell, labels in sets.items()}

    def refuse(found: Mapping[str, str | None], problem: str) -> None:
        refuse_rows(file, table[["labels"]].assign(found=table["labels"].map(found)).dropna(), problem)

    refuse(parsed.malformed, """{labels!r} is no list of labels. Write one as ["wifi", "patio"], or as wifi; patio""")
    refuse(
        {
            cell: cell
            for cell, row in keys.items()
            if set(row) <= {"0", "1", "true", "false"} and len(row) > len(set(row))
        },
        "{labels!r} is a vector of 0s and 1s. Write the numbers of the labels that apply, such as '1 2 5'",
    )
    refuse(
        {
            cell: cell
            for cell, labels in sets.items()
            if any(_is_filler(one) and label_key(one) not in known for one in labels)
        },
        "{labels!r} may mean that no label applies, or that they are unknown. Leave the cell empty, or remove the row",
    )
    refuse(
        {cell: cell for cell in sets if _DATE.fullmatch(cell) and label_key(cell) not in known},
        "{labels!r} is a date, as a spreadsheet makes of '1-2'. Format the column as text, and type it again",
    )
    names = names or _names_in(file, (label for labels in sets.values() for label in labels), expect_yelp)
    if names != YELP_LABELS:
        refuse(
            parsed.ambiguous,
            "{found!r} may be one label or several. Put a semicolon after each label, or give --label-names",
        )
    position = _positions(names)
    refuse(
        {
            cell: next((label for label in labels if label_key(label) not in position), None)
            for cell, labels in sets.items()
        },
        f"unknown label {{found!r}}. Write one of the {len(names)} labels as its name or its number, counted from 0. "
        "To change them, give --label-names",
    )
    rows = np.zeros((len(sets), len(names)), np.float32)
    for row, labels in zip(rows, keys.values(), strict=True):
        row[[position[key] for key in labels]] = 1
    return pd.DataFrame(rows[pd.Index(list(sets)).get_indexer(table["labels"])], table.index, list(names))


def _holds_answers(column: str, cells: pd.Series) -> bool:
    """Whether yes and no are half of its filled cells, or half of its different values."""
    if re.fullmatch(r"Unnamed: \d+|index|__.+__", column):
        return False
    filled = cells[~cells.isin(_UNKNOWN)]
    is_answer = filled.isin([*ANSWERS, "-1"])  # -1 shows a column of labels, but may mean no or unknown
    return max(is_answer.mean(), is_answer[~filled.duplicated()].mean()) >= 0.5


def _from_columns(file: Location, table: pd.DataFrame, names: Sequence[str] | None, expect_yelp: bool) -> pd.DataFrame:
    answers, wrong = {}, []
    for column in table.columns.drop("business_id"):
        cells = plain_answers(table[column])
        if names and label_key(column) not in _positions(names):
            continue
        if not names and not _holds_answers(column, cells):
            log.info("ingest: column %s of %s is no label, as it does not hold yes and no", column, file.name)
            continue
        wrong.append(pd.DataFrame({"column": column, "value": table[column]})[~cells.isin(list(ANSWERS))])
        answers[column] = cells.map(ANSWERS)
    refuse_rows(
        file,
        pd.concat(wrong or [pd.DataFrame()]),
        "{value!r} in column {column} is neither yes nor no. Write 1, 0, or nothing for unknown. "
        "If that column is no label, name those that are with --label-names",
    )
    for column, values in answers.items():
        if values.hasnans and values.min() == 1:
            raise InputError(f"{file}: column {column} never says no, and an empty cell means unknown. Write 0 for no.")
    if not answers:
        raise InputError(f"{file} has no labels. Add a column called labels, or one of 1s and 0s for each label.")

    is_given, names = bool(names), names or _names_in(file, answers, expect_yelp)
    position, matrix = _positions(names), np.full((len(table), len(names)), np.nan, np.float32)
    places = [position.get(label_key(column), -1) for column in answers]
    for column, place in zip(answers, places, strict=True):
        if place < 0 or places.count(place) > 1:
            raise InputError(
                f"{file}: column {column} is an unknown or a repeated label. Remove it, or give --label-names."
            )
    if is_given and (absent := [name for place, name in enumerate(names) if place not in places]):
        raise InputError(f"{file} has no column for the label {absent[0]}. Add it, or check its spelling.")
    matrix[:, places] = pd.DataFrame(answers)
    return pd.DataFrame(matrix, table.index, list(names))
