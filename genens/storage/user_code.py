"""A user's own parts in a saved model: code by name, and estimators through skops."""

import io
import json
import sys
import uuid
from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass
from importlib import import_module
from types import ModuleType
from typing import Any
from zipfile import ZipFile

from genens.consensus.base import Consensus
from genens.errors import InputError
from genens.stored import is_saved
from genens.training.schedules import Schedule

Code = dict[str, Callable[..., Any]]
OWN_PARTS = (Schedule, Consensus)
# Beyond what skops trusts by itself. Whole libraries would be too much: they also have helpers
# that run text as code, open files or download.
_TRUSTED_CLASSES = ("sklearn.", "numpy.random.", "scipy.sparse.", "scipy.interpolate.")
_TRUSTED_FUNCTIONS = ("sklearn.feature_selection.", "sklearn.metrics.")
_NEVER_TRUSTED = {
    "__main__",
    "_build_utils",
    "_examples",
    "_testing",
    "callback",
    "conftest",
    "datasets",
    "externals",
    "tests",
}
# skops would take these apart without complaint, but could not put them together again.
_UNSUPPORTED = ("genens.", "torch.", "pandas.")
# Most of skops's loaders call what the file names, with arguments from the file. These do not.
_PASSIVE_LOADERS = {
    "CachedNode",
    "DefaultDictNode",
    "FunctionNode",
    "ObjectNode",
    "PartialNode",
    "TypeNode",
}
# These call it only to fill a container, provided that it is one.
_CONTAINER_LOADERS = {"DictNode": dict, "ListNode": list, "SetNode": set, "TupleNode": tuple}


def check_named(name: str) -> None:
    if not name.isidentifier():
        raise InputError(
            f"Cannot save the function {name}: functions are saved by name, so define it with def."
        )


def by_name(functions: Iterable[Callable[..., Any]], needed: Iterable[str]) -> Code:
    """Index ``functions`` by name, and require each of ``needed`` among them.

    The module is left out of the name: a function from a script is in ``__main__`` when the model
    is saved, and in another module when it is loaded.
    """
    given = list(functions) if isinstance(functions, Iterable) else [functions]
    if not all(callable(function) and hasattr(function, "__name__") for function in given):
        raise InputError(f"functions must be a list of functions and classes, not {functions!r}.")
    code = {function.__name__: function for function in given}
    missing = ", ".join(sorted(set(needed) - set(code)))
    if missing:
        raise InputError(
            f"This model needs code that its file does not hold: {missing}. "
            f"Pass functions=[{missing}] to load_model, or --code FILE.py on the command line."
        )
    return code


def part_state(part: Any) -> dict[str, Any]:
    unsaved = {one.name for one in fields(part) if not is_saved(one)} if is_dataclass(part) else ()
    return {name: one for name, one in vars(part).items() if name not in unsaved}


def rebuild_part(cls: Any, state: dict[str, Any]) -> Any:
    """Undo ``part_state``, and run none of the class's code."""
    if not (isinstance(cls, type) and issubclass(cls, OWN_PARTS)):
        raise TypeError(f"{getattr(cls, '__name__', cls)} is not a schedule or a consensus")
    settings = {one.name for one in fields(cls)} if is_dataclass(cls) else ()
    for name in state:
        if name.startswith("__") or (callable(getattr(cls, name, None)) and name not in settings):
            raise ValueError(f"it would replace {cls.__name__}.{name}")
    part = object.__new__(cls)
    vars(part).update(state)
    return part


def dump_estimator(estimator: Any) -> tuple[bytes, list[str]]:
    """Return the estimator as bytes, and the names of the user's code that it needs."""
    import skops.io  # It takes seconds to import, and most models do without it.

    try:
        content = skops.io.dumps(estimator)
        foreign = [
            name for name in skops.io.get_untrusted_types(data=content) if not _trusted(name)
        ]
    except Exception as error:
        raise InputError(f"Cannot save {type(estimator).__name__} with skops: {error}") from error
    called = {name for name, loader in _calls(content) if loader not in _CONTAINER_LOADERS}
    for name in foreign:
        check_named(_last_part(name))
        if name.startswith(_UNSUPPORTED) or name in called:
            raise InputError(
                f"Cannot save {type(estimator).__name__}: it holds a {name}, which skops cannot "
                "restore safely. Of genens's own, save the estimator or a Pipeline that ends in it."
            )
    return content, [_last_part(name) for name in foreign]


def load_estimator(content: bytes, code: Code) -> Any:
    """Rebuild an estimator, taking whatever is not trusted from ``code``."""
    import skops.io

    names = skops.io.get_untrusted_types(data=content)
    foreign = {name for name in names if not _trusted(name)}
    for name, loader in _calls(content):
        if name in names and not _may_be_called(name, loader, code if name in foreign else None):
            raise ValueError(f"opening it would run {name}")
    # skops imports by name. It is sent to a stand-in module that holds only the code given.
    stand_in = ModuleType(f"genens_user_code_{uuid.uuid4().hex}")
    trusted = [name for name in names if name not in foreign]
    for name in map(_last_part, foreign):
        setattr(stand_in, name, code[name])
        trusted.append(f"{stand_in.__name__}.{name}")
    sys.modules[stand_in.__name__] = stand_in
    try:
        return skops.io.loads(_redirected(content, foreign, stand_in.__name__), trusted=trusted)
    finally:
        del sys.modules[stand_in.__name__]


def _last_part(name: str) -> str:
    return name.rpartition(".")[2]


def _imported(name: str) -> Any:
    module, _, attribute = name.rpartition(".")
    return getattr(import_module(module), attribute)


def _name_of(node: dict[str, Any]) -> str:
    return f"{node.get('__module__')}.{node.get('__class__')}"


def _calls(content: bytes) -> set[tuple[str, str]]:
    """Return each name that loading the archive would call, with the loader that calls it."""
    calls = set()

    def note(node: dict[str, Any]) -> dict[str, Any]:
        loader = node.get("__loader__")
        if isinstance(loader, str) and loader not in _PASSIVE_LOADERS:
            calls.add((_name_of(node), loader))
        return node

    with ZipFile(io.BytesIO(content)) as archive:
        json.loads(archive.read("schema.json"), object_hook=note)
    return calls


def _may_be_called(name: str, loader: str, code: Code | None) -> bool:
    """Allow the libraries' trusted classes, and of the user's ``code`` only containers."""
    if code is None:
        # Some of SciPy's constructors call a function that they are given.
        constructs = loader == "ConstructorFromReduceNode" and not name.startswith("sklearn.")
        return isinstance(_imported(name), type) and not constructs
    found = code[_last_part(name)]
    return isinstance(found, type) and issubclass(found, _CONTAINER_LOADERS.get(loader, ()))


def _trusted(name: str) -> bool:
    if name == "numpy.dtype":  # An imputer holds one, and skops reads it off an empty array.
        return True
    if not name.startswith(_TRUSTED_CLASSES) or _NEVER_TRUSTED & set(name.split(".")[:-1]):
        return False
    found = _imported(name)
    # A module also offers whatever it has imported, so the place of definition decides.
    home = f"{getattr(found, '__module__', '')}."
    return home.startswith(_TRUSTED_CLASSES if isinstance(found, type) else _TRUSTED_FUNCTIONS)


def _redirected(content: bytes, names: set[str], module: str) -> bytes:
    """Return the skops archive with each of ``names`` moved to ``module``."""
    if not names:
        return content

    def redirect(node: dict[str, Any]) -> dict[str, Any]:
        return {**node, "__module__": module} if _name_of(node) in names else node

    buffer = io.BytesIO()
    with ZipFile(io.BytesIO(content)) as source, ZipFile(buffer, "w") as target:
        for member in source.namelist():
            data = source.read(member)
            if member == "schema.json":
                data = json.dumps(json.loads(data, object_hook=redirect)).encode()
            target.writestr(member, data)
    return buffer.getvalue()
