"""The rules that keep the package readable."""

import ast
import re
from pathlib import Path

import genens
from genens.ensembles.ensemble import Ensemble

ROOT = Path(genens.__file__).parent
SOURCES = {path.relative_to(ROOT): path.read_text("utf-8") for path in ROOT.rglob("*.py")}


def is_private(name):
    return name.startswith("_") and not name.startswith("__") and name != "_"


def members_defined(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ClassDef):
            yield from (one.name for one in node.body if isinstance(one, ast.FunctionDef))
            for one in node.body:
                if isinstance(one, ast.Assign | ast.AnnAssign):
                    yield from (name.id for name in ast.walk(one) if isinstance(name, ast.Name))
        is_set = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if is_set and getattr(node.value, "id", None) == "self":
            yield node.attr


def test_no_file_is_over_500_lines():
    assert [str(path) for path, text in SOURCES.items() if text.count("\n") > 500] == []


def test_no_file_uses_a_private_name_of_another():
    trees = {path: ast.parse(text) for path, text in SOURCES.items()}
    defined = {path: set(filter(is_private, members_defined(tree))) for path, tree in trees.items()}
    ours, found = set().union(*defined.values()), set()
    for path, tree in trees.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute) and node.attr in ours - defined[path]:
                found.add(f"{path}: {node.attr}")
            if isinstance(node, ast.ImportFrom) and node.module.startswith("genens"):
                found |= {f"{path}: {one.name}" for one in node.names if is_private(one.name)}
    assert found == set()


def test_no_class_overrides_a_private_method_of_another_file():
    for name in genens.__all__:
        homes = {}
        for base in getattr(getattr(genens, name), "__mro__", ()):
            for member, value in vars(base).items() if "genens" in base.__module__ else ():
                if is_private(member) and callable(value):
                    assert homes.setdefault(member, base.__module__) == base.__module__, member


def test_the_code_map_names_files_and_functions_that_exist():
    page = (ROOT.parent / "docs/code-map.md").read_text("utf-8")
    found = re.findall(r"`([\w/]+\.py)`((?:[:,] `\w+`)*)", page)
    assert len(found) > 25
    for file, names in found:
        for name in re.findall(r"\w+", names):
            assert re.search(rf"(def|class) {name}\b", SOURCES[Path(file)]), (file, name)
        assert Path(file) in SOURCES


def test_an_ensemble_has_two_bases_of_ours():
    public = (getattr(genens, name) for name in genens.__all__)
    ensembles = [one for one in public if isinstance(one, type) and issubclass(one, Ensemble)]
    assert len(ensembles) >= 6
    for ensemble in ensembles:
        ours = [base.__name__ for base in ensemble.__mro__[1:] if "genens" in base.__module__]
        assert ours == ["Ensemble", "Estimator"]
