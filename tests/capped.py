"""Run Python in a process that the system stops when it takes too much memory or time."""

import subprocess
import sys

_CAPS = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, ({memory}, {memory}))
resource.setrlimit(resource.RLIMIT_CPU, ({seconds}, {seconds}))
"""


def run_capped(code, *, gigabytes=2, cpu_seconds=60):
    """Return what ``code`` prints. Processor time is capped, so a busy machine fails no test."""
    caps = _CAPS.format(memory=int(gigabytes * 2**30), seconds=cpu_seconds)
    done = subprocess.run([sys.executable, "-c", caps + code], capture_output=True, text=True)
    assert done.returncode == 0, f"status {done.returncode}\n{done.stderr[-2000:]}"
    return done.stdout
