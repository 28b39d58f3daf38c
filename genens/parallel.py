"""Running work in other processes: joblib's, or those of a Dask cluster. Dask is optional."""

import asyncio
import io
import logging
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from importlib import import_module
from multiprocessing import Pipe, connection, resource_tracker
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NoReturn

import cloudpickle
from joblib import cpu_count
from joblib.externals.loky import BrokenProcessPool, get_reusable_executor

from genens.errors import InputError, require_extra

DIED = "Its process died, perhaps for lack of memory."
_LOOPBACK = "127.0.0.1"
_START_SECONDS = 300
# How often to ask which workers are left, and how long to wait when none is.
_CHECK_SECONDS, _WAIT_SECONDS = 1.0, 60.0
# The reading and the writing end of a pipe that closes when this process ends.
_lifeline = cache(partial(Pipe, duplex=False))
Work = Callable[[Any, Any], Any]
Shared = Mapping[str, Any]


def dask_distributed(purpose: str = "A scheduler", also: str = "dask") -> ModuleType:
    require_extra("dask", purpose, "distributed", also)
    return import_module("distributed")


@contextmanager
def connect(scheduler: Any, if_lost: str = "") -> Iterator[Any]:
    """Yield a client for an address, or the user's own client, which stays open.

    If the scheduler goes away in the block, the error says so, and ends with ``if_lost``.
    """
    distributed = dask_distributed()
    if isinstance(scheduler, distributed.Client):
        if scheduler.status != "running":
            raise InputError("The Dask client is closed. Give an open one, or an address.")
        address, opened = scheduler.scheduler.address, nullcontext(scheduler)
    elif isinstance(scheduler, str) and scheduler.strip():
        try:
            address, opened = scheduler, distributed.Client(scheduler, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error
    else:
        raise InputError(f"scheduler must be a Dask address or client, not {scheduler!r}.")
    with opened as client:
        try:
            yield client
        except Exception as error:
            # Dask reports a lost scheduler in many ways, depending on what was under way.
            cut = isinstance(error, CancelledError | distributed.comm.CommClosedError)
            if not cut and client.status == "running":
                raise
            message = f"The Dask scheduler at {address} went away. {if_lost}".rstrip()
            raise InputError(message) from error


def submit(client: Any, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Start a task that is not merged with an equal one, and whose arguments may be large."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(function, *arguments, pure=False, **options)


def send(client: Any, value: Any) -> Any:
    """Return a future that stands for ``value`` among the arguments of a task."""
    # A task, unlike scattered data, is made again when the worker that held it is lost.
    return submit(client, pickle.loads, cloudpickle.dumps(value))


@contextmanager
def local_cluster(n_workers: int) -> Iterator[Any]:
    """Yield the client of a new cluster, whose processes end with the block.

    Dask runs whatever it is sent, so every connection must show a key that only this call has.
    """
    distributed = dask_distributed("Training in several processes", "cryptography")
    with (
        tempfile.TemporaryDirectory(prefix="genens-", ignore_cleanup_errors=True) as folder,
        # Dask's web pages would show its tasks and logs to anyone.
        import_module("dask.config").set({"distributed.scheduler.http.routes": []}),
        distributed.LocalCluster(
            n_workers=0,
            host=_LOOPBACK,
            security=True,
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        _workers(cluster, n_workers, folder),
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        try:
            cluster.wait_for_workers(n_workers, timeout=_START_SECONDS)
        except TimeoutError as error:
            raise InputError(f"The local Dask workers did not start: {error}") from error
        yield client


@contextmanager
def _workers(cluster: Any, n_workers: int, folder: str) -> Iterator[None]:
    """Run Dask's own command: ``LocalCluster``'s workers would each run the user's script anew."""
    # Only its owner can open a temporary folder.
    (certificate := Path(folder, "certificate.pem")).write_text(cluster.security.tls_worker_cert)
    (key := Path(folder, "key.pem")).write_text(cluster.security.tls_worker_key)
    command = [sys.executable, "-P", "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
    command += [f"--tls-ca-file={certificate}", f"--tls-cert={certificate}", f"--tls-key={key}"]
    command += ["--protocol=tls", f"--host={_LOOPBACK}", f"--dashboard-address={_LOOPBACK}:0"]
    command += ["--no-dashboard", f"--nworkers={n_workers}", "--nthreads=1", "--memory-limit=0"]
    # By the timeout they also end if this process is killed, as they then lose their scheduler.
    command += [f"--local-directory={folder}", "--death-timeout=60"]
    settings = {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
        "DASK_LOGGING__DISTRIBUTED": "critical",
        "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    }
    # It is installed with Dask, which is optional.
    import psutil

    # In a session of their own they miss Ctrl-C, and so print no tracebacks.
    parent = psutil.Popen(
        command, env=os.environ | settings, stdin=subprocess.DEVNULL, start_new_session=True
    )
    try:
        yield
    finally:
        with suppress(psutil.NoSuchProcess):
            # The parent is stopped first, or it would restart each worker that is killed.
            parent.suspend()
            for child in parent.children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    child.kill()
            parent.kill()
        parent.wait()


def constants_in(value: Any) -> list[Any]:
    """Return the functions, classes and frozen dataclasses that a pickle of ``value`` holds."""
    constants = []

    class Lister(cloudpickle.Pickler):
        def reducer_override(self, part: Any) -> Any:
            settings = getattr(type(part), "__dataclass_params__", None)
            if isinstance(part, type | FunctionType) or (settings and settings.frozen):
                constants.append(part)
            return super().reducer_override(part)

    Lister(io.BytesIO()).dump(value)
    return constants


class _Parcel:
    """A ``value`` that two processes hold, whose constants their messages name by position.

    So a view that many agents share is still one object when they come back, and a user's function
    is the user's own, which a saved model relies on.
    """

    def __init__(self, value: Any) -> None:
        self.value, self._constants = value, constants_in(value)

    def dumps(self, message: Any) -> bytes:
        places = {id(part): at for at, part in enumerate(self._constants)}

        class Writer(cloudpickle.Pickler):
            def persistent_id(self, part: Any) -> int | None:
                return places.get(id(part))

        Writer(file := io.BytesIO()).dump(message)
        return file.getvalue()

    def loads(self, content: bytes) -> Any:
        class Reader(pickle.Unpickler):
            persistent_load = self._constants.__getitem__

        return Reader(io.BytesIO(content)).load()


def _open(content: bytes) -> _Parcel:
    try:
        return pickle.loads(content)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"A Dask worker lacks code that this fit needs: {error}. Install the same genens, "
            "and the modules that your agents come from, on every worker."
        ) from error


class Lost(Exception):
    """The answer of a resident whose worker has gone."""


@dataclass
class _Home:
    """Where a resident lives, and its call that is under way."""

    worker: str
    box: Any
    n_calls: int = 0
    task: Any = None
    answer: Future[bytes] | None = None


class Residents:
    """Objects by key, each on one worker, where the ``shared`` value travels once.

    A call is a short task, so residents of one worker take turns, and nothing outlives the client.
    """

    def __init__(self, client: Any, shared: Any) -> None:
        self._client, self._parcel = client, _Parcel(shared)
        self._content = send(client, cloudpickle.dumps(self._parcel))
        self._opened: dict[str, Any] = {}
        self._homes: dict[Hashable, _Home] = {}
        self._checked = self._last_seen = time.monotonic()

    def start(self, key: Hashable, make: Callable[..., Any], *arguments: Any) -> bool:
        """Run ``make(shared, *arguments)`` on the least busy worker, and say if there was one.

        The resident answers None once it is ready.
        """
        while not (workers := self._workers()):
            if time.monotonic() > self._last_seen + _WAIT_SECONDS:
                return False
            time.sleep(_CHECK_SECONDS)
        taken = Counter(home.worker for home in self._homes.values())
        worker = min(workers, key=lambda one: taken[one])
        if worker not in self._opened:
            self._opened[worker] = submit(self._client, _open, self._content, workers=[worker])
        recipe = self._parcel.dumps((make, arguments))
        box = submit(self._client, _Box, self._opened[worker], recipe, workers=[worker])
        self._homes[key] = _Home(worker, box)
        self.call(key, lambda resident: None)
        return True

    def call(self, key: Hashable, method: Callable[..., Any], *arguments: Any) -> None:
        """Begin ``method(resident, *arguments)``. Its last call must have been answered."""
        home, message = self._homes[key], self._parcel.dumps((method, arguments))
        home.n_calls += 1
        call = (_Box.answer, home.box, home.n_calls, message)
        home.task = submit(self._client, *call, workers=[home.worker])
        # Fetching blocks for ever if the worker has just gone, so the client's event loop does it.
        loop = self._client.loop.asyncio_loop
        home.answer = asyncio.run_coroutine_threadsafe(asyncio.wait_for(home.task, None), loop)

    def answers(self) -> dict[Any, Any]:
        """Wait briefly, and return the answers that have come. ``Lost`` ends its resident."""
        awaited = {home.answer: key for key, home in self._homes.items() if home.answer}
        found: dict[Any, Any] = {}
        for answer in wait(awaited, _CHECK_SECONDS, FIRST_COMPLETED).done:
            key = awaited[answer]
            self._homes[key].answer = None
            try:
                found[key] = self._parcel.loads(answer.result())
            except (Lost, dask_distributed().KilledWorker):
                found[key] = Lost
        if time.monotonic() > self._checked + _CHECK_SECONDS:
            workers = self._workers()
            gone = (key for key, home in self._homes.items() if home.worker not in workers)
            found |= {key: Lost for key in gone if key not in found}
        for key in (key for key, answer in found.items() if answer is Lost):
            self.end(key)
        return found

    def end(self, key: Hashable) -> None:
        home = self._homes.pop(key)
        if home.answer:
            home.answer.cancel()
        # An error's traceback could otherwise keep these futures, and the worker's memory.
        home.task.release()
        home.box.release()

    def close(self) -> None:
        for key in list(self._homes):
            self.end(key)
        for future in [*self._opened.values(), self._content]:
            future.release()

    def _workers(self) -> list[str]:
        """Return those that are not retiring. Dask would wait for ever to move their residents."""
        found = self._client.sync(self._client.scheduler.identity)["workers"]
        workers = [name for name, one in found.items() if one["status"] != "closing_gracefully"]
        self._checked = time.monotonic()
        if workers:
            self._last_seen = self._checked
        return workers


class _Box:
    """A resident on its worker."""

    def __init__(self, parcel: _Parcel, recipe: bytes) -> None:
        make, arguments = parcel.loads(recipe)
        self._parcel, self._resident, self._n_calls = parcel, make(parcel.value, *arguments), 0

    def answer(self, number: int, message: bytes) -> bytes:
        self._n_calls += 1
        if number != self._n_calls:
            # A new worker has taken a lost one's address, and Dask has made the resident anew.
            raise Lost
        method, arguments = self._parcel.loads(message)
        return self._parcel.dumps(method(self._resident, *arguments))

    def __reduce__(self) -> NoReturn:
        """Keep Dask from spilling it to disk: a copy's optimizer would lose its parameters."""
        raise TypeError("A resident stays in the memory of its worker.")


@dataclass(frozen=True)
class Workers:
    """The processes that run ``work(shared[name], part)`` for many parts.

    ``submit`` takes ``name`` and ``part``. The shared value travels once, and not with each part.
    """

    submit: Callable[[str, Any], Future[Any]]
    capacity: Callable[[], int]  # How many parts should be under way at once.
    crashes: tuple[type[Exception], ...] = ()  # What a part raises when its process dies.

    def run(
        self, parts: Sequence[Any], name_of: Callable[[Any], str], most: int = 1
    ) -> Iterator[list[tuple[Any, Any]]]:
        """Yield the parts of each finished batch with their results; None if one kills its worker.

        The work takes a list of up to ``most`` parts, and returns the results of the first or more.
        """
        waiting, suspects = deque(parts), []
        running: dict[Future[list[Any]], list[Any]] = {}
        while waiting or running:
            capacity = self.capacity()
            while waiting and len(running) < capacity:
                size, name = min(most, len(waiting) // (2 * capacity)), name_of(waiting[0])
                batch = [waiting.popleft()]
                while waiting and len(batch) < size and name_of(waiting[0]) == name:
                    batch.append(waiting.popleft())
                try:
                    future = self.submit(name, batch)
                except self.crashes as error:  # A worker has only just died.
                    (future := Future()).set_exception(error)
                running[future] = batch
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                batch = running.pop(future)
                try:
                    results = future.result()
                except self.crashes:
                    suspects.append(batch[0])
                    waiting.extendleft(reversed(batch[1:]))
                    continue
                waiting.extendleft(reversed(batch[len(results) :]))
                yield list(zip(batch, results, strict=False))
        # A crash also ends the other running batches, so each suspect runs again alone.
        for part in suspects:
            try:
                yield [(part, *self.submit(name_of(part), [part]).result())]
            except self.crashes:
                yield [(part, None)]


@contextmanager
def start_workers(
    work: Work, shared: Shared, jobs: int, scheduler: Any, if_lost: str = ""
) -> Iterator[Workers]:
    """Use the ``scheduler``, or else ``jobs`` processes. ``if_lost`` is as for ``connect``."""

    def run_here(name: str, part: Any) -> Future[Any]:
        (future := Future[Any]()).set_result(work(shared[name], part))
        return future

    if scheduler is not None:
        with connect(scheduler, if_lost) as client:
            remote = lru_cache(maxsize=2)(lambda name: send(client, shared[name]))
            executor = client.get_executor(pure=False)
            yield Workers(
                lambda name, part: executor.submit(work, remote(name), part),
                lambda: 2 * max(1, len(client.nthreads())),
                (dask_distributed().KilledWorker,),
            )
    elif jobs > 1:
        # Processes are used even on one core, so that a crash does not end the caller.
        with in_processes(work, shared, min(jobs, max(2, cpu_count()))) as workers:
            yield workers
    else:
        yield Workers(run_here, lambda: 1)


@contextmanager
def in_processes(work: Work, shared: Shared, jobs: int) -> Iterator[Workers]:
    # It gives the same pool each time, or a new one after a crash.
    watching = {"initializer": _end_with_parent, "initargs": _lifeline()[:1]}
    pool = partial(get_reusable_executor, jobs, timeout=300, **watching)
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


def _end_with_parent(reading_end: connection.Connection) -> None:
    """Stop working once the parent is killed, as nobody is left to take the result.

    The parent's ``_lifeline`` closes then. ``os.getppid`` would not change on Windows.
    """

    def watch() -> None:
        connection.wait([reading_end])
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
