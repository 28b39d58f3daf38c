"""Run a command, and turn whatever stops it into a short message and an exit status."""

import os
import sys
import warnings
from collections.abc import Sequence

from cyclopts import CycloptsError

from genens.cli.commands import app
from genens.cli.terminal import tell
from genens.errors import InputError

_FAILED = 2
# What a shell reports for a process that Ctrl-C or a closed pipe ended.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in ``argv`` (by default, the process's own) and return its exit status."""
    try:
        return _run(sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except Exception as error:
        if os.environ.get("GENENS_TRACEBACK"):
            raise
        tell(f"Error: {_explain(error)}")
        return _FAILED


def _run(argv: Sequence[str]) -> int:
    command, bound, _ = app.parse_args(list(argv), print_error=False, exit_on_error=False)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")
        status = command(*bound.args, **bound.kwargs)
    sys.stdout.flush()
    return status or 0


def _explain(error: Exception) -> str:
    if isinstance(error, InputError | OSError):
        return str(error)
    if isinstance(error, CycloptsError):
        return f"{error} See --help."
    if isinstance(error, MemoryError):
        return "There is not enough memory for this table. Try fewer rows or columns."
    return f"Unexpected {type(error).__name__}: {error} (set GENENS_TRACEBACK=1 to see where)"
