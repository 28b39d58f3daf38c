"""Tables from files, ready for ``fit``."""

from genens.datasets.reader import Dataset, read

__all__ = ["Dataset", "read"]
