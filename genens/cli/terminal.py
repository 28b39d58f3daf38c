"""Text and progress on the terminal. Nothing here is read as markup."""

import re
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from genens.progress import listening

_WIDEST = 100


def printable(text: object) -> str:
    """Return ``text`` on one line, without the control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", str(text))


def tell(message: str) -> None:
    print(printable(message).strip(), file=sys.stderr)


def show(lines: Sequence[str]) -> None:
    """Print to standard output, escaping what its encoding cannot hold."""
    encoding = sys.stdout.encoding or "utf-8"
    print("\n".join(lines).encode(encoding, "backslashreplace").decode(encoding))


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


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show the library's progress on standard error: bars on a terminal, else a line a stage."""
    console = Console(stderr=True)
    bars = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_interactive,
    )
    stages: dict[str, TaskID] = {}

    def report(description: str, done: int, total: int) -> None:
        if description not in stages:
            stages[description] = bars.add_task(printable(description))
            if bars.disable:
                tell(f"{description}...")
        bars.update(stages[description], completed=done, total=total)

    with bars, listening(report):
        yield
