"""Tables from files, by name or generated, ready for ``fit``."""

from genens.datasets.catalog import bayes_optimal, load, ringnorm, uniringnorm
from genens.datasets.reader import Dataset, read

__all__ = ["Dataset", "bayes_optimal", "load", "read", "ringnorm", "uniringnorm"]
