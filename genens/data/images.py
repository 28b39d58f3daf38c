"""A column of image files: reading each as people have them, and its two vectors."""

import io
import os
import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from genens.data.cells import IMAGE_SUFFIXES, MISSING
from genens.data.notation import RawCells
from genens.data.parts import judge, row_name
from genens.data.pretrained import (
    PretrainedEncoder,
    cached_vectors,
    encoder_name,
    file_digest,
    loading,
    pinned,
)
from genens.data.wording import TableNote
from genens.errors import InputError
from genens.limits import PIXELS
from genens.notes import Note
from genens.stored import stored_dataclass

# The two vectors of an image, in their order.
PARTS = ("subject", "texture")
# The key, in a frame's attrs, of the folder that its paths start from.
FOLDER = "folder"
NEEDS_ENCODER = (
    "Images need a pretrained encoder, and none is downloaded unasked. Run the command again with "
    "--image-encoder facebook/dinov2-small, or give an AgreementEnsemble that image_encoder."
)
# Pillow would hand some other formats to outside programs.
_FORMATS = ("BMP", "GIF", "JPEG", "PNG", "TIFF", "WEBP")
# The brightest value in an image of fractions, or of 8 to 16 bits.
_WHITES = (1, 255, 1023, 4095, 16383, 65535)
# DINOv2 takes any size. It sees thumbnails at this one, in a third of the time.
_SMALL_SIDE, _THUMBNAIL = 126, 160
_AT_ONCE, _SAMPLE, _LEAST_SPREAD = 8, 50, 1e-3


def names_images(cells: RawCells) -> bool:
    """Whether most of a column's cells are the names of image files."""
    names = [] if cells.type == "lists" or cells.stored_numbers is not None else cells.distinct[1]
    return 2 * sum(one.lower().endswith(IMAGE_SUFFIXES) for one in names) > sum(map(bool, names))


def image_paths(cells: RawCells) -> list[Path | None]:
    """Return each row's file, from the folder of the table's own file; None for an empty cell."""
    (position, spellings), folder = cells.distinct, Path(cells.series.attrs.get(FOLDER, ""))
    paths = [None if one in MISSING else _on_disk(folder, one) for one in spellings]
    return [paths[at] for at in position]


def _on_disk(folder: Path, cell: str) -> Path:
    """Windows writes backslashes, and macOS writes each accent apart from its letter."""
    path = folder / cell.replace("\\", "/")
    if cell.isascii() or os.path.lexists(path):
        return path
    return folder / unicodedata.normalize("NFD", cell.replace("\\", "/"))


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    """Read an image's header. Whatever goes wrong in the block is an InputError that says why."""
    try:
        if not path.is_file():
            if any(part.endswith(":") for part in path.parts):
                raise InputError("an address is never fetched")
            raise InputError("its name is not UTF-8" if "\ufffd" in str(path) else "no such file")
        # Given a name, Pillow maps a turned TIFF into memory with its sides swapped.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            image = Image.open(file, formats=_FORMATS)
            if image.width * image.height > PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise InputError(f"more than {PIXELS:,} pixels, the most that genens takes") from None
    except UnidentifiedImageError:
        raise InputError("no JPEG, PNG, WebP, TIFF, BMP or GIF") from None
    except Exception as error:  # Each decoder fails in its own way.
        raise InputError(getattr(error, "strerror", None) or str(error)) from None


def read_image(path: Path, side: int, square: bool = True) -> Image.Image:
    """Return an image upright and in RGB, stretched to a square or else fitted into one."""
    with _opened(path) as image:
        image.draft(None, (side, side))  # A JPEG is then decoded at a fraction of its size.
        ImageOps.exif_transpose(image, in_place=True)
        mode = "F" if image.mode[0] in "IF" else "RGBA" if image.has_transparency_data else "RGB"
        scale = side / max(image.size)
        width, height = (side if square else max(1, round(scale * n)) for n in image.size)
        whole = image if image.mode == mode else image.convert(mode)
        small = whole.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)
        if mode == "F":
            least, most = np.nan_to_num(whole.getextrema(), posinf=0, neginf=0)
            black = min(least, 0)
            white = next((one for one in _WHITES if most - black <= one), most - black)
            grey = (np.nan_to_num(np.asarray(small)) - black) * (255 / white)
            small = Image.fromarray(grey.round().clip(0, 255).astype(np.uint8))
    paper = Image.new("RGBA", small.size, "white")
    return Image.alpha_composite(paper, small.convert("RGBA")).convert("RGB")


def thumbnail(path: Path | None, side: int) -> bytes | None:
    """Return a small JPEG without the file's metadata, or None if it cannot be read."""
    with suppress(InputError):
        read_image(path or Path(), side, square=False).save(content := io.BytesIO(), "JPEG")
        return content.getvalue()
    return None


@stored_dataclass("image-encoder", eq=True)
class ImageEncoder:
    """Gives an image its subject, the encoder's own vector, and then its texture.

    The texture is how much each unit of a middle layer varies over the image, as a logarithm.
    ``faulty`` are the files that could not be read at the fit, of which the column's note has told.
    """

    model: PretrainedEncoder
    is_small: bool
    faulty: frozenset[Path] = field(default=frozenset(), compare=False, metadata={"saved": False})

    @classmethod
    def fit(cls, cells: RawCells, encoder: Any) -> tuple["ImageEncoder", int, Note]:
        """Encode a column, and return the encoder, the length of its vectors, and the note."""
        if encoder is None:
            raise InputError(f"The column {cells.name!r} holds images. {NEEDS_ENCODER}")
        paths, sides = image_paths(cells), []
        for path in sorted(filter(None, paths))[:: len(paths) // _SAMPLE + 1]:
            with suppress(InputError), _opened(path) as image:
                sides.append(max(image.size))
        model = pinned(encoder_name(encoder, "image_encoder"), "image")
        fitted = cls(model, bool(np.median(sides or 0) <= _THUMBNAIL))
        vectors, faults = fitted._encode(paths)
        first, n = _first_fault(cells, paths, faults)
        if not vectors:
            raise InputError(_none_read(cells.name, first))
        note = TableNote.IMAGES_BUT_SOME(n=n, first=first) if n else TableNote.IMAGES()
        return replace(fitted, faulty=frozenset(faults)), len(next(iter(vectors.values()))), note

    def vectors(self, cells: RawCells, width: int) -> np.ndarray:
        """Return ``(rows, width)``, with NaN for a row that has no readable image."""
        vectors, faults = self._encode(paths := image_paths(cells))
        news = {path: why for path, why in faults.items() if path not in self.faulty}
        first, n = _first_fault(cells, paths, news)
        name = cells.name
        judge(name, "images", _about_faults, name=name, first=first, n=n, n_read=len(vectors))
        return np.array([vectors.get(path, np.full(width, np.nan)) for path in paths])

    def _encode(self, paths: list[Path | None]) -> tuple[dict[Any, np.ndarray], dict[Path, str]]:
        """Return the vectors of the files that can be read, and what is wrong with the others."""
        model, keys, faults, damage = pinned(self.model, "image"), {}, {}, dict[bytes, str]()
        for path in dict.fromkeys(filter(None, paths)):
            try:
                with _opened(path):
                    keys[path] = file_digest(path)
            except InputError as error:
                faults[path] = str(error)

        def encode(batch: list[Path]) -> list[np.ndarray | None]:
            network, images = _Network.of(model, self.is_small), {}
            for path in batch:
                try:
                    images[path] = read_image(path, network.side)
                except InputError as error:
                    damage[keys[path]] = str(error)
            vectors = network.vectors(list(images.values())) if images else []
            return list(map(dict(zip(images, vectors, strict=True)).get, batch))

        recipe = "image", model.revision, self.is_small, PARTS
        found = cached_vectors(recipe, {key: path for path, key in keys.items()}, encode, _AT_ONCE)
        faults |= {path: damage[key] for path, key in keys.items() if key in damage}
        return {path: found[key] for path, key in keys.items() if key in found}, faults


def _first_fault(cells: RawCells, paths: list[Any], faults: dict[Path, str]) -> tuple[str, int]:
    rows = [row for row, path in enumerate(paths) if path in faults]
    for row in rows:
        return f"{cells.spelling(row)!r} in row {row_name(row)}: {faults[paths[row]]}", len(rows)
    return "", 0


def _none_read(name: str, first: str) -> str:
    return (
        f"No image in the column {name!r} can be read; {first or 'it is empty'}. Paths start from "
        "the folder of the table's file, or for a frame from the working folder."
    )


def _about_faults(name: str, first: str, n: int, n_read: int) -> Note | None:
    if n > 1 and not n_read:
        raise InputError(_none_read(name, first))
    return TableNote.IMAGES_UNREADABLE(n=n, first=first) if n else None


@dataclass(frozen=True)
class _Network:
    """A loaded image model. A checkpoint of a classifier may lack the layer that ``pools``."""

    model: Any
    processor: Any
    side: int
    pools: bool

    @staticmethod
    @lru_cache(maxsize=1)
    def of(encoder: PretrainedEncoder, is_small: bool) -> "_Network":
        import torch  # Reading a table should not wait for it.

        with loading(encoder, "image"):
            from transformers import AutoImageProcessor, AutoModel

            safely: dict[str, Any] = {"revision": encoder.revision, "trust_remote_code": False}
            processor = AutoImageProcessor.from_pretrained(encoder.name, **safely)
            # A model's own settings may name an attention kernel to download.
            safely |= {"attn_implementation": None, "dtype": torch.float32}
            model, log = AutoModel.from_pretrained(encoder.name, output_loading_info=True, **safely)
            size = getattr(processor, "crop_size", None) or processor.size
            side = size.get("height") or size["shortest_edge"]
            if is_small and model.config.model_type.startswith("dinov2"):
                side = _SMALL_SIDE
            device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
            pools = not any("pooler" in name for name in log["missing_keys"])
            return _Network(
                getattr(model, "vision_model", model).to(device), processor, side, pools
            )

    def vectors(self, images: list[Image.Image]) -> Any:
        import torch

        given = self.processor(images, do_resize=False, do_center_crop=False, return_tensors="pt")
        with torch.inference_mode():
            seen = self.model(
                given["pixel_values"].to(self.model.device), output_hidden_states=True
            )
            pooled = seen.get("pooler_output") if self.pools else None
            subject = seen.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)
            middle = seen.hidden_states[len(seen.hidden_states) // 2]
            # A convolutional network has its channels first, and a transformer a class token.
            places = middle.flatten(2).mT if middle.dim() == 4 else middle[:, 1:]
            spread = torch.layer_norm(places, places.shape[2:]).std(1, correction=0)
            texture = (spread + _LEAST_SPREAD).log()
            return torch.cat([subject, texture], dim=1).cpu().numpy()
