"""What is kept out of a saved model and a summary: the words of texts, and rare or stray cells.

A model in memory keeps them all, so that its tables and its samples can name them.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from hashlib import sha256
from typing import Any

from genens.data.cells import is_number
from genens.data.hashes import hashed, is_hash
from genens.limits import FEWEST_SHOWN
from genens.notes import Note
from genens.stored import NAME_BY_CLASS

_QUOTED = r"""(?<!\S)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
# The notes of older models have no codes, so this goes by the words around a cell.
_STRAY = re.compile(rf"{_QUOTED}(?= in row | is no number| may be \w+ first)")
_TITLES = re.compile(r"(?<=above the table was skipped): .*(?=\.$)")
_FACT = re.compile(rf"({_QUOTED}) is {_QUOTED}")


def without_cells(value: Any) -> Any:
    """Return a summary, or a part of one, whose notes give a cell's place but do not quote it."""
    if isinstance(value, dict):
        return {key: without_cells(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(without_cells, value))
    return _unquoted(value, set()) if isinstance(value, Note) else value


def _unquoted(note: Note, rare_facts: set[str]) -> Note:
    def fact(found: re.Match[str]) -> str:
        return f"{found[1]} is a rare value" if found[0] in rare_facts else found[0]

    def clean(text: Any) -> Any:
        if not isinstance(text, str):
            return text
        return _FACT.sub(fact, _STRAY.sub("the cell", _TITLES.sub("", text)))

    values = {name: clean(value) for name, value in note.values.items()}
    return Note(clean(str(note)), note.code, note.severity, values)


class Concealer:
    """Gives what is saved in the place of each part of a model. An estimator precedes its parts."""

    def __init__(self) -> None:
        self._salt = ""
        # The rare categories: what stands for each "column=category", and how a check words each.
        self._levels: dict[str, str] = {}
        self._facts: set[str] = set()

    def concealed(self, part: Any) -> Any:
        match NAME_BY_CLASS.get(type(part)):
            case None:
                return _unquoted(part, self._facts) if isinstance(part, Note) else part
            case "column":
                return self._column(part)
            case "notation" | "older-notation":
                hides = part.hides_numbers or any(map(is_number, part.words))
                return replace(part, words=self._hashes(part.words), hides_numbers=hides)
            case "date-encoder":
                return replace(part, strays=self._hashes(map(str.casefold, part.strays)))
            case "words-view":
                # Kernel agents keep rows of words, so even the common ones would spell out texts.
                return replace(part, words=self._hashes(part.words), grams=self._hashes(part.grams))
            case "profile":
                return replace(part, columns=tuple(filter(_is_no_rare_word, part.columns)))
            case "model-columns":
                categories = map(self._categories, part.categorical, part.categories)
                return replace(part, categories=tuple(categories))
            case "posterior":
                coords = {axis: self._names(names) for axis, names in part.coords.items()}
                return replace(part, feature_names=self._names(part.feature_names), coords=coords)
            case _ if "schema_" in vars(part):
                self._find_rare(part.schema_.columns, part.evaluation_.profile)
        return part

    def _find_rare(self, columns: Any, profile: Any) -> None:
        """Take every category for rare that the profile does not show to be common."""
        # The table decides the salt, so that a model saved twice gives the same file.
        self._salt = self._salt or sha256(ascii((columns, profile)).encode()).hexdigest()[:8]
        measured = profile.columns if profile else ()
        tallies = {one.measure.source: one for one in measured if one.measure.kind == "category"}
        for at, column in enumerate(columns):
            for code, category in enumerate(column.categories, start=1):
                if at not in tallies or tallies[at].values.counts[code] < FEWEST_SHOWN:
                    prefix = f"{column.name}="
                    self._levels[prefix + category] = prefix + self._hash(category)
                    self._facts.add(f"{column.name!r} is {category!r}")

    def _column(self, column: Any) -> Any:
        categories = self._categories(column.name, column.categories)
        if categories == column.categories:
            return column
        aliases = (
            {
                self._hash(word) if is_hash(categories[code - 1]) else word: code
                for word, code in column.other_spellings(of_numbers).items()
            }
            for of_numbers in (False, True)
        )
        return replace(column, categories=categories, aliases=tuple(aliases))

    def _categories(self, name: str, categories: Iterable[str]) -> tuple[str, ...]:
        return tuple(
            self._hash(one) if f"{name}={one}" in self._levels else one for one in categories
        )

    def _names(self, names: Iterable[str]) -> tuple[str, ...]:
        """Return the names of features, some of which may be "column=category"."""
        return tuple(self._levels.get(name, name) for name in names)

    def _hash(self, cell: str) -> str:
        return cell if is_hash(cell) else hashed(cell, self._salt)

    def _hashes(self, cells: Iterable[str]) -> tuple[str, ...]:
        return tuple(map(self._hash, cells))


def _is_no_rare_word(column: Any) -> bool:
    return column.measure.kind != "word" or column.values.counts[0] >= FEWEST_SHOWN
