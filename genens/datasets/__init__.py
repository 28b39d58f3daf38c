"""Tables from files, by name or generated, ready for ``fit``."""

from genens.datasets.catalog import load
from genens.datasets.generators import bayes_optimal, ringnorm, uniringnorm
from genens.datasets.reader import Dataset, read

__all__ = ["Dataset", "bayes_optimal", "load", "read", "ringnorm", "uniringnorm"]
