"""The predictions for many files: one output each, shared among workers, and never made twice.

Only the processes that predict import torch.
"""

import gc
import glob
import hashlib
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote, unquote

from genens.data.wording import TableNote, listed
from genens.errors import InputError
from genens.files.paths import as_path, files_among, is_one_table, is_parquet_name, missing
from genens.files.photos import holds_photos
from genens.notes import Note
from genens.progress import track
from genens.storage.atomic import check_writable, only_writer, write_files
from genens.workflow.options import PredictOptions

if TYPE_CHECKING:
    from genens.workflow.predicting import TablePredictor

# A file in a folder that has none of these is tried too, and skipped if it is no table.
_TABLE_SUFFIX = re.compile(
    r"(?i)\.(?:csv|tsv|tab|txt|dat|data|arff|xlsx|parquet|pq|jsonl|ndjson)"
    r"(?:\.(?:gz|bz2|xz|zip))?$|\.zip$"
)
# Its first line is the fingerprint of the request that the folder's predictions answer. The line
# "model" has that of the model alone. Each other line says of an output which state of its table it
# was made from.
_STAMP = ".genens-predict"
_GOES_ON = "Finished files are kept: the same command goes on."
# Takes messages, and any ``table`` that they are on.
Tell = Callable[..., None]


@dataclass(frozen=True)
class Request:
    """A model's file, and the options that shape its predictions. It travels to workers."""

    model: Path
    options: PredictOptions

    @cached_property
    def predictor(self) -> "TablePredictor":
        with _starting_up():
            from genens.workflow.predicting import TablePredictor

            return TablePredictor(self.model, self.options)

    def absolute(self) -> "Request":
        """Return the request for a process that works in another folder."""
        code = tuple(as_path(file).absolute() for file in self.options.code)
        return Request(as_path(self.model).absolute(), replace(self.options, code=code))

    def fingerprints(self) -> tuple[str, str]:
        """Return what changes with the model's content, and what changes with the options too."""
        digest, own = _digest(self.model, "model"), self.options
        of_model, code = digest.hexdigest(), [_digest(one, "code").digest() for one in own.code]
        options = vars(own.reading) | {"keep": own.keep_columns, "accept": own.accept}
        options |= {"level": own.level, "device": own.device}
        options |= {"code": code or None, "force": own.force or None}
        # Options that a later release adds count only once they are given.
        given = {name: value for name, value in options.items() if value is not None}
        digest.update(repr(sorted(given.items())).encode())
        return of_model, digest.hexdigest()


def _digest(path: Path, what: str) -> Any:
    try:
        with as_path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256")
    except OSError as error:
        raise InputError(f"Cannot read the {what} {path}: {error.strerror}.") from error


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


def names_many(data: Sequence[Path], out: str | None) -> bool:
    if len(data) == 1 and holds_photos(as_path(data[0])):
        return False
    # A shell's pattern may happen to match one file.
    if len(data) > 1 or (out and (out.endswith(("/", os.sep)) or as_path(out).is_dir())):
        return True
    if (path := as_path(data[0])).is_dir():
        return not (is_one_table(path) and (out is None or _names_a_file(Path(out))))
    return _is_pattern(path)


def _names_a_file(out: Path) -> bool:
    return (out.suffix.lower() == ".csv" or is_parquet_name(out)) and not out.is_dir()


def _tables_among(data: Sequence[Path], besides: Path, notes: list[Note]) -> dict[Path, Path]:
    """Return each table, and its name below the folder that they share, without its suffix.

    What lies in the folder ``besides`` is left out, unless it or a folder in there was named.
    """
    tables, roots, outputs = list[Path](), list[Path](), besides.resolve()
    for path in map(as_path, data):
        root, found = _expand(path, notes)
        if not found:
            raise InputError(f"{path} names no table. See `genens predict --help`.")
        if found != [path] and outputs not in root.resolve().parents:
            outside = [one for one in found if not one.resolve().is_relative_to(outputs)]
            if len(outside) < len(found):
                notes.append(TableNote.FILE_SKIPPED(path=besides, why="It holds the outputs."))
            found = outside
        if not found:
            raise InputError(f"{path} names no table outside {besides}. Choose another --out.")
        tables += found
        roots.append(root)
    shared = os.path.commonpath([os.path.abspath(root) for root in roots])  # noqa: PTH100
    return {one: Path(_TABLE_SUFFIX.sub("", os.path.relpath(one, shared))) for one in tables}


def _expand(path: Path, notes: list[Note]) -> tuple[Path, list[Path]]:
    """Return the folder that ``path`` starts from, and its files in order."""
    if path.is_dir():
        return path, files_among(path.iterdir(), notes)
    if _is_pattern(path):
        matches = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        root = next(parent for parent in path.parents if not _is_pattern(parent))
        found = ([one] if one.is_file() else files_among([one], notes) for one in matches)
        return root, sorted(set().union(*found))
    if not path.exists():
        raise missing(path)
    return path.parent, [path]


def _is_pattern(path: Path) -> bool:
    return glob.has_magic(str(path)) and not os.path.lexists(path)


class _Job(NamedTuple):
    """A table to predict into a ``staged`` file, with so many ``threads`` or else the usual."""

    data: Path
    staged: Path
    threads: int | None


@dataclass(frozen=True)
class _Outcome:
    about_file: list[Note] = field(default_factory=list)
    about_model: list[Note] = field(default_factory=list)
    failure: str | None = None
    is_empty: bool = False


def predict_many(
    request: Request, data: list[Path], out: Path, jobs: int, scheduler: str | None, tell: Tell
) -> int:
    """Return how many files failed."""
    out, notes = as_path(out), list[Note]()
    outputs = _outputs(data, out, notes)
    check_writable([out / _STAMP, *outputs.values()], inputs=[request.model, *outputs])
    tell(*dict.fromkeys(notes))
    meant = {*map(as_path, data), *(one for one in outputs if _TABLE_SUFFIX.search(one.name))}
    with only_writer(out) as stage:
        stamp, ends = _Stamp(out, request, outputs), Counter[str]()
        if n_done := len(outputs) - len(stamp.missing):
            tell(f"Files that were predicted before, and are kept: {n_done:,} of {len(outputs):,}.")
        if stamp.of_other_options:
            tell(TableNote.OTHER_OPTIONS(names=listed(stamp.of_other_options)))
        outcomes = _predict(request, stamp.missing, stage, jobs, scheduler)
        about_model = list[Note]()
        try:
            with closing(outcomes):
                for table, staged, outcome in outcomes:
                    is_meant = table in meant or stamp.has(table)
                    if outcome.failure is None and (is_meant or not outcome.is_empty):
                        stamp.move(table, staged)
                        ends["written"] += 1
                        tell(*outcome.about_file, table=table)
                    elif is_meant:
                        if stamp.has(table):
                            stamp.clear()
                        ends["failed"] += 1
                        tell(f"Failed: {outcome.failure}", table=table)
                    else:
                        why = outcome.failure or "It has no rows."
                        tell(TableNote.FILE_SKIPPED(path=table, why=why))
                    about_model = outcome.about_model or about_model
        except KeyboardInterrupt:
            raise KeyboardInterrupt(_GOES_ON) from None
    if not n_done + ends.total():
        raise InputError(f"{data[0]} names no table. See `genens predict --help`.")
    tell(*about_model, f"Files written to {out}: {ends['written']:,}.")
    if n_failed := ends["failed"]:
        tell(f"Files that failed, and have no output: {n_failed:,}. A rerun tries only those.")
    return n_failed


def _outputs(data: list[Path], out: Path, notes: list[Note]) -> dict[Path, Path]:
    """Return the output of each table: Parquet for Parquet, and otherwise CSV."""
    if _names_a_file(out):
        raise InputError(f"Each table gets a file of its own, so --out names a folder, not {out}.")
    tables: dict[Path, Path] = {}
    for table, name in _tables_among(data, out, notes).items():
        path = out / f"{name}{'.parquet' if is_parquet_name(table) else '.csv'}"
        if not (first := tables.setdefault(path, table)).samefile(table):
            raise InputError(f"{first} and {table} would both be written to {path}. Rename one.")
    return {table: path for path, table in tables.items()}


class _Stamp:
    """What a folder's outputs were made from. Those of another model or program are refused.

    ``missing`` holds the output of each table that is not done.
    """

    def __init__(self, out: Path, request: Request, outputs: dict[Path, Path]) -> None:
        self._out, (model, self._request) = out, request.fingerprints()
        sources = map(as_path, (request.model, *request.options.code))
        self._sources = {one: _state(one) for one in sources}
        text = (out / _STAMP).read_text(errors="replace") if (out / _STAMP).exists() else ""
        first, *lines = text.split("\n")
        known, others = dict(line.partition(" ")[::2] for line in lines), list(outputs.values())
        if known.pop("model", None) != model and first != self._request and text:
            known, others = {}, [*out.rglob("*.csv"), *out.rglob("*.parquet")]
        for path in (one for one in others if one.exists() and _key(one, out) not in known):
            raise InputError(
                f"{path} was not written by this model. Choose another --out, or empty that folder."
            )
        if first != self._request:
            known = dict.fromkeys(known, "")
        # Taken first, so that a table which changes while it is predicted is not done.
        self._states = {table: _state(table) for table in outputs}
        self.missing = {
            table: path
            for table, path in outputs.items()
            if not path.exists() or known.get(_key(path, out)) != self._states[table]
        }
        keys = {_key(path, out) for path in outputs.values()}
        left = (key for key, state in known.items() if key and not state and key not in keys)
        self.of_other_options = [name for name in map(unquote, left) if (out / name).exists()]
        self._known, self._is_cleared = known | {"model": model}, False

    def has(self, table: Path) -> bool:
        return _key(self.missing[table], self._out) in self._known

    def clear(self) -> None:
        """Remove the outputs that are out of date. This waits until the model is known to load."""
        if not self._is_cleared:
            known = dict(self._known)
            for path in self.missing.values():
                path.unlink(missing_ok=True)
                known.pop(_key(path, self._out), None)
            lines = [self._request, *map(" ".join, known.items())]
            write_files({self._out / _STAMP: "\n".join(lines).encode()})
        self._is_cleared = True

    def move(self, table: Path, staged: Path) -> None:
        output = self.missing[table]
        if not staged.exists():
            raise InputError(
                f"The workers do not write to {output.parent}. Use a folder that all share."
            )
        # A worker loads the model when it starts, and would get that of a newer fit.
        for path in (one for one, state in self._sources.items() if _state(one) != state):
            raise InputError(f"{path} changed during the run, so no more files were written.")
        self.clear()
        # Wherever a run stops, an output that exists is known as ours.
        with (self._out / _STAMP).open("a") as stamp:
            stamp.write(f"\n{_key(output, self._out)} {self._states[table]}")
        output.parent.mkdir(parents=True, exist_ok=True)
        staged.replace(output)


def _key(output: Path, out: Path) -> str:
    return quote(os.fsencode(output.relative_to(out).as_posix()))


def _state(table: Path) -> str:
    """Return what differs once a table has changed, or another has taken its name."""
    # A file that is moved or unpacked into place keeps its old mtime, but not its ctime.
    status, place = table.stat(), quote(bytes(table.resolve()))
    return f"{place} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _predict(
    request: Request, missing: dict[Path, Path], stage: Path, jobs: int, scheduler: str | None
) -> Generator[tuple[Path, Path, _Outcome], None, None]:
    """Yield each table, the file in ``stage`` that was written for it, and how that went."""
    if not missing:
        return
    # Slow to import, and a single table does without.
    from joblib import cpu_count

    from genens.parallel import DIED, start_workers

    jobs, is_local = min(jobs, len(missing)), scheduler is None
    threads = max(1, cpu_count() // jobs) if is_local and jobs > 1 else None
    # The longest come first, so that no worker is left with one at the end.
    work = {}
    for at, table in enumerate(sorted(missing, key=lambda table: -table.stat().st_size)):
        staged = stage / f"{at}{missing[table].suffix}"
        work[_Job(table if is_local else table.absolute(), staged, threads)] = table
    shared = {"request": request if is_local else request.absolute()}
    with start_workers(_work, shared, jobs, scheduler, _GOES_ON) as workers:
        ended = workers.run(list(work), lambda _: "request")
        for _ in track("Predicting", range(len(work))):
            ((job, outcome),) = next(ended)
            yield work[job], job.staged, outcome or _Outcome(failure=DIED)


def _work(request: Request, batch: list[_Job]) -> list[_Outcome]:
    """Predict a batch of one file. A fault of the model is raised, as it would stop every file."""
    from genens.files.table import NoRowsError  # It brings pandas.

    predictor, (job,) = request.predictor, batch
    if job.threads is not None:
        import torch
        from threadpoolctl import threadpool_limits

        torch.set_num_threads(threads := min(job.threads, torch.get_num_threads()))
        threadpool_limits(threads)
    try:
        return [_Outcome(predictor.write(job.data, job.staged), predictor.notes())]
    except NoRowsError as error:
        predictor.write(None, job.staged)
        return [_Outcome([TableNote.NO_ROWS(why=str(error))], is_empty=True)]
    except InputError as error:
        return [_Outcome(failure=str(error))]
