import re
from pathlib import Path

import genens
from tests.released import interface


def test_the_public_interface_is_the_released_one():
    released, current = interface.released(), interface.current()
    assert sorted(released - current) == [], "Released programs may rely on these."
    assert sorted(current - released) == [], (
        "Make these private, or support them for good: python -m tests.released.interface"
    )


def test_the_reference_covers_every_public_name():
    page = (Path(__file__).parents[2] / "docs/api.md").read_text("utf-8")
    listed = set(re.findall(r"^::: genens\.(\w+)$", page, re.MULTILINE))
    assert listed == {*genens.__all__, *interface.SUBPACKAGES}
