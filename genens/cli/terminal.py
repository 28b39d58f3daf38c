"""Text and progress on the terminal. Nothing here is read as markup."""

import os
import re
import shutil
import sys
import textwrap
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import Any

from genens.errors import InputError
from genens.notes import Note
from genens.progress import Listener, listening

_SECONDS_BETWEEN_LINES = 30
_WIDEST = 100
# Those beyond Latin-1 break a line, or reverse the text that follows.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]+")


def printable(text: object) -> str:
    """Return ``text`` on one line, without the control characters that a terminal would obey."""
    return _CONTROLS.sub(" ", str(text))


def tell(*messages: str, table: object = None) -> None:
    """Print to standard error. A note is introduced as such, after the ``table`` that it is on."""
    for message in messages:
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


def _bar() -> Any:
    """Return rich's bar, on standard error; None unless that is a terminal."""
    if not (sys.stderr and sys.stderr.isatty()):
        return None
    # Importing rich takes as long as predicting a small file.
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = BarColumn(), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    return bar if bar.console.is_interactive else None


@contextmanager
def showing_progress(unit: str = "") -> Iterator[Listener]:
    """Show the library's progress and the time left: as a bar on a terminal, else now and then.

    A total of 0 is not known yet. Work that is done when first reported shows nothing.
    """
    started = last_line = time.monotonic()
    bar, stages, first = None, set[str](), 0

    def report(stage: str, done: int, total: int) -> None:
        nonlocal started, last_line, bar, first
        if not stages:
            if total and done == total:
                return
            if bar := _bar():
                stack.enter_context(bar).add_task("")
        now, count = time.monotonic(), f"{done:,} of {total:,}" if total else f"{done:,}"
        text = f"{stage}: {count} {unit}".rstrip()
        # The first part also waits for workers to start, and so says nothing of the pace.
        if not done or not first:
            started, first = now, done
        elif total and done > first:
            left = timedelta(seconds=round((now - started) * (total - done) / (done - first)))
            text += f", about {left} left"
        if bar is not None:
            bar.update(bar.task_ids[0], description=text, completed=done, total=total or None)
        elif (done == 0 and stage not in stages) or now - last_line > _SECONDS_BETWEEN_LINES:
            last_line = now
            tell(text if done else f"{stage}...")
        stages.add(stage)

    with ExitStack() as stack, listening(report):
        yield report
