"""The file itself: safetensors that hold a JSON document, a format version and a checksum."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from genens.errors import InputError
from genens.storage.versions import genens_version, refuse_newer

FORMAT_VERSION = 3


@dataclass(frozen=True)
class Contents:
    """A document that JSON can hold, and the tensors that it names."""

    document: dict[str, Any]
    tensors: dict[str, Tensor]
    version: int = FORMAT_VERSION


def as_tensor(content: bytes) -> Tensor:
    if not content:
        return torch.empty(0, dtype=torch.uint8)
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


def as_bytes(tensor: Tensor) -> bytes:
    return tensor.reshape(-1).view(torch.uint8).numpy().tobytes() if tensor.numel() else b""


def pack(contents: Contents) -> bytes:
    # The document is a tensor because safetensors limits the size of its own header.
    document = json.dumps(contents.document, allow_nan=False, separators=(",", ":"))
    tensors = {**contents.tensors, "document": as_tensor(document.encode())}
    header = {
        "format_version": FORMAT_VERSION,
        "genens_version": genens_version(),
        "sha256": _checksum(tensors),
    }
    return safetensors.torch.save(tensors, metadata={"genens": json.dumps(header)})


def unpack(path: Path) -> Contents:
    """Read the file at ``path``, of this version or an older one."""
    try:
        # Python's own errors name the cause more clearly than those of safetensors.
        path.open("rb").close()
        with safe_open(path, framework="pt") as file:
            header = json.loads((file.metadata() or {})["genens"])
            version = header["format_version"]
            refuse_newer(path, version, FORMAT_VERSION)
            names = file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
        checksum = header["sha256"]
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror or error}.") from error
    except (SafetensorError, json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is not a genens model, or is damaged or cut short. "
            "Models come from `genens fit` or save_model."
        ) from error
    if checksum != _checksum(tensors):
        raise InputError(f"{path} is damaged: its contents do not match its checksum.")
    return Contents(json.loads(as_bytes(tensors.pop("document"))), tensors, version)


def _checksum(tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(as_bytes(tensor))
    return digest.hexdigest()
