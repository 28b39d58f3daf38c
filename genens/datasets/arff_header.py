"""The declarations at the top of an ARFF file."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from genens.datasets.arff_tokens import PUNCTUATION, LineError, listed_values, tokenise, unquote
from genens.datasets.table import listed
from genens.errors import InputError


@dataclass(eq=False)
class Attribute:
    """One column. Its cells are held as floats: a number itself, else the code of a value.

    Code 0 is what a sparse row leaves out: the first declared value, or the empty text.
    """

    name: str
    kind: Literal["numeric", "nominal", "text"]
    codes: dict[str, int] = field(default_factory=dict)

    @property
    def counts_from_zero(self) -> bool:
        """Whether the declared values are 0, 1, 2 and so on, so that each is its own code."""
        return self.kind == "nominal" and all(str(at) == key for key, at in self.codes.items())

    @property
    def is_number(self) -> bool:
        """Whether it is numeric or {0,1}."""
        return self.kind == "numeric" or (len(self.codes) <= 2 and self.counts_from_zero)

    def encode(self, token: str) -> float:
        if token == "?":
            return math.nan
        value = unquote(token)
        if self.kind == "text":
            return self.codes.setdefault(value, len(self.codes))
        if value in self.codes:
            return self.codes[value]
        try:
            number = float(value)
        except ValueError:
            pass
        else:
            if self.kind == "numeric" or (
                number.is_integer() and 0 <= number < len(self.codes) and self.counts_from_zero
            ):
                return number
        allowed = "numbers" if self.kind == "numeric" else listed(list(self.codes))
        raise LineError(
            f"{self.name!r} is declared to hold {allowed}, not {value[:60]!r}. "
            f"Correct the value or the declaration."
        )


@dataclass(frozen=True)
class Header:
    """``relation_line`` and ``data_line`` are the numbers, from 1, of @relation and @data."""

    relation: str
    relation_line: int
    attributes: list[Attribute]
    data_line: int


def read_header(path: Path, lines: list[str]) -> Header:
    relation, relation_line = "", 0
    attributes: list[Attribute] = []
    for number, line in enumerate(lines, 1):
        try:
            keyword, *rest = tokenise(line) or [""]
            match keyword.lower():
                case "@relation":
                    relation, relation_line = " ".join(map(unquote, rest)), number
                case "@attribute":
                    attributes.append(_attribute(rest))
                case "@data" if not attributes:
                    raise LineError("no @attribute comes before @data. Declare each column.")
                case "@data" if rest:
                    raise LineError("there is text after @data. Start the rows on the next line.")
                case "@data":
                    return Header(relation, relation_line, attributes, number)
                case "":
                    pass
                case _:
                    raise LineError(
                        f"expected @relation, @attribute or @data, not {keyword[:60]!r}. "
                        f"If this is a CSV file, name it .csv."
                    )
        except LineError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
    raise InputError(f"{path}, line {len(lines)}: the file ends before @data. It may be cut off.")


def _attribute(tokens: list[str]) -> Attribute:
    if len(tokens) < 2 or tokens[0] in PUNCTUATION:
        raise LineError("an @attribute needs a name and a type.")
    name, kind = unquote(tokens[0]), tokens[1].lower()
    # A range, as in integer [1,10], may follow the type.
    if kind.partition("[")[0] in ("numeric", "real", "integer"):
        return Attribute(name, "numeric")
    if kind in ("string", "date"):
        return Attribute(name, "text", {"": 0})
    if kind != "{":
        raise LineError(
            f"{name!r} has the type {tokens[1][:60]!r}. Only numeric, real, integer, string, date "
            f"and {{lists}} can be read; quote a name that holds blanks."
        )
    if tokens[-1] != "}":
        raise LineError(f"the values of {name!r} do not end with }}. Keep them on one line.")
    values = dict.fromkeys(map(unquote, listed_values(tokens[2:-1])))
    if not values:
        raise LineError(f"{name!r} declares no values. List them between the braces.")
    return Attribute(name, "nominal", {value: code for code, value in enumerate(values)})
