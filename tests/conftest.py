import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """No test reads the user's cache of vectors, or adds to it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GENENS_CACHE", str(tmp_path_factory.mktemp("vectors")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets."""
    folder = os.environ.get("GENENS_DATA")
    if not folder:
        pytest.skip("GENENS_DATA does not name the folder of public data sets")
    return Path(folder)


def pytest_make_parametrize_id(val, argname):
    """Compressed bytes hold a time stamp, which would give each test worker other test names."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture
def short_distilling(monkeypatch):
    """For tests that need a distilled model, but no good one."""
    for name in ("_DENSE_STEPS", "_SPARSE_STEPS"):
        monkeypatch.setattr(f"genens.ensembles.distilled.{name}", 25)
    monkeypatch.setattr("genens.ensembles.distilled._ENOUGH_ROWS", 500)


@pytest.fixture(scope="module")
def without_figures():
    """For modules that write reports, but look at no figure. Drawing is most of a small fit."""

    def save_blank(_, file, format, **options):
        file.write("<svg/>" if format == "svg" else b"")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("matplotlib.figure.Figure.savefig", save_blank)
        yield
