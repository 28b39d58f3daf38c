"""Small files that describe endless work are refused before any of it."""

import pytest

from genens import InputError, recipe
from genens.studies import Study

HEAD = '[data.ringnorm]\n[protocol]\nlabeled = 10\nsplit = "transductive"\n'
MLP = '[models.m0]\ntype = "MLP"\n'
KEYS = ("noise", "swap", "weight_decay", "learning_rate", "max_iter")
# No model can be built from these values, so a refusal for size shows that none was tried.
GRID = "".join(f"grid.{key} = {list(map(str, range(100)))}\n" for key in KEYS)


def chain(table, length):
    return "".join(f"[models.m{n + 1}]\n{table.format(n=n)}\n" for n in range(length, -1, -1))


def test_endless_studies_and_recipes_are_refused(tmp_path):
    doubling = 'type = "AgreementEnsemble"\nagents = ["m{n}", "m{n}"]'
    cases = {
        "grid": (HEAD + MLP + GRID, "1,000,000 cells"),
        "idle-grid": (HEAD + MLP + GRID + "only = []\n[models.b]\ntype = 'MLP'", "1,000,000 cells"),
        "repeats": (HEAD + f"repeats = {10**18}\n" + MLP, "1,000,000 cells"),
        "doubling": (HEAD + chain(doubling, 14) + MLP, "5,000 tables"),
        "chain": (HEAD + chain('extends = "m{n}"', 2000) + MLP, "levels of nesting"),
        "recipe-brackets": ("hidden = " + "[" * 10**5, "levels of nesting"),
        "recipe-dots": (".".join("a" * 2000) + " = 1", "levels of nesting"),
        "recipe-doubling": ('extends = "parts/14.toml"', "5,000 tables"),
    }
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/0.toml").write_text('type = "MLP"')
    for n in range(14):
        agent = f'[[agents]]\nextends = "{n}.toml"\n'
        (tmp_path / f"parts/{n + 1}.toml").write_text('type = "AgreementEnsemble"\n' + 2 * agent)
    for name, (text, message) in cases.items():
        (path := tmp_path / f"{name}.toml").write_text(text)
        with pytest.raises(InputError, match=message):
            recipe(path) if "recipe" in name else Study.from_file(path)


def test_the_limit_counts_every_factor(tmp_path):
    def study(repeats):
        protocol = f"labeled = [10, 20]\nunlabeled = [0, 1, 2, 3, 4]\nrepeats = {repeats}"
        text = HEAD.replace("labeled = 10", protocol) + MLP + "grid.max_iter = [1, 2, 3, 4, 5]"
        (tmp_path / "study.toml").write_text("[data.uniringnorm]\n" + text)
        return Study.from_file(tmp_path / "study.toml")

    study(10_000)
    with pytest.raises(InputError, match="more than 1,000,000 cells"):
        study(10_001)
