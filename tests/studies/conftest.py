import pytest
from markupsafe import Markup

from genens.studies.figures import Chart


@pytest.fixture
def blank_figures(monkeypatch):
    """Drawing takes most of a report's time, so tests of its words and files skip it."""
    monkeypatch.setattr(Chart, "as_files", lambda chart: (Markup("<svg></svg>"), b"%PDF"))
