"""Pretrained encoders: their revisions, their loading, and the cache of their vectors."""

import hashlib
import os
import re
import sqlite3
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
from platformdirs import user_cache_path

from genens.errors import InputError, require_extra
from genens.progress import track
from genens.stored import stored

Medium = Literal["text", "image"]

_NEEDS = {"text": ("sentence-transformers", "text"), "image": ("transformers", "images")}
# The stages that report their progress.
ENCODING = {"text": "Encoding the text", "image": "Encoding the images"}
_MODEL_FILES = (".bin", ".json", ".model", ".safetensors", ".txt")
_COMMIT = re.compile("[0-9a-f]{40}")


@stored("PretrainedEncoder")
@dataclass(frozen=True)
class PretrainedEncoder:
    """A ``text_encoder`` or an ``image_encoder``, where its name alone does not say enough.

    Parameters
    ----------
    name : str or path
        A model on huggingface.co, or a folder that holds one.
    revision : str or None
        A commit, tag or branch. A fit stores the commit that it found, or a folder's checksum.
    prompt : str or None
        What to put before each text. None means the model's default, or for E5 ``"query: "``.
    """

    name: str
    _: KW_ONLY
    revision: str | None = None
    prompt: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", encoder_name(self.name, "name"))
        if not isinstance(self.revision, str | None) or not isinstance(self.prompt, str | None):
            raise InputError(f"revision and prompt are strings or None, unlike in {self!r}.")


def encoder_name(name: Any, setting: str) -> Any:
    """Return a model's name, or its folder as a path that holds from any working folder."""
    if isinstance(name, PretrainedEncoder):
        return name
    if not isinstance(name, str | os.PathLike) or not str(name).strip():
        raise InputError(f"{setting} must be a model's name or a folder, not {name!r}.")
    return str(Path(name).resolve()) if Path(name).is_dir() else str(name)


def pinned(encoder: str | PretrainedEncoder, medium: Medium) -> PretrainedEncoder:
    """Return the encoder with its exact revision. A folder that has changed is refused."""
    own = encoder if isinstance(encoder, PretrainedEncoder) else PretrainedEncoder(encoder)
    package, extra = _NEEDS[medium]
    require_extra(extra, f"The {medium} encoder", package.replace("-", "_"), "huggingface_hub")
    with loading(own, medium):
        if not (folder := Path(own.name)).is_dir():
            is_exact = _COMMIT.fullmatch(own.revision or "")
            return own if is_exact else replace(own, revision=_commit(own, medium))
        files = sorted(one for one in folder.rglob("*") if one.suffix in _MODEL_FILES)
        checksum = hashlib.sha256(b"".join(map(file_digest, files))).hexdigest()
    if own.revision not in (None, checksum):
        raise InputError(
            f"The {medium} encoder in {own.name} is not the revision that this model was fitted "
            "with. Restore that encoder, or fit again."
        )
    return replace(own, revision=checksum)


@cache
def _commit(encoder: PretrainedEncoder, medium: Medium) -> str:
    from huggingface_hub import resolve_revision

    where: dict[str, Any] = {"revision": encoder.revision}
    if medium == "text":
        where["cache_dir"] = os.environ.get("SENTENCE_TRANSFORMERS_HOME")
        if "/" not in encoder.name:
            with suppress(OSError):  # That library's own models go by their short names too.
                return resolve_revision(f"sentence-transformers/{encoder.name}", **where).resolved
    if Path(encoder.name).is_absolute():
        raise FileNotFoundError("there is no such folder")
    return resolve_revision(encoder.name, **where).resolved


@contextmanager
def loading(encoder: PretrainedEncoder, medium: Medium) -> Iterator[None]:
    """Let transformers fetch nothing but the model, and give the first cause of any failure."""
    os.environ.setdefault("USE_HUB_KERNELS", "NO")
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    try:
        yield
    except Exception as error:  # The hub, the disk and the model's own files each fail their way.
        cause: BaseException = error
        while isinstance(cause, ImportError) and cause.__cause__:
            cause = cause.__cause__
        package = _NEEDS[medium][0]
        advice = (
            f"The package {package} is installed, but cannot import what it needs."
            if isinstance(error, ImportError)
            else f"Give the name of a {package} model on huggingface.co, which needs a connection "
            "the first time, or a folder that holds one."
        )
        raise InputError(
            f"Cannot load the {medium} encoder {encoder.name!r}. {advice} The cause: "
            + str(cause).strip().partition("\n")[0][:200]
        ) from error


def file_digest(path: Path) -> bytes:
    """Return the hash of a file's content. A file that has not changed is read only once."""
    found = path.stat()
    return _digest(path.absolute(), found.st_size, found.st_mtime_ns, found.st_ctime_ns)


@lru_cache(maxsize=2**18)
def _digest(path: Path, *state: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def cached_vectors(
    recipe: tuple[Any, ...],
    items: Mapping[bytes, Any],
    encode: Callable[[list[Any]], Sequence[np.ndarray | None]],
    at_once: int,
) -> dict[bytes, np.ndarray]:
    """Return the vectors of ``items``, by the hash of their content, and ``encode`` the new ones.

    ``recipe`` is the medium, and all else that a vector depends on. Each batch is kept at once.
    """
    name = hashlib.sha256(ascii(recipe).encode()).hexdigest()[:32]
    path = _cache_folder() / f"{name}.sqlite"
    try:
        with closing(sqlite3.connect(path, timeout=120)) as store:
            store.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
            query = "SELECT key, vector FROM vectors WHERE key = ?"
            found = dict(row for key in items for row in store.execute(query, (key,)))
            new = [key for key in items if key not in found]
            counted = track(ENCODING[recipe[0]], range(len(new))) if new else ()
            for keys in (new[at : at + at_once] for at in counted if not at % at_once):
                pairs = zip(keys, encode([items[key] for key in keys]), strict=True)
                done = {key: one.astype("<f4").tobytes() for key, one in pairs if one is not None}
                with store:
                    store.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", done.items())
                found |= done
    except sqlite3.Error as error:
        raise InputError(
            f"Cannot use the cache of vectors {path}: {error}. Delete that file, or name another "
            "folder in GENENS_CACHE."
        ) from error
    return {key: np.frombuffer(vector, "<f4") for key, vector in found.items()}


def _cache_folder() -> Path:
    """Return the user's cache; where that cannot be written, one that ends with the process."""
    folder = Path(os.environ.get("GENENS_CACHE") or user_cache_path("genens")).expanduser()
    with suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder if folder.is_dir() and os.access(folder, os.W_OK) else Path(_scratch().name)


_scratch = cache(tempfile.TemporaryDirectory)
