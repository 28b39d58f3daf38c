"""The study command."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from genens.cli.terminal import tell
from genens.progress import listening
from genens.report.study_report import write_study_report
from genens.studies import Study

_SECONDS_BETWEEN_LINES = 30
_MOST_FAILURES_SHOWN = 10


def run_study(
    file: Path, out: Path, quick: bool, jobs: int, scheduler: str | None, data: list[str]
) -> int:
    """Return the exit status: 1 if any cell failed."""
    study = Study.from_file(file)
    with _showing_time_left():
        results = study.run(out, quick=quick, jobs=jobs, scheduler=scheduler, data=data)
    failures = results.outline.failures
    causes = Counter((each["model"], each["data"], each["message"]) for each in failures)
    for (model, name, message), count in causes.most_common(_MOST_FAILURES_SHOWN):
        tell(f"Failed: {model} on {name}, {count} of its cells: {message}")
    write_study_report(results, out)
    tell(f"Wrote {out / 'results.csv'} ({len(results.frame):,} rows) and {out / 'report.html'}.")
    if failures:
        tell(f"Cells that failed: {len(failures):,}. The same command tries only those again.")
    return 1 if failures else 0


@contextmanager
def _showing_time_left() -> Iterator[None]:
    """Show a bar on a terminal, and elsewhere a line now and then."""
    console = Console(stderr=True)
    bar = Progress(
        BarColumn(),
        TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
        disable=not console.is_interactive,
    )
    task = bar.add_task("")
    started = last_line = time.monotonic()

    def report(description: str, done: int, total: int) -> None:
        nonlocal started, last_line
        now, text = time.monotonic(), f"{description}: {done:,} of {total:,}"
        if done == 0:
            started = now
        else:
            left = timedelta(seconds=round((now - started) * (total - done) / done))
            text += f", about {left} left"
        bar.update(task, description=text, completed=done, total=total)
        if bar.disable and (done == 0 or now - last_line > _SECONDS_BETWEEN_LINES):
            last_line = now
            tell(text)

    with bar, listening(report):
        yield
