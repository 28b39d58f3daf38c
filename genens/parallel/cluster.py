"""Dask clusters: reaching one, or starting one on loopback. Dask is optional, and imported here."""

import logging
import os
import pickle
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext, suppress
from types import ModuleType
from typing import Any

import cloudpickle

from genens.errors import InputError

_LOOPBACK = "127.0.0.1"
_START_SECONDS = 300


def dask_distributed(purpose: str = "A scheduler") -> ModuleType:
    try:
        import distributed
    except ImportError as error:
        raise InputError(f'{purpose} needs Dask: pip install "genens-ssl[dask]"') from error
    return distributed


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
            raise InputError(
                f"The Dask scheduler at {address} went away. {if_lost}".rstrip()
            ) from error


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
def local_cluster(n_workers: int) -> Iterator[str]:
    """Yield the address of a new cluster, whose processes end with the block."""
    distributed = dask_distributed("Training in several processes")
    with (
        tempfile.TemporaryDirectory(prefix="genens-", ignore_cleanup_errors=True) as folder,
        distributed.LocalCluster(
            n_workers=0,
            host=_LOOPBACK,
            protocol="tcp://",
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        _workers(cluster.scheduler_address, n_workers, folder),
    ):
        try:
            cluster.wait_for_workers(n_workers, timeout=_START_SECONDS)
        except TimeoutError as error:
            raise InputError(f"The local Dask workers did not start: {error}") from error
        yield cluster.scheduler_address


@contextmanager
def _workers(address: str, n_workers: int, folder: str) -> Iterator[None]:
    """Run Dask's own command: ``LocalCluster``'s workers would each run the user's script anew."""
    options = {
        "host": _LOOPBACK,
        "dashboard-address": f"{_LOOPBACK}:0",
        "nworkers": n_workers,
        "nthreads": 1,
        "memory-limit": 0,
        "local-directory": folder,
        # They also end if this process is killed, as they then lose their scheduler.
        "death-timeout": 60,
    }
    command: list[Any] = [sys.executable, "-P", "-m", "distributed.cli.dask_worker", address]
    command += ["--no-dashboard", *(f"--{name}={value}" for name, value in options.items())]
    settings = {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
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
