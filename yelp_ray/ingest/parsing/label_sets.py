"""Splitting the cells of a `labels` column into labels. docs/data.md states the same rules."""

import ast
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable
from itertools import pairwise

from yelp_ray.ingest.parsing.columns import plain_name

_SEPARATOR = re.compile(r"[,;|\n]")
_BRACKETS = ("[]", "{}", "()")


def label_key(name: str) -> str:
    """Case, spacing and a number's form make no difference."""
    number = re.fullmatch(r"0*([0-9]+)(?:\.0+)?", name)
    return number[1] if number else plain_name(unicodedata.normalize("NFC", name))


class LabelSets:
    """`sets` has the labels of each cell. `malformed` and `ambiguous` have the cells to refuse, each with its cause."""

    def __init__(self, cells: Iterable[str], known: Container[str], are_all_known: bool) -> None:
        """`known` has the keys of the labels that are expected. If `are_all_known`, there are no others."""
        counts, self._known = Counter(cells), known
        # One list or separator anywhere shows that this file does not separate labels by spaces.
        self._spaces_separate = are_all_known or not any(_is_list(cell) or _SEPARATOR.search(cell) for cell in counts)
        parsed = {cell: self._split(cell) for cell in counts}
        self.sets = {cell: labels or [] for cell, labels in parsed.items()}
        self.malformed = {cell: cell for cell, labels in parsed.items() if labels is None}
        find = self._fixed_phrases if self._spaces_separate else self._joined_labels
        self.ambiguous = {} if are_all_known else find()

    def _is_plain(self, word: str) -> bool:
        return label_key(word).isdecimal() or label_key(word) in self._known

    def _split(self, cell: str) -> list[str] | None:
        if _is_list(cell):
            # Postgres and NumPy write lists without quotes or without commas.
            return _items_of(cell) if re.search(r"""['"{\[]""", cell[1:]) else self._split(cell[1:-1])
        if cell.startswith(("[", "{")):
            return None
        labels = []
        for words in filter(None, map(str.split, _SEPARATOR.split(cell))):
            phrase = " ".join(words)
            is_one = label_key(phrase) in self._known or not (self._spaces_separate or all(map(self._is_plain, words)))
            labels += [phrase] if is_one else words
        return labels

    def _fixed_phrases(self) -> dict[str, str]:
        """A word looks like part of a longer label if it is always next to a word that never occurs without it."""
        rows = [labels for labels in self.sets.values() if labels]
        words, pairs = Counter(word for row in rows for word in row), Counter(p for row in rows for p in pairwise(row))
        bound: Counter[str] = Counter()
        phrases = set()
        for pair, count in pairs.items():
            if all(word.isalpha() and not self._is_plain(word) for word in pair):
                for word, neighbour in (pair, pair[::-1]):
                    if count == words[neighbour]:
                        bound[word] += count
                        phrases.add((word, pair))
        doubtful = {pair for word, pair in phrases if bound[word] >= words[word]}
        return {cell: " ".join(pair) for cell, row in self.sets.items() for pair in pairwise(row) if pair in doubtful}

    def _joined_labels(self) -> dict[str, str]:
        """A cell without a separator that holds another label and more, as if a separator had been forgotten."""
        labels = {label for row in self.sets.values() for label in row}
        is_marked = {cell: bool(re.search(r"""[,;|\n'"]""", cell)) for cell in self.sets}
        confirmed = {label for cell, row in self.sets.items() if is_marked[cell] for label in row}
        doubtful = {one for one in labels - confirmed if " " in one and labels.intersection(one.split())}
        return {
            cell: row[0] for cell, row in self.sets.items() if row and row[0] in doubtful and not self._is_plain(row[0])
        }


def _is_list(cell: str) -> bool:
    return cell[:1] + cell[-1:] in _BRACKETS


def _items_of(cell: str) -> list[str] | None:
    """Of a JSON, Python, NumPy or Postgres list, or of Label Studio's `{"choices": [...]}`. None for anything else."""
    try:
        items = json.loads(cell)
    except ValueError:
        quoted = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
        item = rf"""{quoted}|[^\s,'"\[\]{{}}:][^,'"\[\]{{}}:]*"""
        if re.sub(rf"{item}|[\s,]", "", cell[1:-1]):
            return None
        try:
            items = [ast.literal_eval(text) if text[0] in "'\"" else text for text in re.findall(item, cell[1:-1])]
        except (ValueError, SyntaxError):
            return None
    if isinstance(items, dict) and items.keys() == {"choices"}:
        items = items["choices"]
    if not isinstance(items, list) or not all(type(one) in (str, int, float) for one in items):
        return None
    return [label for one in items if (label := " ".join(str(one).split()))]
