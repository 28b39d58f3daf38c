"""The column spec: what each column of the input holds, inferred once and stored with the model.

``KINDS``, at the end, is the table of all that a column can hold.
"""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Protocol

import numpy as np
import pandas as pd

from genens.data.cells import MISSING, common_unit, loosely, spellings_of, split_unit, values_of
from genens.data.dates import DATE_KINDS, duration_seconds, fit_dates, holds_durations
from genens.data.hashes import Lookup
from genens.data.images import ImageEncoder, names_images
from genens.data.notation import Notation, RawCells, Reads
from genens.data.parts import row_name
from genens.data.wording import TableNote
from genens.errors import InputError, check_choice
from genens.limits import COLUMNS, TEXT_LENGTH
from genens.notes import FitNote, Note
from genens.stored import stored_dataclass

# Sums of squares overflow not far above this; such a value is a code for something else.
LARGEST_NUMBER = 1e100
# Rarer values of a column with more categories than this count as missing.
MAX_CATEGORIES = 100
# Under this many rows, values that all differ may still be categories.
_FEW_ROWS = 20
# A long number that is this many times all others of its column is a code, and no amount.
_CODE_GAP = 10_000
# The days from 2000 to 2035, as spreadsheets number them.
_SERIAL_DAYS = range(36_526, 49_675)
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[- ][^\W\d]{3,9}\.?[- ]\d{2,4}|[^\W\d]{3,9}\.? \d\d?, \d{4})([ T]\d\d?:\d\d.*)?"
)
_CODE = re.compile(r"(?=.*[\d@])[!-~]+")
# Such as "INV 2024 0001" and "+44 (20) 7946 0958".
_SPACED_CODE = re.compile(r"(?=(?:\D*\d){3})(?:[^\W\d]+\d*\W* )?[\d ()+./#-]+")
_TOKEN = re.compile(r"[A-Za-z\d_-]{6,}")
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|index|row)$|^id[\W_]"
    r"|(account|acct|application|booking|card|case|claim|client|contract|cust|customer|emp"
    r"|employee|invoice|loan|member|order|patient|phone|policy|record|ref|reference|serial|student"
    r"|ticket|transaction|user)[\W_]*(id|no|nr|num|number|code|ref|#)\.?$)|[a-z](Id|ID)$"
)
_TRUTHS = {"false": 0, "true": 1}
_POSTCODE_NAME = re.compile(r"(?i)zip|post(al)?[\W_]*code|plz")


class Encoder(Protocol):
    """The fitted encoding of a column into one of a table's other blocks."""

    block: ClassVar[str]

    def names(self, column: str) -> list[str]:
        """Return a name for each column of the result."""

    def encode(self, cells: pd.Series) -> np.ndarray:
        """Return ``(rows, len(names))``."""


@stored_dataclass("text-encoder", eq=True)
class TextEncoder:
    """Keeps the first ``length`` characters of each cell. A missing cell is empty."""

    length: int

    block: ClassVar[str] = "texts"

    def names(self, column: str) -> list[str]:
        return [column]

    def encode(self, cells: pd.Series) -> np.ndarray:
        position, spellings = spellings_of(cells)
        return np.array([*(text[: self.length] for text in spellings), ""], object)[position, None]


@stored_dataclass("column", eq=True)
class Column:
    """One column of the input, as a model knows it."""

    name: str
    # A key of `KINDS`, or "empty".
    kind: str
    note: Note
    notation: Notation
    categories: tuple[str, ...] = ()
    # What makes a block of it, such as of texts, besides any numbers or `categories`.
    encoder: Encoder | None = None
    durations: bool = False
    # During a fit, the column as it is for a model that does not read that block.
    unread: "Column | None" = field(default=None, compare=False, metadata={"saved": False})
    # What `other_spellings` gave before some of the categories were hashed.
    aliases: tuple[dict[str, int], ...] = field(default=(), compare=False)
    # Whether whole numbers as long as a card's strayed among its own, and count as missing.
    has_long_codes: bool = False
    # The number of numeric columns that it gives.
    width: int = 1
    # Whether a category is also found in full-width letters, or with a final period.
    ignores_typing: bool = False
    # What makes those numbers of image files.
    images: ImageEncoder | None = None

    def numbers(self, cells: RawCells) -> np.ndarray:
        """Return float64 values with NaN for missing cells and for words; a vector's as rows."""
        if self.images is not None:
            return self.images.vectors(cells, self.width)
        if self.durations:
            return duration_seconds(self.notation.values(cells))
        values = self._vectors(cells) if self.kind == "vector" else self.notation.floats(cells)
        if len(faulty := np.nonzero(np.abs(values) > LARGEST_NUMBER)[0]):
            is_infinite = np.isinf(values[row := faulty[0]]).any()
            what = "an infinite value" if is_infinite else "a value too large to use"
            raise InputError(
                f"X holds {what} in row {row_name(row)}, column {self.name!r}. Correct or empty it."
            )
        return np.where(_are_long(values), np.nan, values) if self.has_long_codes else values

    def numbers_in(self, given: list[Any]) -> np.ndarray:
        """Return the numbers that a user means, who may write them as cells are: $3.50, 2 kg."""
        given = [_TRUTHS.get(str(one).casefold(), one) for one in given]
        cells = RawCells(self.name, pd.Series(given, dtype=object))
        own, unit = self.notation, self.notation.unit or split_unit(cells.spelling(0))[1]
        return replace(own, decimal=own.decimal or ".", unit=unit).parse(cells)[0]

    def _vectors(self, cells: RawCells) -> np.ndarray:
        values = np.full((len(cells.series), self.width), np.nan)
        for row, vector in enumerate(map(_as_vector, cells.series)):
            if vector is None or len(vector) not in (0, self.width):
                raise InputError(
                    f"The column {self.name!r} holds vectors of {self.width:,} numbers, but not in "
                    f"row {row_name(row)}. Correct or empty that cell."
                )
            values[row, : len(vector)] = vector
        return values

    def codes(self, cells: RawCells) -> np.ndarray:
        """Number the categories from 1; a missing cell or an unseen category is 0."""
        (position, spellings), missing = cells.distinct, MISSING.difference(self.notation.kept)
        exact = Lookup.of(self.categories)
        loose = Lookup(self.other_spellings(of_numbers=cells.type in ("integer", "floating")))
        codes = [
            0 if word in missing else exact[word] or loose[self._key(word)] for word in spellings
        ]
        return np.array(codes, dtype=np.int64)[position]

    def _key(self, word: str) -> str:
        return loosely(_plainly(word) if self.ignores_typing else word)

    def other_spellings(self, of_numbers: bool) -> dict[str, int]:
        """Return the codes by ``loosely``, for cells that are text or that are stored numbers."""
        if self.aliases:
            return self.aliases[of_numbers]
        exact = Lookup.of(self.categories)
        loose = {self._key(category): code for category, code in reversed(exact.items())}
        if of_numbers and (unit := common_unit(dict.fromkeys(exact, 1))):
            # datasets.read takes the unit off "6 kg".
            return {repr(values_of(one, unit)[0]): code for one, code in exact.items()} | loose
        return loose

    def block(self, cells: RawCells) -> np.ndarray:
        assert self.encoder is not None
        return self.encoder.encode(self.notation.values(cells))


def _plainly(word: str) -> str:
    """Return a word in lower case, with usual letters and blanks, and without a final period."""
    return re.sub(r"(?<=\w)\.$", "", unicodedata.normalize("NFKC", word).casefold())


class _Candidate:
    """A column whose kind is to be settled."""

    def __init__(self, cells: RawCells, notation: Notation, image_encoder: Any) -> None:
        self.name, self.cells, self.notation = cells.name, cells, notation
        self.image_encoder, self.is_categorical = image_encoder, cells.type == "categorical"

    @cached_property
    def values(self) -> pd.Series:
        own, cells = self.notation, self.cells
        return pd.Series(own.parse(cells)[0]) if own.numbers else own.values(cells)

    @cached_property
    def counts(self) -> pd.Series:
        position, spellings = spellings_of(self.values)
        counts = np.bincount(position[position >= 0], minlength=len(spellings))
        return pd.Series(counts, index=spellings).groupby(level=0).sum().drop("", errors="ignore")

    @cached_property
    def sample(self) -> list[str]:
        return list(self.counts.index[:: len(self.counts) // 200 + 1])

    @property
    def looks_like_dates(self) -> bool:
        return not self.is_categorical and _mostly(self.sample, _DATE.fullmatch)

    @property
    def mostly_differs(self) -> bool:
        """Whether it has too many values for categories. Postcodes are those however many."""
        n_cells = self.counts.sum()
        is_varied = n_cells > _FEW_ROWS and len(self.counts) > n_cells / 2
        return is_varied and not _POSTCODE_NAME.search(self.name)

    def column(self, kind: str, note: Note, **fields: Any) -> Column:
        return Column(self.name, kind, note, self.notation, **fields)


def infer_column(
    cells: RawCells, notation: Notation, named: bool, kind: object = None, image_encoder: Any = None
) -> Column:
    """Return the column that ``cells`` hold, or the ``kind`` that the user says they are.

    Only a ``named`` column of numbers can be an identifier.
    """
    if kind is not None:
        check_choice(f"The kind of the column {cells.name!r}", kind, KINDS)
    found = _Candidate(cells, notation, image_encoder)
    if kind is None and _holds_vectors(cells):
        return _vector(found)
    if kind in (None, "categorical", "text") and found.values.isna().all():
        return found.column("empty", TableNote.EMPTY())
    if kind is not None:
        return KINDS[str(kind)](found)
    if cells.type == "lists":
        return _text(found)
    if notation.numbers:
        is_key = named and not notation.unit and _numbers_identify_rows(found)
        return _identifier(found) if is_key else _numeric(found)
    return next(one for detect in _DETECTORS if (one := detect(found)))


def reads_of(kind: object) -> Reads | None:
    """Return how the cells of a column that is declared as ``kind`` are read."""
    return None if kind is None else "numbers" if kind == "numeric" else "text"


def _numeric(found: _Candidate) -> Column:
    if not found.notation.numbers:
        return found.column("numeric", TableNote.DURATIONS(), durations=True)
    note = found.notation.note or TableNote.NUMBERS()
    # A card's number would swamp its column, and could be read off the column's mean.
    is_long, sizes = _are_long(values := found.values.to_numpy()), np.abs(values)
    others = sizes[~is_long & (sizes > 0)]
    if 0 < is_long.sum() < len(others) and sizes[is_long].min() > _CODE_GAP * others.max():
        n = int(is_long.sum()) + note.values.get("n", 0)
        wording = TableNote.NUMBERS_BUT_SOME if n > 1 else TableNote.NUMBERS_BUT_ONE
        note = wording(first=f"a long code in row {row_name(is_long.argmax())}", n=n)
        return found.column("numeric", note, has_long_codes=True)
    days, is_plain = values[~np.isnan(values)], note.code == TableNote.NUMBERS.code
    are_days = (days >= _SERIAL_DAYS.start) & (days < _SERIAL_DAYS.stop) & (days == days.round())
    if is_plain and are_days.all() and len(np.unique(days)) > _FEW_ROWS:
        note = TableNote.NUMBERS_LIKE_DATES()
    return found.column("numeric", note)


def _are_long(values: np.ndarray) -> np.ndarray:
    """Mark the whole numbers of 13 to 19 digits, as those of cards are."""
    return (values >= 1e12) & (values < 1e19) & (values == values.round())


def _as_vector(cell: Any) -> np.ndarray | None:
    """Return the numbers in a list or in text such as "[1, 2]": none if the cell is missing."""
    if not pd.api.types.is_list_like(cell):
        text = "" if pd.isna(cell) else str(cell).strip()
        cell = [] if text in MISSING else text.strip("[]()").replace(",", " ").split()
    elif isinstance(next(iter(cell), None), str):
        return None
    try:
        return values if (values := np.array(cell, dtype=float)).ndim == 1 else None
    except (TypeError, ValueError, OverflowError):
        return None


def _holds_vectors(cells: RawCells) -> bool:
    is_text = cells.type == "string" and not cells.bare
    is_bracketed = is_text and all(one in MISSING or one[0] == "[" for one in cells.distinct[1])
    if not is_bracketed and cells.type != "lists":
        return False
    lengths = {-1 if one is None else len(one) for one in map(_as_vector, cells.series)} - {0}
    return len(lengths) == 1 and -1 not in lengths


def _vector(found: _Candidate) -> Column:
    vectors = (one for one in map(_as_vector, found.cells.series) if one is not None)
    width = next(filter(None, map(len, vectors)), 0)
    if not width:
        raise InputError(f"The column {found.name!r} holds no list of numbers, so it is no vector.")
    COLUMNS.check(width, f"The vector {found.name!r}", "Keep fewer of its numbers.")
    return found.column("vector", TableNote.VECTOR(n=width), width=width)


def _image(found: _Candidate) -> Column:
    images, width, note = ImageEncoder.fit(found.cells, found.image_encoder)
    return found.column("image", note, width=width, images=images)


def _if_image_names(found: _Candidate) -> Column | None:
    # As text, a path such as cat/17.jpg would give its label away.
    are_paths = 2 * len(found.counts) > found.counts.sum() and names_images(found.cells)
    return found.column("identifier", TableNote.IMAGES_UNREAD()) if are_paths else None


def _if_durations(found: _Candidate) -> Column | None:
    return _numeric(found) if holds_durations(found.values) else None


def _dates(found: _Candidate, kind: str | None = None) -> Column | None:
    """Return the column if it holds dates or times of day, as it does if ``kind`` declares it."""
    if kind and (durations := _if_durations(found)):
        return durations
    if (fitted := fit_dates(found.values, kind)) is None:
        if not found.looks_like_dates:
            return None
        fitted = TableNote.UNUSABLE_DATES(reason="dates in a spelling that is not known"), None
    note, encoder = fitted
    unread = found.column("date", TableNote.NOT_NAMED(what="dates") if encoder else note)
    if not (kind or found.values.dtype.kind == "M" or found.looks_like_dates):
        # To an agent that reads no dates, a few months or times of day are categories.
        unread = unread if found.mostly_differs else _categorical(found)
    if encoder is not None:
        return replace(unread, kind="date", note=note, encoder=encoder, unread=unread)
    if unread.categories:
        return replace(unread, note=TableNote.DATES_AS_CATEGORIES(**note.values))
    return unread


def _identifier(found: _Candidate) -> Column:
    return found.column("identifier", TableNote.IDENTIFIER())


def _if_identifier(found: _Candidate) -> Column | None:
    nearly_all_differ = found.mostly_differs and len(found.counts) > 0.9 * found.counts.sum()
    is_key = nearly_all_differ and _look_like_identifiers(found.name, found.sample)
    return _identifier(found) if is_key else None


def _numbers_identify_rows(found: _Candidate) -> bool:
    values = found.values.to_numpy()
    known = values[~np.isnan(values)]
    if len(known) <= _FEW_ROWS or not np.array_equal(known, known.round()):
        return False
    if _IDENTIFIER_NAME.search(found.name):
        return len(np.unique(known)) > 0.9 * len(known)
    return values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _look_like_identifiers(name: str, sample: list[str]) -> bool:
    """Tell codes from names, sentences and amounts, among values that nearly all differ."""
    if _IDENTIFIER_NAME.search(name):
        return sum(word.count(" ") for word in sample) < 2 * len(sample)
    if _mostly(sample, lambda word: split_unit(word)[1]):
        return False
    if len(set(map(len, sample))) == 1 and _mostly(sample, _TOKEN.fullmatch):
        return True
    return _mostly(sample, lambda word: _CODE.fullmatch(word) or _SPACED_CODE.fullmatch(word))


def _mostly(words: list[str], test: Callable[[str], object]) -> bool:
    return sum(bool(test(word)) for word in words) > 0.9 * len(words)


def _text(found: _Candidate) -> Column:
    note = TableNote.TEXT()
    if n_long := found.counts[found.counts.index.map(len) > TEXT_LENGTH].sum():
        note = TableNote.TEXT_CUT(n=int(n_long), length=TEXT_LENGTH)
    unread = found.column("text", TableNote.NOT_NAMED(what="free text"))
    return found.column("text", note, encoder=TextEncoder(TEXT_LENGTH), unread=unread)


def _if_text(found: _Candidate) -> Column | None:
    # The digits of a code are no words, but the commonest codes are of use.
    is_text = found.mostly_differs and not all(word.isdecimal() for word in found.sample)
    return _text(found) if is_text else None


def _categorical(found: _Candidate, merge_case: bool = False) -> Column:
    counts, note = found.counts, TableNote.CATEGORIES(n=len(found.counts))
    if merge_case and (folded := counts.index.map(_plainly)).has_duplicates:
        # Each keeps its commonest spelling, by which Column.codes finds the others.
        alike = counts.groupby(folded.to_numpy())
        counts = alike.sum().set_axis(alike.idxmax().to_list())
        note = TableNote.CASES_MERGED(n=len(counts))
    if len(counts) > MAX_CATEGORIES:
        note = TableNote.COMMONEST(most=MAX_CATEGORIES, n=len(counts))
        counts = counts.nlargest(MAX_CATEGORIES)
    categories = tuple(sorted(counts.index))
    return found.column("categorical", note, categories=categories, ignores_typing=merge_case)


def _any_categories(found: _Candidate) -> Column:
    """Return the categories; if there are too many, all are also read as text."""
    plain = _categorical(found, merge_case=not found.is_categorical)
    if plain.note.code != TableNote.COMMONEST.code:
        return plain
    note = TableNote.COMMONEST_AND_TEXT(**plain.note.values)
    return replace(plain, note=note, encoder=TextEncoder(TEXT_LENGTH), unread=plain)


# What makes the column of each kind that a user can declare. A new kind is a row here. If it is
# neither numbers nor categories, its column has an Encoder.
KINDS: dict[str, Callable[[_Candidate], Any]] = {
    "numeric": _numeric,
    **{kind: partial(_dates, kind=kind) for kind in DATE_KINDS},
    "vector": _vector,
    "image": _image,
    "identifier": _identifier,
    "text": _text,
    "categorical": _categorical,
    "vote": lambda found: found.column("vote", FitNote.VOTE_COLUMN()),
    "ignore": lambda found: found.column("ignore", TableNote.IGNORED()),
}
# Undeclared cells that are no numbers go to the first of these that makes a column of them.
_DETECTORS = (_if_durations, _dates, _if_image_names, _if_identifier, _if_text, _any_categories)
