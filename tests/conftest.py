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
