"""The words of an ARFF line, the declarations at the top of a file, and its labels among them."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException, ElementTree

from genens.data.wording import TableNote, listed
from genens.errors import InputError
from genens.files.text import Text
from genens.limits import CATEGORIES, SPARSE_COLUMNS
from genens.notes import Note

_TOKEN = re.compile(
    r"""[^\s,{}%'"][^\s,{}%]*|[,{}]|'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[%'"].*"""
)
_CLOSED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
_ESCAPE = re.compile(r"\\([\\'\"%ntr])")
_CONTROLS = {"n": "\n", "t": "\t", "r": "\r"}
PUNCTUATION = frozenset(",{}")
KEEL_NULL = "<null>"

FIRST_DECLARATION = re.compile(r"(?i)\s*+(?:%.*+\s*+)*+@(?:relation|attribute)\s")
_ATTRIBUTE = re.compile(r"(?im)^[ \t]*+@attribute")
_KEEL_BLANKS = frozenset({"?", KEEL_NULL})
_KEEL_UNLABELED = "unlabeled"
_KEEL_OUTPUT_BLANKS = _KEEL_BLANKS | {_KEEL_UNLABELED}
_MEKA_OPTION = re.compile(r"[:\s]-C\s+(-?[0-9]{1,18})(?![^\s])")


class LineError(Exception):
    """A fault in one line. Whoever knows the line's number turns it into an InputError."""


def tokenise(line: str) -> list[str]:
    """Split a line, leaving out its comment. Quoted words keep their quotes."""
    tokens = _TOKEN.findall(line)
    if tokens and tokens[-1][0] == "%":
        tokens.pop()
    elif tokens and tokens[-1][0] in "'\"" and not _CLOSED.fullmatch(tokens[-1]):
        raise LineError("a quote is not closed. Close it, and write any quote inside it as \\'.")
    return tokens


def unquote(token: str) -> str:
    return unescape(token[1:-1]) if token[0] in "'\"" else token


def unescape(text: str) -> str:
    return _ESCAPE.sub(lambda found: _CONTROLS.get(found[1], found[1]), text)


def fields(tokens: list[str]) -> Iterator[list[str]]:
    """Group tokens between commas. One comma at the very end is harmless."""
    group: list[str] = []
    for token in tokens:
        if token not in PUNCTUATION:
            group.append(token)
        elif token != ",":
            raise LineError(f"{token} is out of place. Quote any value that holds a brace.")
        elif not group:
            raise LineError("there is nothing before a comma. Write ? for a missing value.")
        else:
            yield group
            group = []
    if group:
        yield group


def joined(words: list[str]) -> str:
    """Return the words of one field as one token."""
    if len(words) > 1 and any(word[0] in "'\"" for word in words):
        raise LineError(f"a comma is missing in {' '.join(words)[:60]}.")
    return " ".join(words)


def listed_values(tokens: list[str]) -> list[str]:
    """Return the values of a list that commas or, failing those, blanks separate."""
    values = [joined(group) for group in fields(tokens)] if "," in tokens else tokens
    if not PUNCTUATION.isdisjoint(values):
        raise LineError("a brace is out of place. Quote any value that holds one.")
    return values


def count_values(tokens: list[str]) -> int:
    """Return how many values ``listed_values`` would give, without its work."""
    commas = tokens.count(",")
    return commas + (tokens[-1] != ",") if commas else len(tokens)


@dataclass(eq=False, slots=True)
class Attribute:
    """One column. Its cells are held as floats: a number itself, else the code of a value.

    Code 0 is what a sparse row leaves out: the first declared value, or the empty text.
    ``blanks`` are the tokens that stand for no value. ``values`` respell the keys of ``codes``.
    """

    name: str
    kind: Literal["numeric", "nominal", "text"]
    codes: dict[str, int] = field(default_factory=dict)
    blanks: frozenset[str] = frozenset("?")
    date_format: str = ""
    values: list[str] | None = None

    @property
    def counts_from_zero(self) -> bool:
        """Whether the declared values are 0, 1, 2 and so on, so that each is its own code."""
        return self.kind == "nominal" and all(str(at) == key for key, at in self.codes.items())

    @property
    def is_number(self) -> bool:
        """Whether it is numeric or {0,1}."""
        return self.kind == "numeric" or (len(self.codes) <= 2 and self.counts_from_zero)

    def encode(self, token: str) -> float:
        if token in self.blanks:
            return math.nan
        value = unquote(token)
        if self.kind == "text":
            return self.codes.setdefault(value, len(self.codes))
        if value in self.codes:
            return self.codes[value]
        with suppress(ValueError):
            number = float(value)
            if self.kind == "numeric":
                return number
            for spelt in (f"{number:.0f}", f"{number:.1f}") if number.is_integer() else ():
                if spelt in self.codes:
                    return self.codes[spelt]
        allowed = "numbers" if self.kind == "numeric" else listed(list(self.codes))
        raise LineError(
            f"{self.name[:60]!r} is declared to hold {allowed}, not {value[:60]!r}. "
            f"Correct the value or the declaration."
        )


@dataclass(eq=False)
class Header:
    """The declarations of an ARFF or KEEL file.

    ``relation_line`` and ``data_line`` are the numbers, from 1, of @relation and @data.
    ``inputs`` and ``outputs`` are the positions of the attributes that a KEEL file lists as such.
    """

    relation: str = ""
    relation_line: int = 0
    attributes: list[Attribute] = field(default_factory=list)
    inputs: list[int] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    data_line: int = 0


def read_header(text: Text, lines: Iterator[tuple[int, str]]) -> Header:
    """Consume the numbered ``lines`` of the ``text`` up to @data."""
    path, header, number = text.content.path, Header(), 1
    # Too many attributes are refused by a quick count, before the slow parsing.
    if text.content.whole().count(b"@") > SPARSE_COLUMNS.most:
        SPARSE_COLUMNS.check(sum(len(_ATTRIBUTE.findall(one)) for one in text.blocks()), str(path))
    for number, line in lines:
        try:
            _declare(header, path, number, tokenise(line))
        except LineError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
        if header.data_line:
            if header.inputs or header.outputs or text.content.suffix != ".arff":
                _follow_keel(header)
            return header
    raise InputError(f"{path}, line {number}: the file ends before @data. It may be cut off.")


def _declare(header: Header, path: Path, number: int, tokens: list[str]) -> None:
    keyword, *rest = tokens or [""]
    match keyword.lower():
        case "@relation":
            header.relation, header.relation_line = " ".join(map(unquote, rest)), number
        case "@attribute":
            if rest[1:2] == ["{"]:
                CATEGORIES.check(count_values(rest[2:-1]), f"{path}, line {number}")
            header.attributes.append(_attribute(rest))
        case "@inputs" | "@input":
            header.inputs = _positions(header, rest, header.inputs)
        case "@outputs" | "@output":
            header.outputs = _positions(header, rest, header.outputs)
        case "@data" if not header.attributes:
            raise LineError("no @attribute comes before @data. Declare each column.")
        case "@data" if rest:
            raise LineError("there is text after @data. Start the rows on the next line.")
        case "@data":
            header.data_line = number
        case "":
            pass
        case _:
            advice = "Correct it." if header.relation_line else "If it is a CSV file, name it .csv."
            raise LineError(
                f"expected @relation, @attribute or @data, not {keyword[:60]!r}. {advice}"
            )


def _positions(header: Header, tokens: list[str], earlier: list[int]) -> list[int]:
    if earlier or not tokens:
        raise LineError("@inputs and @outputs each come once, with the names of attributes.")
    names = [attribute.name for attribute in header.attributes]
    known = {name.casefold(): at for at, name in enumerate(names)}
    known |= {name: at for at, name in enumerate(names)}
    found = {
        name: known.get(name, known.get(name.casefold()))
        for name in map(unquote, listed_values(tokens))
    }
    if absent := [name for name, at in found.items() if at is None]:
        raise LineError(f"no @attribute above declares {listed(absent)}. Correct the name.")
    return sorted({at for at in found.values() if at is not None})


def _follow_keel(header: Header) -> None:
    """Apply KEEL's words for a missing value and for a row without a label."""
    attributes = header.attributes
    if header.inputs and not header.outputs:
        header.outputs = sorted(set(range(len(attributes))).difference(header.inputs))
    for attribute in attributes:
        attribute.blanks = _KEEL_BLANKS
    for at in header.outputs or [-1]:
        if values := [value for value in attributes[at].codes if value != _KEEL_UNLABELED]:
            attributes[at].codes = {value: code for code, value in enumerate(values)}
        attributes[at].blanks = _KEEL_OUTPUT_BLANKS


def _attribute(tokens: list[str]) -> Attribute:
    if len(tokens) < 2 or tokens[0] in PUNCTUATION:
        raise LineError("an @attribute needs a name and a type.")
    name, kind = unquote(tokens[0]), tokens[1].lower()
    # A range, as in integer [1,10], may follow the type.
    if kind.partition("[")[0] in ("numeric", "real", "integer"):
        return Attribute(name, "numeric")
    if kind in ("string", "date"):
        form = " ".join(map(unquote, tokens[2:])) if kind == "date" else ""
        return Attribute(name, "text", {"": 0}, date_format=form)
    if kind != "{":
        raise LineError(
            f"{name[:60]!r} has the type {tokens[1][:60]!r}. Only numeric, real, integer, "
            f"string, date and {{lists}} can be read; quote a name that holds blanks."
        )
    # Weka allows the attribute a weight, as in {a,b} {2.0}.
    if tokens[-4:-2] == ["}", "{"] and tokens[-1] == "}":
        tokens = tokens[:-3]
    if tokens[-1] != "}":
        raise LineError(f"the values of {name[:60]!r} do not end with }}. Keep them on one line.")
    values = dict.fromkeys(map(unquote, listed_values(tokens[2:-1])))
    if not values:
        raise LineError(f"{name[:60]!r} declares no values. List them between the braces.")
    return Attribute(name, "nominal", {value: code for code, value in enumerate(values)})


def declared_labels(path: Path, header: Header, required: bool, notes: list[Note]) -> list[int]:
    """Return the positions of the labels, in order; none for a plain Weka file.

    Unless they are ``required``, labels that the XML lists may be absent from the file.
    """
    # The XML comes before -C: a file converted from MEKA may keep one that is no longer true.
    if header.outputs:
        return header.outputs
    if (xml := _matching_xml(path)) and (names := _label_names(xml)):
        known = {attribute.name: at for at, attribute in enumerate(header.attributes)}
        # Some XML files repeat the ARFF's backslashes.
        found = {name: known.get(name, known.get(unescape(name))) for name in names}
        if required and (absent := [name for name, at in found.items() if at is None]):
            raise InputError(
                f"{xml} lists labels that are no attributes of {path}: {listed(absent)}. "
                f"Correct the XML, or name the target."
            )
        labels, source = sorted({at for at in found.values() if at is not None}), xml.name
    else:
        labels, source = _meka_labels(path, header), "-C in the relation's name"
    if labels:
        notes.append(TableNote.DECLARED_LABELS(source=source, n=len(labels)))
    return labels


def unlisted(header: Header, notes: list[Note]) -> list[int]:
    """Return the positions of the attributes that a KEEL file calls neither input nor output."""
    used = {*header.inputs, *header.outputs}
    positions = [at for at in range(len(header.attributes)) if header.inputs and at not in used]
    if names := [header.attributes[at].name for at in positions]:
        notes.append(TableNote.NOT_INPUTS(names=listed(names)))
    return positions


def _matching_xml(path: Path) -> Path | None:
    """Return birds-train.xml for birds-train.arff or, failing that, birds.xml."""
    name = path.name.casefold()
    matching = [
        xml
        for xml in sorted(path.parent.glob("*.[xX][mM][lL]"))
        if re.match(re.escape(xml.stem.casefold()) + r"[-_. ]", name) and xml.is_file()
    ]
    return max(
        matching, key=lambda xml: (len(xml.stem), path.name.startswith(xml.stem)), default=None
    )


def _label_names(xml: Path) -> list[str]:
    """Return the labels at every depth; none if the XML is not Mulan's."""
    try:
        root = ElementTree.parse(xml).getroot()
    except ParseError as error:
        raise InputError(
            f"{xml}, line {error.position[0]}: this is not well-formed XML ({error})."
        ) from None
    except DefusedXmlException:
        raise InputError(f"{xml} declares entities, which are not read. Remove them.") from None
    except (OSError, LookupError, ValueError) as error:
        raise InputError(f"Cannot read {xml}: {error}.") from None
    if root.tag.rpartition("}")[2] != "labels":
        return []
    names = [label.get("name", "") for label in root.iterfind(".//{*}label")]
    if not names or not all(names):
        raise InputError(f'{xml} must list each label as <label name="..."/>.')
    return names


def _meka_labels(path: Path, header: Header) -> list[int]:
    option = _MEKA_OPTION.search(header.relation)
    count, width = int(option[1]) if option else 0, len(header.attributes)
    if abs(count) >= width:
        raise InputError(
            f"{path}, line {header.relation_line}: -C {count} leaves no feature among the "
            f"{width} attributes. Correct the number of labels."
        )
    return list(range(count) if count >= 0 else range(width + count, width))
