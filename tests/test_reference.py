import re
from pathlib import Path

import genens


def test_the_reference_covers_every_public_name():
    page = (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8")
    assert set(re.findall(r"^::: genens\.(\w+)$", page, re.MULTILINE)) == set(dir(genens))
