"""Text and progress on the terminal. Nothing here is read as markup."""

import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, TaskID, TextColumn, TimeElapsedColumn

from genens.errors import InputError
from genens.progress import listening

_WIDEST = 100
# Those beyond Latin-1 break a line, or reverse the text that follows.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]+")


def printable(text: object) -> str:
    """Return ``text`` on one line, without the control characters that a terminal would obey."""
    return _CONTROLS.sub(" ", str(text))


def tell(message: str) -> None:
    print(printable(message).strip(), file=sys.stderr)


def show(lines: Sequence[str]) -> None:
    """Print to standard output, escaping what its encoding cannot hold."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    with _writing_output():
        print("\n".join(lines).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def emit(content: bytes) -> None:
    """Write a UTF-8 file to standard output: byte for byte, unless a terminal is to show it."""
    if sys.stdout is None:
        raise InputError("Standard output is closed. Pass --out.")
    if sys.stdout.isatty():
        show([printable(line) for line in content.decode().splitlines()])
        return
    rest = memoryview(content)
    with _writing_output():
        # An unbuffered stream takes what fits on the disk, and complains only the next time.
        while rest:
            rest = rest[sys.stdout.buffer.write(rest) :]
        sys.stdout.flush()


@contextmanager
def _writing_output() -> Iterator[None]:
    """Explain a failure to write to standard output. A closed pipe is passed on as it is."""
    try:
        yield
    except OSError as error:
        # Python flushes standard output once more as it exits, and would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise
        raise InputError(f"Cannot write to standard output: {error.strerror}.") from error


def paragraph(text: str, bullet: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text),
        min(shutil.get_terminal_size().columns, _WIDEST),
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_long_words=False,
        break_on_hyphens=False,
    )


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    """Align a name and its figures on each line."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(cell: str, column: int) -> str:
        gap = " " * (widths[column] - cell_len(cell))
        return f"  {gap}{cell}" if column else f"  {cell}{gap}"

    return ["".join(map(padded, row, range(len(widths)))) for row in cells]


def progress_bars(*columns: ProgressColumn) -> Progress:
    """Return bars on standard error, which are disabled unless that is a terminal."""
    console = Console(stderr=True)
    return Progress(*columns, console=console, transient=True, disable=not console.is_interactive)


def description_column() -> TextColumn:
    return TextColumn("{task.description}", markup=False)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show the library's progress on standard error: bars on a terminal, else a line a stage."""
    bars = progress_bars(description_column(), BarColumn(), TimeElapsedColumn())
    stages: dict[str, TaskID] = {}

    def report(description: str, done: int, total: int) -> None:
        if description not in stages:
            stages[description] = bars.add_task(printable(description))
            if bars.disable:
                tell(f"{description}...")
        bars.update(stages[description], completed=done, total=total)

    with bars, listening(report):
        yield
