"""The ``genens`` command: parse, call the library, print."""

from genens.cli.entry import main

__all__ = ["main"]
