"""Tables from files, by name or generated, ready for ``fit``."""

from genens.datasets.reader import Dataset, bayes_optimal, load, read, ringnorm, uniringnorm

__all__ = ["Dataset", "bayes_optimal", "load", "read", "ringnorm", "uniringnorm"]
