"""Save and load fitted models, as a flat list of records, and a user's own parts in them.

A record refers to an earlier one as ``{"ref": position}``, so an object that appears twice is
stored once. JSON's own scalars stand for themselves.
"""

import io
import json
import sys
import uuid
from collections.abc import Callable, Container, Iterable
from dataclasses import fields, is_dataclass
from importlib import import_module
from inspect import ismethod, isroutine
from itertools import filterfalse
from math import isfinite
from os import PathLike
from types import ModuleType, NoneType
from typing import Any
from zipfile import ZipFile

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

import genens
from genens.consensus.base import Consensus
from genens.data.devices import resolve_device
from genens.data.schema import Origin
from genens.errors import InputError
from genens.files.paths import as_path
from genens.storage.atomic import write_files
from genens.storage.container import KINDS, Contents, pack, unpack
from genens.storage.privacy import Concealer
from genens.storage.soundness import check_records, check_scikit, check_stored, try_out
from genens.stored import CLASS_BY_NAME, NAME_BY_CLASS, is_saved, saved_state, stored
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
_LONGEST_CAUSE = 200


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
    _keep_methods(cls, state, {one.name for one in fields(cls)} if is_dataclass(cls) else ())
    vars(part := object.__new__(cls)).update(state)
    return part


def _keep_methods(cls: Any, names: Iterable[str], settings: Container[str] = ()) -> None:
    for name in names:
        if name.startswith("__") or (callable(getattr(cls, name, None)) and name not in settings):
            raise ValueError(f"it would replace {cls.__name__}.{name}")


def dump_estimator(estimator: Any) -> tuple[bytes, list[str]]:
    """Return the estimator as bytes, and the names of the user's code that it needs."""
    import skops.io  # It takes seconds to import, and most models do without it.

    try:
        content = skops.io.dumps(estimator)
        foreign = list(filterfalse(_trusted, skops.io.get_untrusted_types(data=content)))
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
        built = skops.io.loads(_redirected(content, foreign, stand_in.__name__), trusted=trusted)
    finally:
        del sys.modules[stand_in.__name__]
    check_scikit(built)
    return built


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


# A pipeline's state is all in its steps, and these may be genens estimators, which skops refuses.
stored("pipeline")(Pipeline)
Device = str | torch.device | None


def save_model(model: BaseEstimator, path: str | PathLike[str]) -> None:
    """Save a fitted model as one file, without pickle.

    Parameters
    ----------
    model : estimator
        A fitted genens estimator, or a ``Pipeline`` that ends in one.
    path : str or path
        The file to write. An earlier file is replaced only once the new one is complete.

    Raises
    ------
    InputError
        If the model is not fitted or holds something that cannot be saved, or if ``path`` cannot
        be written.
    """
    content = model_bytes(model)
    write_files({as_path(path): content})


def load_model(
    path: str | PathLike[str],
    *,
    functions: Iterable[Callable[..., Any]] = (),
    device: str | torch.device | None = None,
) -> Any:
    """Load a model that ``save_model`` or ``genens fit`` wrote.

    Parameters
    ----------
    path : str or path
        The saved model.
    functions : iterable of functions and classes
        Your own code that the model uses. The file holds only its names.
    device : str or torch.device, optional
        The model's ``device``. By default the saved one if this machine has it, else the CPU.

    Raises
    ------
    InputError
        If the file is missing, damaged or from a newer release, or needs code that is not given.
    """
    file = as_path(path)
    try:
        contents = unpack(file)
        check_is_fitted(model := decode(contents, functions, device))
        try_out(model, contents.document["records"])
        if not isinstance(getattr(model, "origin_", None), Origin | None):
            raise TypeError("its origin is out of place")
        return model
    except InputError:
        raise
    except Exception as error:  # Any library that rebuilds a part may object in its own way.
        cause = str(error).partition("\n")[0][:_LONGEST_CAUSE]
        raise InputError(
            f"Cannot load {file}: it is damaged, or needs other versions of genens or "
            f"scikit-learn ({type(error).__name__}: {cause})."
        ) from error


def model_bytes(model: BaseEstimator) -> bytes:
    """Return the file that ``save_model`` writes."""
    if not isinstance(model, BaseEstimator):
        raise InputError(
            f"save_model takes a fitted estimator and then a path, but got a "
            f"{type(model).__name__} first."
        )
    try:
        check_is_fitted(model)
    except NotFittedError:
        raise InputError(f"This {type(model).__name__} is not fitted. Call fit first.") from None
    return pack(encode(model))


def encode(root: Any) -> Contents:
    encoder = _Encoder()
    reference = encoder.value(root, type(root).__name__)
    document = {"root": reference, "records": encoder.records, "code": sorted(encoder.code_names)}
    return Contents(document, encoder.tensors)


class _Encoder:
    def __init__(self) -> None:
        self.records: list[dict[str, Any]] = []
        self.tensors: dict[str, Tensor] = {}
        self.code_names: set[str] = set()
        self._code: Code = {}
        self._concealer = Concealer()
        # Each object is kept alive here, so that no later one takes over its id.
        self._seen: dict[int, tuple[Any, int | None]] = {}

    def value(self, value: Any, where: str) -> Any:
        """Return what stands for ``value``; ``where`` says how to find it, for errors."""
        if type(value) in (NoneType, bool, int, str) or (type(value) is float and isfinite(value)):
            return value
        if id(value) not in self._seen:
            self._seen[id(value)] = (value, None)
            self.records.append(self._record(self._concealer.concealed(value), where))
            self._seen[id(value)] = (value, len(self.records) - 1)
        position = self._seen[id(value)][1]
        if position is None:
            raise InputError(f"Cannot save {where}: it contains itself.")
        return {"ref": position}

    def _record(self, value: Any, where: str) -> dict[str, Any]:
        if type(value) in NAME_BY_CLASS:
            return self._stored(value, where)
        if isinstance(value, OWN_PARTS):
            cls, state = self.value(type(value), where), self._fields(part_state(value), where)
            return {"kind": "own-part", "class": cls, "attributes": state}
        for kind in KINDS.values():
            if kind.accepts(value):
                parts = [self.value(part, where) for part in kind.split(value)]
                return {"kind": kind.name, "parts": parts}
        if isinstance(value, Tensor) and value.layout == torch.strided:
            # safetensors refuses views, and tensors that share memory.
            own = value.detach().cpu().clone(memory_format=torch.contiguous_format)
            self.tensors[name := str(len(self.tensors))] = own
            return {"kind": "tensor", "name": name}
        # The name of a bound method would lose its object.
        if (isinstance(value, type | np.ufunc) or isroutine(value)) and not ismethod(value):
            return self._named_code(value)
        if hasattr(value, "get_params"):
            content, names = dump_estimator(value)
            self.code_names.update(names)
            return {"kind": "skops", "content": self.value(content, where)}
        raise InputError(
            f"Cannot save {where}: it holds a {type(value).__name__}. A saved model takes plain "
            "values, dense arrays, scikit-learn estimators, and functions and classes by name."
        )

    def _stored(self, value: Any, where: str) -> dict[str, Any]:
        if not isinstance(value, BaseEstimator):
            names = [field.name for field in fields(value) if is_saved(field)]
            arguments, attributes = {name: getattr(value, name) for name in names}, {}
        else:
            arguments, attributes = value.get_params(deep=False), saved_state(value)
        return {
            "kind": "stored",
            "name": NAME_BY_CLASS[type(value)],
            "arguments": self._fields(arguments, where),
            "attributes": self._fields(attributes, where),
        }

    def _fields(self, fields: dict[str, Any], where: str) -> dict[str, Any]:
        return {name: self.value(part, f"{where}.{name}") for name, part in fields.items()}

    def _named_code(self, code: Any) -> dict[str, Any]:
        name = code.__name__
        check_named(name)
        if self._code.setdefault(name, code) is not code:
            raise InputError(f"Cannot save two functions or classes named {name}. Rename one.")
        self.code_names.add(name)
        return {"kind": "code", "name": name}


def decode(contents: Contents, functions: Iterable[Callable[..., Any]], device: Device) -> Any:
    if device is not None:
        resolve_device(device)
    code = by_name(functions, needed=contents.document["code"])
    # Format 3 differs from today's only in that it hashed nothing.
    records, is_old = contents.document["records"], contents.version < 3
    check_records(records)
    if is_old:
        from genens.storage import migrations  # It imports most of genens.

        records = migrations.renamed(records)
    _import_classes({one["name"] for one in records if one["kind"] == "stored"})
    built: list[Any] = []

    def value(encoded: Any) -> Any:
        return built[encoded["ref"]] if isinstance(encoded, dict) else encoded

    def fields(encoded: dict[str, Any]) -> dict[str, Any]:
        return {name: value(part) for name, part in encoded.items()}

    for record in records:
        match record["kind"]:
            case "stored":
                arguments, attributes = fields(record["arguments"]), fields(record["attributes"])
                if is_old:
                    migrations.upgrade_fields(record["name"], arguments, attributes)
                built.append(_build(record["name"], arguments, attributes, device))
            case "own-part":
                built.append(rebuild_part(value(record["class"]), fields(record["attributes"])))
            case "tensor":
                built.append(contents.tensors[record["name"]])
            case "code":
                built.append(code[record["name"]])
            case "skops":
                built.append(load_estimator(value(record["content"]), code))
            case kind:
                built.append(KINDS[kind].build(*map(value, record["parts"])))
    root = value(contents.document["root"])
    return migrations.upgrade_model(root, contents.document) if is_old else root


def _import_classes(names: set[str]) -> None:
    """Import no more than it takes to register these stored classes."""
    # An estimator is stored under its public name, and its module nearly always brings the rest.
    for exported in sorted(dir(genens), key=lambda name: name not in names):
        if names <= CLASS_BY_NAME.keys():
            return
        getattr(genens, exported)
    # An old model that was saved again may hold a class of the migration's.
    import_module("genens.storage.migrations")


def _build(kind: str, arguments: dict[str, Any], attributes: dict[str, Any], device: Device) -> Any:
    if (cls := CLASS_BY_NAME.get(kind)) is None:
        raise InputError(f"This model holds a {kind!r}, which this release lacks. Upgrade genens.")
    check_stored(kind, built := cls(**arguments))
    if isinstance(built, BaseEstimator):
        _keep_methods(cls, attributes)
        vars(built).update({name: value for name, value in attributes.items() if name[0] != "_"})
        if "device" in vars(built):
            try:
                built.device = device or built.device
                resolve_device(built.device)
            except InputError:
                built.device = "cpu"
    return built
