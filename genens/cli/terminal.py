"""Text and progress on the terminal. Nothing here is read as markup."""

import os
import re
import shutil
import sys
import textwrap
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from datetime import timedelta
from typing import Any

from genens.errors import InputError
from genens.notes import Note
from genens.progress import Listener, listening

_SECONDS_BETWEEN_LINES = 30
# With one of these, rich may take a pipe for a terminal.
_FORCING = frozenset({"FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"})
_WIDEST = 100
# Those beyond Latin-1 break a line, or reverse the text that follows.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]+")


def printable(text: object) -> str:
    """Return ``text`` on one line, without the control characters that a terminal would obey."""
    return _CONTROLS.sub(" ", str(text))


def tell(message: str, table: object = None) -> None:
    """Print to standard error. A note is introduced as such, after the ``table`` that it is on."""
    if isinstance(message, Note):
        message = f"{'Warning' if message.severity == 'warning' else 'Note'}: {message}"
    print(printable(f"{table}: {message}" if table else message).strip(), file=sys.stderr)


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
    from rich.cells import cell_len

    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(cell: str, column: int) -> str:
        gap = " " * (widths[column] - cell_len(cell))
        return f"  {gap}{cell}" if column else f"  {cell}{gap}"

    return ["".join(map(padded, row, range(len(widths)))) for row in cells]


def _bars(*columns: str) -> Any:
    """Return rich's bars with these columns, on standard error; None unless that is a terminal."""
    # Importing rich takes as long as predicting a small file.
    if not (sys.stderr and sys.stderr.isatty()) and not _FORCING.intersection(os.environ):
        return None
    from rich import progress
    from rich.console import Console

    kinds = {
        "text": progress.TextColumn("{task.description}", markup=False),
        "bar": progress.BarColumn(),
        "time": progress.TimeElapsedColumn(),
    }
    if not (console := Console(stderr=True)).is_interactive:
        return None
    shown = map(kinds.__getitem__, columns)
    return progress.Progress(*shown, console=console, transient=True, redirect_stdout=False)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show the library's progress on standard error: bars on a terminal, else a line a stage."""
    bars = _bars("text", "bar", "time")
    stages: dict[str, Any] = {}

    def report(description: str, done: int, total: int) -> None:
        if description not in stages:
            stages[description] = bars and bars.add_task(printable(description))
            if bars is None:
                tell(f"{description}...")
        if bars is not None:
            bars.update(stages[description], completed=done, total=total)

    with bars or nullcontext(), listening(report):
        yield


@contextmanager
def showing_counts(unit: str = "") -> Iterator[Listener]:
    """Yield a listener that shows the time left: as a bar on a terminal, else now and then.

    A total of 0 is not known yet. Work that is done when first reported shows nothing.
    """
    started = last_line = time.monotonic()
    bar, is_shown, first = None, False, 0

    def report(description: str, done: int, total: int) -> None:
        nonlocal started, last_line, bar, is_shown, first
        if not is_shown:
            if total and done == total:
                return
            if bar := _bars("bar", "text"):
                stack.enter_context(bar).add_task("")
            is_shown = True
        now, count = time.monotonic(), f"{done:,} of {total:,}" if total else f"{done:,}"
        text = f"{description}: {count} {unit}".rstrip()
        # The first part also waits for workers to start, and so says nothing of the pace.
        if not done or not first:
            started, first = now, done
        elif total and done > first:
            left = timedelta(seconds=round((now - started) * (total - done) / (done - first)))
            text += f", about {left} left"
        if bar is not None:
            bar.update(bar.task_ids[0], description=text, completed=done, total=total or None)
        elif done == 0 or now - last_line > _SECONDS_BETWEEN_LINES:
            last_line = now
            tell(text)

    with ExitStack() as stack:
        yield report
