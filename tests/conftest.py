import os
from pathlib import Path

import pytest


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
