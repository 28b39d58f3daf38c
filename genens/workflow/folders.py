"""The predictions for many files: one output each, shared among workers, and never made twice.

Only the processes that predict import torch.
"""

import gc
import glob
import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

from genens.errors import InputError
from genens.files.paths import as_path, is_parquet_name
from genens.notes import Note
from genens.progress import Listener
from genens.storage.atomic import check_writable, hidden_folder, write_files

if TYPE_CHECKING:
    from genens.parallel import Workers
    from genens.workflow.predicting import TablePredictor

_TABLE_SUFFIX = re.compile(
    r"(?i)\.(?:csv|tsv|tab|txt|dat|data|arff|xlsx|parquet|pq)(?:\.(?:gz|bz2|xz|zip))?$|\.zip$"
)
# Hidden files, those of Spark such as _SUCCESS, Excel's locks, and documentation.
_NO_TABLE = re.compile(r"(?i)[._]|~\$|(?:readme|licen[cs]e)\b")
# Its first line is the fingerprint of the request that the folder's predictions answer. Each other
# line says of an output which state of its table it was made from.
_STAMP = ".genens-predict"
_GOES_ON = "Finished files are kept: the same command goes on."


@dataclass(frozen=True)
class Request:
    """A model's file, and the options that shape its predictions. It travels to workers."""

    model: Path
    code: tuple[Path, ...]
    device: str | None
    reading: Mapping[str, Any]
    keep: bool
    accept: float | None
    force: bool = False

    @cached_property
    def predictor(self) -> "TablePredictor":
        with _starting_up():
            from genens.workflow.predicting import TablePredictor
            from genens.workflow.saved import SavedModel, functions_in

            saved = SavedModel.open(self.model, functions_in(self.code), self.device)
            return TablePredictor(saved, self.reading, self.keep, self.accept, self.force)

    def absolute(self) -> Self:
        """Return the request for a process that works in another folder."""
        code = tuple(as_path(file).absolute() for file in self.code)
        return replace(self, model=as_path(self.model).absolute(), code=code)

    def fingerprint(self) -> str:
        """Return what changes with the model's content and with the options."""
        try:
            with as_path(self.model).open("rb") as file:
                digest = hashlib.file_digest(file, "sha256")
        except OSError as error:
            raise InputError(f"Cannot read the model {self.model}: {error.strerror}.") from error
        options = {**self.reading, "keep": self.keep, "accept": self.accept}
        # Options that a later release adds count only once they are given.
        given = {name: value for name, value in options.items() if value is not None}
        digest.update(repr(sorted(given.items())).encode())
        return digest.hexdigest()


@contextmanager
def _starting_up() -> Iterator[None]:
    """Spare a new process from searching its libraries for garbage, now and when it ends."""
    if "torch" in sys.modules:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def names_many(data: Sequence[Path]) -> bool:
    return len(data) > 1 or as_path(data[0]).is_dir() or _is_pattern(as_path(data[0]))


def _tables_among(data: Sequence[Path], besides: Path) -> dict[Path, Path]:
    """Return each table, and its name below the folder that they share, without its suffix.

    What lies in the folder ``besides`` is left out, unless it or a folder in there was named.
    """
    tables, roots = list[Path](), list[Path]()
    for path in map(as_path, data):
        root, found = _expand(path)
        if not found:
            raise InputError(f"{path} names no table. See `genens predict --help`.")
        if found != [path] and besides.resolve() not in root.resolve().parents:
            found = [one for one in found if not one.resolve().is_relative_to(besides.resolve())]
        if not found:
            raise InputError(f"{path} names no table outside {besides}. Choose another --out.")
        tables += found
        roots.append(root)
    shared = os.path.commonpath([os.path.abspath(root) for root in roots])  # noqa: PTH100
    return {one: Path(_TABLE_SUFFIX.sub("", os.path.relpath(one, shared))) for one in tables}


def _expand(path: Path) -> tuple[Path, list[Path]]:
    """Return the folder that ``path`` starts from, and its files in order."""
    if path.is_dir():
        inside = (one for one in path.rglob("*") if _TABLE_SUFFIX.search(one.name))
        shown = (
            one for one in inside if not any(map(_NO_TABLE.match, one.relative_to(path).parts))
        )
        return path, sorted(filter(Path.is_file, shown))
    if _is_pattern(path):
        matches = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        root = next(parent for parent in path.parents if not _is_pattern(parent))
        return root, sorted(filter(Path.is_file, matches))
    if not path.exists():
        raise InputError(f"The file {path} does not exist.")
    return path.parent, [path]


def _is_pattern(path: Path) -> bool:
    return bool(re.search(r"[*?\[]", str(path))) and not os.path.lexists(path)


@dataclass(frozen=True)
class _Job:
    """A table to predict into a ``staged`` file, with so many ``threads`` or else the usual."""

    data: Path
    staged: Path
    threads: int | None


@dataclass(frozen=True)
class _Outcome:
    about_file: list[Note] = field(default_factory=list)
    about_model: list[Note] = field(default_factory=list)
    failure: str | None = None


def predict_many(
    request: Request,
    data: list[Path],
    out: Path,
    jobs: int,
    scheduler: str | None,
    tell: Callable[..., None],
    report: Listener,
) -> int:
    """Return how many files failed. ``tell`` takes a message, and any table that it is on."""
    out = as_path(out)
    outputs = _outputs(data, out)
    check_writable([out / _STAMP, *outputs.values()], inputs=[request.model, *outputs])
    fingerprint = request.fingerprint()
    made_from = _earlier_run(out, fingerprint, list(outputs.values()))
    missing = {
        table: path
        for table, path in outputs.items()
        if not path.exists() or made_from.get(_key(path, out)) != _state(table)
    }
    if n_done := len(outputs) - len(missing):
        tell(f"Files that were predicted before, and are kept: {n_done:,} of {len(outputs):,}.")
    n_failed = 0
    if missing:
        try:
            new_stamp = None if made_from else fingerprint
            n_failed = _predict_missing(
                request, new_stamp, missing, out, jobs, scheduler, tell, report
            )
        except KeyboardInterrupt:
            raise KeyboardInterrupt(_GOES_ON) from None
    tell(f"Files written to {out}: {len(missing) - n_failed:,}.")
    if n_failed:
        tell(f"Files that failed: {n_failed:,}. The same command tries only those again.")
    return n_failed


def _outputs(data: list[Path], out: Path) -> dict[Path, Path]:
    """Return the output of each table: Parquet for Parquet, and otherwise CSV."""
    if (out.suffix.lower() == ".csv" or is_parquet_name(out)) and not out.is_dir():
        raise InputError(f"Each table gets a file of its own, so --out names a folder, not {out}.")
    tables: dict[Path, Path] = {}
    for table, name in _tables_among(data, besides=out).items():
        path = out / f"{name}{'.parquet' if is_parquet_name(table) else '.csv'}"
        if not (first := tables.setdefault(path, table)).samefile(table):
            raise InputError(f"{first} and {table} would both be written to {path}. Rename one.")
    return {table: path for path, table in tables.items()}


def _earlier_run(out: Path, fingerprint: str, outputs: list[Path]) -> dict[str, str]:
    """Return each output's state. Refuse files that another model, or another program, wrote."""
    made_from = {}
    if (out / _STAMP).exists():
        first, *lines = (out / _STAMP).read_text(errors="replace").split("\n")
        if first == fingerprint:
            made_from = dict(line.partition(" ")[::2] for line in lines)
        else:
            outputs = [one for kind in ("csv", "parquet") for one in out.rglob(f"*.{kind}")]
    for path in outputs:
        if path.exists() and _key(path, out) not in made_from:
            raise InputError(
                f"{path} was not written by this model with these options. Choose another --out, "
                "or empty that folder."
            )
    return made_from


def _key(output: Path, out: Path) -> str:
    return quote(os.fsencode(output.relative_to(out).as_posix()))


def _state(table: Path) -> str:
    """Return what differs once a table has changed, or another has taken its name."""
    # A file that is moved or unpacked into place keeps its old mtime, but not its ctime.
    status, place = table.stat(), quote(bytes(table.resolve()))
    return f"{place} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _record(out: Path, output: Path, state: str) -> None:
    with (out / _STAMP).open("a") as stamp:
        stamp.write(f"\n{_key(output, out)} {state}")


def _predict_missing(
    request: Request,
    new_stamp: str | None,
    missing: dict[Path, Path],
    out: Path,
    jobs: int,
    scheduler: str | None,
    tell: Callable[..., None],
    report: Listener,
) -> int:
    # Slow to import, and a single table does without.
    from joblib import cpu_count

    from genens.parallel import start_workers

    jobs = min(jobs, len(missing))
    is_local = scheduler is None
    threads = max(1, cpu_count() // jobs) if is_local and jobs > 1 else None
    n_failed, about_model = 0, list[Note]()
    # Taken first, so that a table which changes while it is predicted is not done.
    states = {table: _state(table) for table in missing}
    with ExitStack() as stack:
        # A worker that is killed leaves its half-written file here, which goes with the folder.
        stage = hidden_folder(out.absolute(), stack)
        # The longest come first, so that no worker is left with one at the end.
        tables = sorted(missing, key=lambda table: -table.stat().st_size)
        work = {
            _Job(
                one if is_local else one.absolute(), stage / f"{at}{missing[one].suffix}", threads
            ): one
            for at, one in enumerate(tables)
        }
        shared = {"request": request if is_local else request.absolute()}
        workers = stack.enter_context(start_workers(_work, shared, jobs, scheduler, _GOES_ON))
        report("Predicting", 0, len(work))
        for n_ended, (job, outcome) in enumerate(_run(list(work), workers), 1):
            table = work[job]
            if outcome.failure is None:
                if new_stamp and n_ended == n_failed + 1:
                    write_files({out / _STAMP: new_stamp.encode()})
                # Wherever a run stops, the output is known as ours, and as done only if it is.
                _record(out, missing[table], "")
                _move(job.staged, missing[table])
                _record(out, missing[table], states[table])
            else:
                n_failed += 1
                tell(f"Failed: {outcome.failure}", table)
            for note in outcome.about_file:
                tell(note, table)
            about_model = outcome.about_model or about_model
            report("Predicting", n_ended, len(work))
    for note in about_model:
        tell(note)
    return n_failed


def _move(staged: Path, output: Path) -> None:
    if not staged.exists():
        raise InputError(
            f"The workers do not write to {output.parent}. Use a folder that all share."
        )
    output.parent.mkdir(parents=True, exist_ok=True)
    staged.replace(output)


def _run(jobs: list[_Job], workers: "Workers") -> Iterator[tuple[_Job, _Outcome]]:
    waiting, suspects = jobs[::-1], []
    running: dict[Future[_Outcome], _Job] = {}
    while waiting or running:
        while waiting and len(running) < workers.capacity():
            running[workers.submit("request", waiting[-1])] = waiting[-1]
            waiting.pop()
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            job = running.pop(future)
            try:
                yield job, future.result()
            except workers.crashes:
                suspects.append(job)
    # A crash takes other files with it, so only one that crashes alone is to blame.
    for job in suspects:
        try:
            yield job, workers.submit("request", job).result()
        except workers.crashes:
            yield job, _Outcome(failure="Its process died, perhaps for lack of memory.")


def _work(request: Request, job: _Job) -> _Outcome:
    """Predict one file. A fault of the model is raised, as it would stop every file."""
    predictor = request.predictor
    if job.threads is not None:
        import torch
        from threadpoolctl import threadpool_limits

        torch.set_num_threads(threads := min(job.threads, torch.get_num_threads()))
        threadpool_limits(threads)
    try:
        return _Outcome(predictor.write(job.data, job.staged), predictor.notes())
    except InputError as error:
        return _Outcome(failure=str(error))
