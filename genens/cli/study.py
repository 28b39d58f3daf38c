"""The study command."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from rich.progress import BarColumn

from genens.cli.terminal import description_column, progress_bars, tell
from genens.progress import listening
from genens.studies import Study
from genens.studies.folder import REPORT, RESULTS_CSV

_SECONDS_BETWEEN_LINES = 30
_MOST_FAILURES_SHOWN = 10


def run_study(
    file: Path, out: Path, quick: bool, jobs: int, scheduler: str | None, data: list[str]
) -> int:
    """Return the exit status: 1 if any cell failed."""
    study = Study.from_file(file)
    try:
        with _showing_time_left():
            results = study.run(out, quick=quick, jobs=jobs, scheduler=scheduler, data=data)
        failures = results.failures
        causes = Counter(failures[["model", "data", "message"]].itertuples(index=False))
        for (model, name, message), count in causes.most_common(_MOST_FAILURES_SHOWN):
            tell(f"Failed: {model} on {name}, {count} of its cells: {message}")
        results.report(out)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("Finished cells are kept: the same command goes on.") from None
    tell(f"Wrote {out / RESULTS_CSV} ({len(results.frame):,} rows) and {out / REPORT}.")
    if len(failures):
        tell(f"Cells that failed: {len(failures):,}. The same command tries only those again.")
    return 1 if len(failures) else 0


@contextmanager
def _showing_time_left() -> Iterator[None]:
    """Show a bar on a terminal, and elsewhere a line now and then."""
    bar = progress_bars(BarColumn(), description_column())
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
