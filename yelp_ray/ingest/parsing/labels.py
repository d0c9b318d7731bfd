"""Tables of labels: a set of numbers or names for each business, or a column for each label."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pandas as pd

from yelp_ray.common.defaults import YELP_LABELS
from yelp_ray.common.errors import InputError
from yelp_ray.common.progress import log
from yelp_ray.common.text import FORMULA_START
from yelp_ray.ingest.parsing.tables import plain_name, read_table, refuse_first
from yelp_ray.store.location import Location

MAX_LABELS = 500

_SEPARATOR = r"[,;|]"
_ANSWERS = (
    dict.fromkeys(["1", "true", "t", "yes", "y", "x"], 1.0)
    | dict.fromkeys(["0", "false", "f", "no", "n"], 0.0)
    | dict.fromkeys(["", "?", "na", "n/a", "nan", "none", "null", "unknown"], np.nan)
)


def read_labels(
    file: Location,
    names: Sequence[str] | None = None,
    *,
    expect_yelp: bool = False,
    renamed: Mapping[str, str] | None = None,
    allow_repeats: bool = True,
) -> pd.DataFrame:
    """A row for each business and a column for each label: 1, 0, or NaN for unknown.

    Without `names`, the labels are those that the file uses, sorted.
    """
    if names is not None and not 0 < len(names) == len(set(map(_key, filter(None, names)))):
        raise InputError("--label-names takes different names with commas between them, such as wifi,patio.")
    table = read_table(file, ["business_id"], optional=["labels"], renamed=renamed, keep_others=True)
    table["business_id"] = table["business_id"].str.replace(f"^'({FORMULA_START})", r"\1", regex=True)
    matrix = (_from_sets if "labels" in table else _from_columns)(file, table, names, expect_yelp)
    if allow_repeats:
        table = table[~pd.concat([table["business_id"], matrix], axis=1, ignore_index=True).duplicated()]
    refuse_first(
        file,
        table[table["business_id"].duplicated()],
        "business {business_id} is listed again" + " with other labels" * allow_repeats + ". Keep one row for it",
    )
    return matrix.loc[table.index].set_axis(pd.Index(table["business_id"]))


def _key(word: str) -> str:
    number = re.fullmatch(r"0*([0-9]+)(?:\.0+)?", word)
    return number[1] if number else plain_name(word)


def _positions(names: Sequence[str]) -> dict[str, int]:
    """A label is written as its name or as its place, unless numbers are the names."""
    keys = list(map(_key, names))
    places = {} if any(map(str.isdecimal, keys)) else {str(n): n for n in range(len(names))}
    return places | {key: n for n, key in enumerate(keys)}


def _names_in(file: Location, words: Iterable[str], expect_yelp: bool) -> Sequence[str]:
    spellings = {_key(word): word for word in sorted(set(words), reverse=True)}
    yelps = spellings.keys() & _positions(YELP_LABELS)
    # Where Yelp's labels are expected, a few others are mistakes. Elsewhere it takes just those nine to mean them.
    if 2 * len(yelps) >= len(spellings) if expect_yelp else len(yelps) == len(spellings) == len(YELP_LABELS):
        return YELP_LABELS
    if not 0 < len(spellings) <= MAX_LABELS:
        raise InputError(f"{file} has {len(spellings):,} different labels, and must have 1 to {MAX_LABELS}.")
    in_order = sorted(spellings, key=lambda key: (0, len(key), key) if key.isdecimal() else (1, 0, key))
    return [key if key.isdecimal() else spellings[key] for key in in_order]


def _from_sets(file: Location, table: pd.DataFrame, names: Sequence[str] | None, expect_yelp: bool) -> pd.DataFrame:
    known = _positions(names or YELP_LABELS)
    has_separators = not names and table["labels"].str.contains(_SEPARATOR).any()

    def words_of(cell: str) -> list[str]:
        if cell[:1] + cell[-1:] in ("[]", "{}", "()"):
            with suppress(ValueError):
                return [str(word).strip() for word in json.loads(f"[{cell[1:-1]}]") if word != ""]
            if quoted := re.findall(r"""(['"])((?:\\.|.)*?)\1""", cell):
                return [re.sub(r"\\(.)", r"\1", word) for _, word in quoted if word]
            cell = cell[1:-1]
        words = []
        for part in filter(None, map(str.split, re.split(_SEPARATOR, cell))):
            are_labels = all(_key(word).isdecimal() or _key(word) in known for word in part)
            is_one = _key(" ".join(part)) in known or (has_separators and not are_labels)
            words += [" ".join(part)] if is_one else part
        return words

    sets = {cell: words_of(cell) for cell in table["labels"].unique()}

    def refuse(problems: Mapping[str, str | None], message: str) -> None:
        rows = table[["labels"]].assign(found=table["labels"].map(problems))
        refuse_first(file, rows.dropna(), message)

    keys = {cell: list(map(_key, words)) for cell, words in sets.items()}
    refuse(
        {
            cell: cell
            for cell, row in keys.items()
            if set(row) <= {"0", "1", "true", "false"} and len(row) > len(set(row))
        },
        "{labels!r} is a vector of 0s and 1s. Write the numbers of the labels that apply, such as '1 2 5'",
    )
    refuse(
        {cell: cell for cell in sets if cell and np.isnan(_ANSWERS.get(cell.lower(), 0)) and _key(cell) not in known},
        "{labels!r} may mean that no label applies, or that they are unknown. Leave the cell empty, or remove the row",
    )
    if not names:
        names = _names_in(file, (word for words in sets.values() for word in words), expect_yelp)
        if names != YELP_LABELS:
            refuse(
                _doubtful_names(sets, table["labels"], has_separators),
                "{found!r} may be one label or several. Put a semicolon after each label, or give --label-names",
            )
    position = _positions(names)
    refuse(
        {cell: next((word for word in words if _key(word) not in position), None) for cell, words in sets.items()},
        f"unknown label {{found!r}}. Write one of the {len(names)} labels as its name or its number, counted from 0. "
        "To change them, give --label-names",
    )
    rows = np.zeros((len(sets), len(names)), np.float32)
    for row, labels in zip(rows, keys.values(), strict=True):
        row[[position[key] for key in labels]] = 1
    return pd.DataFrame(rows[pd.Index(list(sets)).get_indexer(table["labels"])], table.index, list(names))


def _doubtful_names(sets: dict[str, list[str]], cells: pd.Series, has_separators: bool) -> dict[str, str]:
    """Spaces part both labels and the words of one. These cells show signs of having been read the wrong way."""
    counts = Counter(word for cell in cells for word in sets[cell])
    if has_separators:
        joined = {word for word in counts if " " in word and any(part in counts for part in word.split())}
        return {cell: word for cell, words in sets.items() for word in words if word in joined and word == cell}
    pairs = Counter(pair for cell in cells for pair in pairwise(sets[cell]))
    inseparable = {(a, b) for (a, b), n in pairs.items() if n == min(counts[a], counts[b]) > 1 and (a + b).isalpha()}
    return {cell: " ".join(pair) for cell, words in sets.items() for pair in pairwise(words) if pair in inseparable}


def _from_columns(file: Location, table: pd.DataFrame, names: Sequence[str] | None, expect_yelp: bool) -> pd.DataFrame:
    answers = {}
    for column in table.columns.drop("business_id"):
        cells = table[column].str.lower()
        cells = cells.str.replace(r"^([01])(?:[.,]0+)?(?:e[-+]?0+)?$", r"\1", regex=True)  # as NumPy writes them
        values, is_wrong = cells.map(_ANSWERS), ~cells.isin(list(_ANSWERS))
        if names and _key(column) not in _positions(names):
            continue
        if not names and (is_wrong.sum() >= values.count() or re.fullmatch(r"Unnamed: \d+|index|__.+__", column)):
            log.info("ingest: column %s of %s is no label, as it does not hold yes and no", column, file.name)
            continue
        refuse_first(
            file,
            pd.DataFrame({"column": column, "value": table[column]})[is_wrong],
            "{value!r} in column {column} is neither yes nor no. Write 1, 0, or nothing for unknown",
        )
        if values.hasnans and values.min() == 1:
            raise InputError(f"{file}: column {column} never says no, and an empty cell means unknown. Write 0 for no.")
        answers[column] = values
    if not answers:
        raise InputError(f"{file} has no labels. Add a column called labels, or one of 1s and 0s for each label.")

    is_given, names = bool(names), names or _names_in(file, answers, expect_yelp)
    position, matrix = _positions(names), np.full((len(table), len(names)), np.nan, np.float32)
    places = [position.get(_key(column), -1) for column in answers]
    for column, place in zip(answers, places, strict=True):
        if place < 0 or places.count(place) > 1:
            raise InputError(
                f"{file}: column {column} is an unknown or a repeated label. Remove it, or give --label-names."
            )
    if is_given and (absent := [name for place, name in enumerate(names) if place not in places]):
        raise InputError(f"{file} has no column for the label {absent[0]}. Add it, or check its spelling.")
    matrix[:, places] = pd.DataFrame(answers)
    return pd.DataFrame(matrix, table.index, list(names))
