"""The ``genens`` command: run it, and turn whatever stops it into a message and an exit status."""

import os
import signal
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from signal import SIGTERM

from cyclopts import CycloptsError

from genens.cli.commands import app
from genens.cli.terminal import tell
from genens.errors import InputError

_FAILED = 2
# What a shell reports for a process that Ctrl-C, a closed pipe or kill ended.
_INTERRUPTED = 130
_PIPE_CLOSED = 141
_TERMINATED = 143


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in ``argv`` (by default, the process's own) and return its exit status."""
    stopped = _INTERRUPTED

    def terminate(*_: object) -> None:
        nonlocal stopped
        stopped = _TERMINATED
        raise KeyboardInterrupt

    try:
        with ExitStack() as stack, warnings.catch_warnings():
            # As on Ctrl-C, half-written files are removed. Only the main thread may ask for that.
            with suppress(ValueError):
                stack.callback(signal.signal, SIGTERM, signal.signal(SIGTERM, terminate))
            warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")
            command, bound, _ = app.parse_args(argv, print_error=False, exit_on_error=False)
            return command(*bound.args, **bound.kwargs) or 0
    except KeyboardInterrupt as stop:
        status, message = stopped, f"Stopped. {stop}"
    except BrokenPipeError:
        return _PIPE_CLOSED
    except Exception as error:
        if os.environ.get("GENENS_TRACEBACK"):
            raise
        status, message = _FAILED, f"Error: {_explain(error)}"
    # Standard error may be on the full disk too, and the exit status must still tell.
    with suppress(OSError):
        tell(message)
    return status


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, InputError | OSError):
        return str(error)
    if isinstance(error, CycloptsError):
        cause = error.__cause__
        return str(cause) if isinstance(cause, InputError) else f"{error} See --help."
    if isinstance(error, MemoryError):
        return "There is not enough memory for this table. Try fewer rows or columns."
    return f"Unexpected {type(error).__name__}: {error} (set GENENS_TRACEBACK=1 to see where)"
