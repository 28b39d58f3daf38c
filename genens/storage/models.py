"""Save and load fitted models, as a flat list of records.

A record refers to an earlier one as ``{"ref": position}``, so an object that appears twice is
stored once. JSON's own scalars stand for themselves.
"""

import dataclasses
import inspect
import math
from collections.abc import Callable, Iterable
from importlib import import_module
from os import PathLike
from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

import genens
from genens.data.devices import resolve_device
from genens.data.schema import Origin
from genens.errors import InputError
from genens.files.paths import as_path
from genens.storage import user_code
from genens.storage.atomic import write_files
from genens.storage.container import FORMAT_VERSION, Contents, pack, unpack
from genens.storage.user_code import OWN_PARTS, Code, check_named, part_state, rebuild_part
from genens.storage.values import KINDS
from genens.stored import CLASS_BY_NAME, NAME_BY_CLASS, is_saved, saved_state, stored

_LONGEST_CAUSE = 200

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
        model = decode(unpack(file), functions, device)
        check_is_fitted(model)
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
        # Each object is kept alive here, so that no later one takes over its id.
        self._seen: dict[int, tuple[Any, int | None]] = {}

    def value(self, value: Any, where: str) -> Any:
        """Return what stands for ``value``; ``where`` says how to find it, for errors."""
        if _is_json_scalar(value):
            return value
        if id(value) not in self._seen:
            self._seen[id(value)] = (value, None)
            self.records.append(self._record(value, where))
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
            return self._tensor(value)
        if _is_code(value):
            return self._named_code(value)
        if hasattr(value, "get_params"):
            content, names = user_code.dump_estimator(value)
            self.code_names.update(names)
            return {"kind": "skops", "content": self.value(content, where)}
        raise InputError(
            f"Cannot save {where}: it holds a {type(value).__name__}. A saved model takes plain "
            "values, dense arrays, scikit-learn estimators, and functions and classes by name."
        )

    def _stored(self, value: Any, where: str) -> dict[str, Any]:
        if not isinstance(value, BaseEstimator):
            names = [field.name for field in dataclasses.fields(value) if is_saved(field)]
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

    def _tensor(self, tensor: Tensor) -> dict[str, Any]:
        name = str(len(self.tensors))
        # safetensors refuses views, and tensors that share memory.
        self.tensors[name] = tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        return {"kind": "tensor", "name": name}

    def _named_code(self, code: Any) -> dict[str, Any]:
        name = code.__name__
        check_named(name)
        if self._code.setdefault(name, code) is not code:
            raise InputError(f"Cannot save two functions or classes named {name}. Rename one.")
        self.code_names.add(name)
        return {"kind": "code", "name": name}


def _is_json_scalar(value: Any) -> bool:
    if type(value) is float:
        return math.isfinite(value)
    return value is None or type(value) in (bool, int, str)


def _is_code(value: Any) -> bool:
    # A bound method is not: its name alone would lose the object.
    return not inspect.ismethod(value) and (
        inspect.isclass(value) or inspect.isroutine(value) or isinstance(value, np.ufunc)
    )


def decode(contents: Contents, functions: Iterable[Callable[..., Any]], device: Device) -> Any:
    if device is not None:
        resolve_device(device)
    code = user_code.by_name(functions, needed=contents.document["code"])
    records, is_old = contents.document["records"], contents.version < FORMAT_VERSION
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
                    migrations.upgrade_fields(
                        record["name"], arguments, attributes, contents.version
                    )
                built.append(_build(record["name"], arguments, attributes, device))
            case "own-part":
                built.append(rebuild_part(value(record["class"]), fields(record["attributes"])))
            case "tensor":
                built.append(contents.tensors[record["name"]])
            case "code":
                built.append(code[record["name"]])
            case "skops":
                built.append(user_code.load_estimator(value(record["content"]), code))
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
    built = cls(**arguments)
    if isinstance(built, BaseEstimator):
        for name in attributes:
            if name.startswith("__") or callable(getattr(cls, name, None)):
                raise ValueError(f"it would replace {cls.__name__}.{name}")
        vars(built).update({name: value for name, value in attributes.items() if name[0] != "_"})
        if "device" in vars(built):
            try:
                built.device = device or built.device
                resolve_device(built.device)
            except InputError:
                built.device = "cpu"
    return built
