"""Comparisons of models over data sets and label budgets, described in one TOML file."""

from genens.studies.results import Results
from genens.studies.study import Study

__all__ = ["Results", "Study"]
