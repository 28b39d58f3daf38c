"""Where the table starts and ends among a file's rows, and whether it has a header."""

from collections import Counter
from pathlib import Path

from genens.data.cells import MISSING, is_number
from genens.errors import InputError
from genens.files.column import TextColumn

Rows = list[list[str]]

_TOTALS = frozenset({"total", "totals", "grand total", "sum", "summe", "gesamt"})


def count_title_rows(rows: Rows) -> int:
    """Return how many of the non-empty, stripped ``rows`` stand above the table."""
    start = 0
    body = [row for row in rows if not row[0].startswith("#")] or rows
    # Ties go to the wider row, so that a title never outvotes a short table.
    width = max(Counter(map(len, body)).items(), key=lambda pair: pair[::-1])[0]
    used = sorted({position for row in body for position, cell in enumerate(row) if cell})
    while start < len(rows) - 1 and _is_caption(rows[start], width, used):
        start += 1
    # A longer line, such as "Exported, 3 May", is a title only if a proper header follows.
    for later in range(start, len(rows) - 1):
        row = rows[later]
        filled = [cell for cell in row if cell]
        if _is_padded_title(row, rows[later + 1 :], used):
            continue
        if len(row) >= min(width, used[-1] + 1) and 2 * len(filled) > len(used):
            wordy = not any(map(is_number, filled)) and not _recurs(row, rows[later + 1 :])
            return later if wordy else start
    return start


def numbers_the_columns(rows: Rows) -> bool:
    """Recognise a header of 0, 1, 2, as pandas writes, or a longer one of 1, 2, 3 and so on."""
    numbers = [cell for cell in rows[0] if cell]
    return len(rows) > 1 and any(
        len(numbers) >= fewest
        and numbers == [str(first + at) for at in range(len(numbers))]
        and not _recurs(rows[0], rows[1:])
        for first, fewest in ((0, 3), (1, 6))
    )


def has_header(path: Path, rows: Rows) -> bool:
    """Return whether the first of ``rows`` names the columns."""
    first = rows[0]
    below = [row for row in rows[1:] if row != first]
    numeric, wordy = [], []
    for cell, column in zip(first, zip(*below, strict=False), strict=False):
        known = [value for value in column if value not in MISSING]
        if cell in MISSING or not known:
            continue
        if 2 * sum(map(is_number, known)) > len(known):
            numeric.append(cell)
        else:
            wordy.append((cell, known))
    if not below:
        return not any(map(is_number, first))
    if not all(map(is_number, numeric)):
        return True
    if not numeric:
        return not _recurs(first, below)
    if any(cell in known for cell, known in wordy):
        return False
    if not wordy:
        return False
    raise InputError(
        f"{path}: the first row holds numbers such as {numeric[0]!r}, and may be names or data. "
        f"Pass --header or --no-header."
    )


def is_units_row(row: list[str], below: Rows) -> bool:
    """Recognise a second header: no number, and words above most columns of numbers."""
    if below and not "".join(row).strip("-=–—"):
        return True  # A ruled line, or a dash for each column without a unit.
    if len(below) < 2 or any(map(is_number, row)):
        return False
    above_numbers = [
        cell
        for cell, column in zip(row, zip(*below, strict=False), strict=False)
        if any(map(is_number, column)) and all(c in MISSING or is_number(c) for c in column)
    ]
    words = [cell for cell in above_numbers if cell not in MISSING and cell.strip("-–—.")]
    # One bare word is more likely a slip in the data than a unit.
    convincing = len(words) > 1 or any(word[0] in "([" for word in words)
    return convincing and 2 * len(words) >= len(above_numbers) and not _recurs(row, below)


def ends_in_total(columns: list[TextColumn], n_rows: int, earlier: set[tuple[int, str]]) -> bool:
    """Recognise a last row that holds numbers after a word such as Total, seen nowhere above.

    The table has ``n_rows``, and its parts before ``columns`` had the ``earlier`` such words.
    """
    last = [column.last().strip() for column in columns]
    label, *rest = filter(None, last)
    if not _is_total(label) or not all(map(is_number, rest)):
        return False
    above = columns[at := last.index(label)].tolist()[:-1]
    return n_rows > 2 and (at, label) not in earlier and label not in map(str.strip, above)


def words_for_totals(columns: list[TextColumn]) -> set[tuple[int, str]]:
    """Return the cells such as Total, each after the position of its column."""
    return {
        (at, cell)
        for at, column in enumerate(columns)
        if not column.holds_only_digits(".,")
        for cell in filter(_is_total, map(str.strip, set(column)))
    }


def _is_total(cell: str) -> bool:
    return cell.casefold().rstrip(":") in _TOTALS


def _is_caption(row: list[str], width: int, used: list[int]) -> bool:
    """Recognise a comment or one piece of text, perhaps padded with empty cells."""
    filled = [cell for cell in row if cell]
    if row[0].startswith("# ") and len(row) != width:
        return True
    if len(filled) > 1 or is_number(filled[0]):
        return False
    return len(row) == 1 < width or (len(used) > 2 and row.index(filled[0]) <= used[0])


def _is_padded_title(row: list[str], below: Rows, used: list[int]) -> bool:
    """Recognise a row that stops short of the full row of names that follows, above numbers."""
    names, *body = below
    if not body or any(row[used[-1] :]) or min(len(names), len(body[0])) <= used[-1]:
        return False
    is_header = all(names[at] not in MISSING and not is_number(names[at]) for at in used)
    return is_header and any(map(is_number, body[0])) and not _recurs(names, body)


def _recurs(first: list[str], below: Rows) -> bool:
    """Return whether most cells of ``first`` occur again in their own column, as data do."""
    others = [row for row in below if row != first]
    columns = zip(first, zip(*others, strict=False), strict=False)
    return 2 * sum(bool(cell) and cell in column for cell, column in columns) > len(first)
