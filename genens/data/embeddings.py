"""The views that give a row a unit vector: of its text, or of its image or column of vectors."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
from sklearn.preprocessing import normalize
from torch import Tensor

from genens.data.pretrained import PretrainedEncoder, cached_vectors, loading, pinned
from genens.data.table import Table
from genens.data.text import documents
from genens.errors import InputError
from genens.stored import stored_dataclass

_PROBE = "A sentence by which to know the model again."
_TEXTS_AT_ONCE = 256
# These were trained with a prompt, which only their documentation names.
_E5, _E5_PROMPT = re.compile(r"(?<![^\W_])e5-(small|base|large)(?!-instruct)"), "query: "


@stored_dataclass("directions-view")
class Directions:
    """The ``n_parts`` vectors in some numeric columns, by their directions alone.

    Each is centred, and all get the same spread. A missing one is at the centre.
    """

    start: int
    stop: int
    n_parts: int
    mean: Tensor
    scale: Tensor

    @classmethod
    def fit(cls, table: Table, start: int, stop: int, n_parts: int) -> "Directions":
        unit = _unit_parts(table, start, stop, n_parts)
        mean = unit.nanmean(0).nan_to_num()
        scale = (unit - mean).square().nanmean(0).nansum(1, keepdim=True).sqrt().clamp_min(1e-9)
        return cls(start, stop, n_parts, mean, scale)

    def transform(self, table: Table) -> Tensor:
        unit = _unit_parts(table, self.start, self.stop, self.n_parts)
        return ((unit - self.mean) / self.scale).nan_to_num().flatten(1)


def _unit_parts(table: Table, start: int, stop: int, n_parts: int) -> Tensor:
    x = table.tensor(table.numeric[:, start:stop]).unflatten(1, (n_parts, -1))
    return x / x.nan_to_num().norm(dim=2, keepdim=True)


@stored_dataclass("sentences-view", eq=True)
class Sentences:
    """The unit vector of each row's text. A saved model holds the encoder's name, not its weights.

    ``probe`` is the start of one sentence's vector, to tell if the encoder still gives the same.
    Without ``windows``, it reads only as much of a text as it takes at once.
    """

    encoder: str | PretrainedEncoder
    columns: tuple[int, ...]
    probe: tuple[float, ...]
    windows: bool = False

    is_costly: ClassVar[bool] = True

    @classmethod
    def fit(cls, table: Table, encoder: Any, columns: tuple[int, ...]) -> "Sentences":
        probe = encode(own := text_encoder(encoder), str(table.device), [_PROBE])[0, :8]
        return cls(own, columns, tuple(probe.tolist()), True)

    def transform(self, table: Table) -> Tensor:
        encoder, device = pinned(self.encoder, "text"), str(table.device)
        if not np.allclose(encode(encoder, device, [_PROBE])[0, :8], self.probe, atol=1e-3):
            raise InputError(
                f"The text encoder {encoder.name!r} gives other vectors than when this model was "
                "fitted. Restore that encoder, or fit again."
            )
        return table.tensor(encode(encoder, device, documents(table, self.columns), self.windows))


def text_encoder(encoder: str | PretrainedEncoder) -> PretrainedEncoder:
    """Return a user's encoder with its exact revision, and with a prompt if it needs one."""
    own = pinned(encoder, "text")
    return replace(own, prompt=_E5_PROMPT) if own.prompt is None and _E5.search(own.name) else own


def encode(
    encoder: PretrainedEncoder, device: str, texts: list[str], windows: bool = True
) -> np.ndarray:
    """Return unit vectors ``(texts, dimensions)``: for a long text, the mean of its windows'."""

    def encode_new(batch: list[str]) -> Any:
        model = _model(encoder.name, encoder.revision, device)
        prompt = model.prompts.get(model.default_prompt_name) or ""
        prompt = prompt if encoder.prompt is None else encoder.prompt
        most = (model.max_seq_length if windows else None) or np.inf

        def fits(text: str) -> bool:
            # No text has more tokens than twice its bytes, and a few marks.
            is_short = 2 * len((text := prompt + text).encode()) + 8 <= most
            return is_short or len(model.tokenizer(text, verbose=False)["input_ids"]) <= most

        cut = [_windows(text, fits) for text in batch]
        every = [window for own in cut for window in own]
        vectors = model.encode(
            every, prompt=prompt, normalize_embeddings=True, show_progress_bar=False
        )
        weighted = vectors * np.array([1 + len(window) for window in every])[:, None]
        return normalize(np.add.reduceat(weighted, np.cumsum([0, *map(len, cut[:-1])])))

    contents = [text.encode(errors="replace") for text in texts]
    keys = [hashlib.sha256(content).digest() for content in contents]
    # Texts of like length need the least padding.
    items = {keys[at]: contents[at].decode() for at in np.argsort(list(map(len, texts)))}
    recipe = ("text", encoder.revision, encoder.prompt, windows)
    found = cached_vectors(recipe, items, encode_new, _TEXTS_AT_ONCE)
    return np.array([found[key] for key in keys])


def _windows(text: str, fits: Callable[[str], bool]) -> list[str]:
    """Halve a text, at a blank if there is one, until each part fits."""
    if len(text) < 2 or fits(text):
        return [text]
    middle = len(text) // 2
    cut = text.rfind(" ", middle // 2, middle) + 1 or middle
    return _windows(text[:cut], fits) + _windows(text[cut:], fits)


@lru_cache(maxsize=1)
def _model(name: str, revision: str, device: str) -> Any:
    with loading(PretrainedEncoder(name), "text"):
        from sentence_transformers import SentenceTransformer

        return SentenceTransformer(
            name,
            device=None if device == "cpu" else device,  # None takes a GPU, where there is one.
            revision=revision,
            trust_remote_code=False,
            # A model's own settings may name an attention kernel to download.
            model_kwargs={"attn_implementation": None},
        )
