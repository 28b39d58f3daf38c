"""Small files that describe endless work are refused before any of it."""

import pytest

from genens import InputError
from genens.studies import Study
from tests.capped import run_capped

HEAD = '[data.ringnorm]\n[protocol]\nlabeled = 10\nsplit = "transductive"\n'
MLP = '[models.m0]\ntype = "MLP"\n'
KEYS = ("noise", "swap", "weight_decay", "learning_rate", "max_iter")
GRID = "".join(f"grid.{key} = {list(range(1, 101))}\n" for key in KEYS)
READ_EACH = """
from pathlib import Path
from genens import InputError, recipe
from genens.studies import Study
for path in sorted(Path({folder!r}).glob("*.toml")):
    try:
        recipe(path) if "recipe" in path.name else Study.from_file(path)
    except InputError as error:
        print(path.stem, error)
"""


def chain(table, length):
    return "".join(f"[models.m{n + 1}]\n{table.format(n=n)}\n" for n in range(length, -1, -1))


def test_endless_studies_and_recipes_are_refused_in_little_memory_and_time(tmp_path):
    doubling = 'type = "AgreementEnsemble"\nagents = ["m{n}", "m{n}"]'
    cases = {
        "grid": (HEAD + MLP + GRID, "1,000,000 cells"),
        "idle-grid": (HEAD + MLP + GRID + "only = []\n[models.b]\ntype = 'MLP'", "1,000,000 cells"),
        "repeats": (HEAD + f"repeats = {10**18}\n" + MLP, "1,000,000 cells"),
        "doubling": (HEAD + chain(doubling, 35) + MLP, "5,000 tables"),
        "chain": (HEAD + chain('extends = "m{n}"', 2000) + MLP, "levels of nesting"),
        "recipe-brackets": ("hidden = " + "[" * 10**5, "levels of nesting"),
        "recipe-dots": (".".join("a" * 2000) + " = 1", "levels of nesting"),
        "recipe-doubling": ('extends = "parts/35.toml"', "5,000 tables"),
    }
    for name, (text, _) in cases.items():
        (tmp_path / f"{name}.toml").write_text(text)
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/0.toml").write_text('type = "MLP"')
    for n in range(35):
        agent = f'[[agents]]\nextends = "{n}.toml"\n'
        (tmp_path / f"parts/{n + 1}.toml").write_text('type = "AgreementEnsemble"\n' + 2 * agent)
    printed = run_capped(READ_EACH.format(folder=str(tmp_path)))
    errors = dict(line.split(" ", 1) for line in printed.splitlines())
    for name, (_, message) in cases.items():
        assert message in errors[name]


def test_the_limit_counts_every_factor(tmp_path):
    def study(repeats):
        protocol = f"labeled = [10, 20]\nunlabeled = [0, 1, 2, 3, 4]\nrepeats = {repeats}"
        text = HEAD.replace("labeled = 10", protocol) + MLP + "grid.max_iter = [1, 2, 3, 4, 5]"
        (tmp_path / "study.toml").write_text("[data.uniringnorm]\n" + text)
        return Study.from_file(tmp_path / "study.toml")

    study(10_000)
    with pytest.raises(InputError, match="more than 1,000,000 cells"):
        study(10_001)
