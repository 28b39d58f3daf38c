"""Where calls of a function run: in this process, in joblib's processes, or on a Dask cluster."""

import os
import pickle
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache, lru_cache
from multiprocessing import Pipe, resource_tracker
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import cloudpickle
from joblib import cpu_count
from joblib.externals.loky import BrokenProcessPool, get_reusable_executor

from genens.parallel.cluster import connect, dask_distributed, send

Work = Callable[[Any, Any], Any]
Shared = Mapping[str, Any]


@dataclass(frozen=True)
class Workers:
    """The processes that run ``work(shared[name], part)`` for many parts.

    Attributes
    ----------
    submit
        Takes ``name`` and ``part``. The shared value travels once, and not with each part.
    capacity
        Returns how many parts should be under way at once.
    crashes
        What a part raises when its process dies.
    """

    submit: Callable[[str, Any], Future[Any]]
    capacity: Callable[[], int]
    crashes: tuple[type[Exception], ...] = ()


def start_workers(
    work: Work, shared: Shared, jobs: int, scheduler: Any, if_lost: str = ""
) -> AbstractContextManager[Workers]:
    """Use the ``scheduler``, or else ``jobs`` processes. ``if_lost`` is as for ``connect``."""
    if scheduler is not None:
        return _cluster(work, shared, scheduler, if_lost)
    if jobs > 1:
        # Processes are used even on one core, so that a crash does not end the caller.
        return _processes(work, shared, min(jobs, max(2, cpu_count())))

    def run_here(name: str, part: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(work(shared[name], part))
        return future

    return nullcontext(Workers(run_here, lambda: 1))


@contextmanager
def _processes(work: Work, shared: Shared, jobs: int) -> Iterator[Workers]:
    def pool() -> Any:
        # It gives the same pool each time, or a new one after a crash.
        return get_reusable_executor(
            jobs, timeout=300, initializer=_end_with_parent, initargs=_lifeline()[:1]
        )

    with tempfile.TemporaryDirectory(prefix="genens-") as folder:

        @cache
        def file_of(name: str) -> Path:
            path = Path(folder, str(list(shared).index(name)))
            path.write_bytes(cloudpickle.dumps(shared[name]))
            return path

        def submit(name: str, part: Any) -> Any:
            file, executor = file_of(name), pool()
            with _deaf_to_ctrl_c():
                return executor.submit(_run_from_file, work, file, part)

        try:
            yield Workers(submit, lambda: jobs, (BrokenProcessPool,))
        finally:
            pool().shutdown(kill_workers=True)


@lru_cache(maxsize=1)
def _value_in(path: Path) -> Any:
    return pickle.loads(path.read_bytes())


def _run_from_file(work: Work, path: Path, part: Any) -> Any:
    return work(_value_in(path), part)


@contextmanager
def _cluster(work: Work, shared: Shared, scheduler: Any, if_lost: str) -> Iterator[Workers]:
    with connect(scheduler, if_lost) as client:
        remote = lru_cache(maxsize=2)(lambda name: send(client, shared[name]))
        executor = client.get_executor(pure=False)
        yield Workers(
            lambda name, part: executor.submit(work, remote(name), part),
            lambda: 2 * max(1, len(client.nthreads())),
            (dask_distributed().KilledWorker,),
        )


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Hide Ctrl-C from processes started in the block, so that they print no tracebacks."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    # The tracker is started first, since starting it unblocks the signal.
    resource_tracker.ensure_running()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@cache
def _lifeline() -> tuple[Connection, Connection]:
    """Return the reading and the writing end of a pipe that closes when this process ends."""
    return Pipe(duplex=False)


def _end_with_parent(reading_end: Connection) -> None:
    """Stop working once the parent is killed, as nobody is left to take the result.

    The parent's ``_lifeline`` closes then. ``os.getppid`` would not change on Windows.
    """

    def watch() -> None:
        wait([reading_end])
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
