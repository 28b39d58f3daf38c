"""CSV files and other delimited text: how they separate and quote their cells, and their rows."""

import csv
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any

from genens.data.cells import is_number
from genens.errors import InputError
from genens.files.grid import Grid, NumberedRows
from genens.files.table import FileOptions, ReadParts, TextTable
from genens.files.text import Text
from genens.limits import COLUMNS, LINE_LENGTH
from genens.notes import Note

# Ties go to the earlier one: commas turn up inside cells far more often than the others.
_SEPARATORS = "\t;|,"
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_SAMPLE_LINES = 200
_FEWEST_SAMPLE_LINES = 6
_SAMPLE_CHARACTERS = 500_000
_LONGEST_SAMPLE_LINE = 3_000_000
_EXCEL_HINT = re.compile(r'"?sep=(.)"?')


@dataclass(frozen=True)
class Dialect:
    """A separator and its quoting. The separator " " stands for any run of blanks."""

    separator: str
    quote: str = '"'
    escape: str | None = None

    @property
    def marks_empty_cells(self) -> bool:
        """Between blanks, nothing tells which cells a short row lacks."""
        return self.separator != " "

    def reader(self, lines: Iterable[str], *, strict: bool = True) -> Any:
        """Return a ``csv.reader`` over ``lines``, which have no line endings."""
        # The csv module's own limit on a cell is low, and can be set only for the whole process.
        csv.field_size_limit(max(csv.field_size_limit(), LINE_LENGTH.most))
        return csv.reader(
            self._prepared(lines),
            delimiter=self.separator,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=True,
            strict=strict,
        )

    def needs_only_splitting(self, text: str) -> bool:
        """Whether ``str.split``, which is faster, finds the same cells as ``reader``."""
        if self.separator == " " or self.quote in text:
            return False
        starts = ("\n ", self.separator + " ")
        return " " not in text or not (text[0] == " " or any(one in text for one in starts))

    def _prepared(self, lines: Iterable[str]) -> Iterator[str]:
        # The csv module allows blanks before a quoted cell, but none after it.
        padded_quote = re.compile(rf"{self.quote} +(?={re.escape(self.separator)}|$)")
        for line in lines:
            if self.separator == " ":
                line = line.replace("\t", " ").strip()
            elif self.quote in line:
                line = padded_quote.sub(self.quote, line)
            yield line + "\n"


def _detect_dialect(lines: Iterable[str], options: FileOptions) -> Dialect:
    """Return the dialect that splits the first of ``lines`` most evenly."""
    sample = _sample(lines)
    if (separator := options.remembered("separator")) is not None:
        named = _with_quoting(_named_separator(separator), sample)
        if options.separator is not None or _even_rows(named, sample) > 0.8 * len(sample):
            return named
    if sample and (hint := _EXCEL_HINT.match(sample[0])):
        return _with_quoting(_named_separator(hint[1]), sample)
    sample = [line for line in sample if not line.startswith("#")] or sample
    if _is_column_of_numbers(sample):
        return Dialect(";")
    dialects = [_with_quoting(candidate, sample) for candidate in _SEPARATORS]
    best = max(dialects, key=lambda dialect: _even_rows(dialect, sample))
    if _is_column_of_phrases(sample):
        return best
    blanks = _with_quoting(" ", sample)
    # Blanks separate only where they beat the rest and nearly every line agrees.
    if _even_rows(blanks, sample) > max(1.5 * _even_rows(best, sample), 0.8 * len(sample)):
        return blanks
    return best


def _sample(lines: Iterable[str]) -> list[str]:
    sample, size = [], 0
    for line in islice(filter(str.strip, lines), _SAMPLE_LINES):
        sample.append(line[:_LONGEST_SAMPLE_LINE])
        size += len(line)
        if size > _SAMPLE_CHARACTERS and len(sample) >= _FEWEST_SAMPLE_LINES:
            break
    return sample


def _named_separator(separator: str) -> str:
    character = _SEPARATOR_NAMES.get(separator, separator)
    if len(character) != 1 or character in "\"'\\\r\n":
        raise InputError(f"--separator must be one character, tab or space, not {separator!r}.")
    return character


def _is_column_of_numbers(sample: list[str]) -> bool:
    """Recognise one heading above numbers, whose decimal commas would pass for separators."""
    return (
        len(sample) > 1
        and not any(separator in sample[0] for separator in _SEPARATORS)
        and all(is_number(line) for line in sample[1:])
    )


def _is_column_of_phrases(sample: list[str]) -> bool:
    """Recognise a heading of one word above words, which may happen to be as many in each line."""
    words = " ".join(sample[1:]).split()
    return (
        bool(words) and len(sample[0].split()) == 1 and 2 * sum(map(is_number, words)) < len(words)
    )


def _with_quoting(separator: str, sample: list[str]) -> Dialect:
    text = "\n".join(sample)
    if '"' not in text and "'" not in text:
        return Dialect(separator)
    edge = re.escape(separator)

    def quoted_cells(quote: str) -> int:
        return len(re.findall(rf"(?m)(?:^|{edge}) ?{quote}[^{quote}\n]*{quote}(?={edge}|$)", text))

    # Text such as 'tis or '90s opens a cell with an apostrophe that nothing closes.
    opened = re.findall(rf"(?m)(?:^|{edge}) ?'(?!{edge})", text)
    apostrophes_close = quoted_cells("'") == len(opened)
    quote = "'" if quoted_cells("'") > quoted_cells('"') and apostrophes_close else '"'
    escaped = re.search(rf"(?m)\\{quote}(?!{edge}|$|{quote}(?!{edge}|$))", text)
    return Dialect(separator, quote, "\\" if escaped else None)


def _even_rows(dialect: Dialect, sample: list[str]) -> int:
    """Count the rows that split as those of a table do, or return 0 if the lines are one column."""
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(dialect.reader(sample, strict=False))
    if not (split := [len(row) for row in rows if len(row) > 1]):
        return 0
    body = list(dropwhile(lambda row: len(row) < 2, rows))
    even, unsplit = max(Counter(split).values()), len(rows) - len(split)
    # Rows may leave off their last cells, but none is wider than the header.
    is_header = not any(is_number(cell) or dialect.quote in cell for cell in body[0])
    fits_header = is_header and dialect.marks_empty_cells and split[0] == max(split) and split[1:]
    # Punctuation comes after a word, and before a blank.
    edge = re.escape(dialect.separator)
    is_prose = not re.search(rf"\s{edge}|{edge}(?! )", "\n".join(sample))
    if len(body) == len(rows):
        if fits_header and not is_prose:
            return len(split)
    elif (is_prose or len(body) > len(split)) and not any(map(is_number, chain(*body))):
        return 0
    elif fits_header and len(body) == len(split):
        even = len(split)
    elif even < 0.8 * len(body) and (fits_header or len(body) > _FEWEST_SAMPLE_LINES):
        return 0
    # A few unsplit lines may be a title, unless they outnumber the table's own rows.
    return even if even >= unsplit or (even > 1 and len(body) == len(split)) else 0


def read_delimited(text: Text, options: FileOptions, most_rows: int | None) -> ReadParts:
    """Return a function that reads the table whole, or in parts of at most ``most_rows``."""
    path, dialect = text.content.path, _detect_dialect(text.lines(), options)
    is_plain = most_rows is None and all(map(dialect.needs_only_splitting, text.blocks()))

    def rows() -> NumberedRows:
        if is_plain:
            return enumerate((line.split(dialect.separator) for line in text.lines()), 1)
        return _quoted_rows(path, text.lines(), dialect)

    def parts(notes: list[Note], used: Container[int] | None = None) -> Iterator[TextTable]:
        grid = Grid(path, rows, "line", notes, dialect.marks_empty_cells)
        for part in grid.parts(options.remembered("header"), most_rows, used):
            yield _with_doubts(part, dialect)

    if most_rows is None:
        return parts
    # The columns that have a name or a cell. One part nearly always settles it.
    used: set[int] = set()
    for part in parts([], range(COLUMNS.most)):
        columns = enumerate(zip(part.headings, part.columns, strict=True))
        used.update(at for at, (heading, cells) in columns if heading or not cells.is_empty())
        if len(used) == len(part.columns):
            break
    return lambda notes: parts(notes, used)


def _with_doubts(table: TextTable, dialect: Dialect) -> TextTable:
    """Return the table with the marks that its separator leaves in doubt."""
    is_alone = len(table.columns) == 1
    # Commas separate cells, and force quotes around a number, where the point is the decimal mark.
    if dialect.separator == "," or (is_alone and dialect.separator != ";"):
        return table
    # Semicolons are what spreadsheets write where 1.234 means more than a thousand.
    return replace(table, doubtful=",." if dialect.separator == ";" and not is_alone else ",")


def _quoted_rows(path: Path, lines: Iterator[str], dialect: Dialect) -> NumberedRows:
    reader = dialect.reader(lines)
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: a quoted cell is cut off or not closed ({error}). "
            f"Close it, and write any quote inside a cell twice."
        ) from None
