"""A folder of images as a table: each file, and the class that its subfolder names."""

import re
from pathlib import Path

import numpy as np

from genens.data.cells import IMAGE_SUFFIXES, TextColumn
from genens.data.wording import TableNote, listed
from genens.errors import InputError
from genens.files.table import FileOptions, TextTable, spelling
from genens.notes import Note

FILE, CLASS = "file", "class"
# Cameras start names with an underscore, so only hidden files and systems' own are passed over.
_HIDDEN = re.compile(r"\..*|__MACOSX|@eaDir")
_NO_CLASS = ("unlabeled", "unlabelled")
_SPLITS = {"train", "test", "val", "valid", "validation"}
_TABLES = (".arff", ".bz2", ".csv", ".gz", ".jsonl", ".parquet", ".tsv", ".xlsx", ".xz", ".zip")


def _files(folder: Path) -> list[Path]:
    """Return the files at any depth and behind links, in order."""
    files = []
    for path in sorted(one for one in folder.iterdir() if not _HIDDEN.fullmatch(one.name)):
        if not path.is_dir():
            files.append(path)
        elif not any(map(path.samefile, path.parents)):
            files += _files(path)
    return files


def holds_photos(folder: Path) -> bool:
    """Whether it is a folder in which images outnumber the tables."""
    suffixes = [one.suffix.lower() for one in _files(folder)] if folder.is_dir() else []
    return sum((one in IMAGE_SUFFIXES) - (one in _TABLES) for one in suffixes) > 0


def read_photos(folder: Path, options: FileOptions, notes: list[Note]) -> TextTable:
    """Read a folder. For a fitted model, the columns and the classes are those of its fit."""
    options.note_unused("a folder of images", notes, "separator", "encoding", "header", "sheet")
    files = [Path(spelling(bytes(one.relative_to(folder)))) for one in _files(folder)]
    images = [one for one in files if one.suffix.lower() in IMAGE_SUFFIXES]
    if others := [str(one) for one in files if one.suffix.lower() not in IMAGE_SUFFIXES]:
        notes.append(TableNote.NO_IMAGES(n=len(others), names=listed(others)))
    labels = [one.parts[0] if one.parts[1:] else "" for one in images]
    labels = ["" if name.lower() in _NO_CLASS else name for name in labels]
    headings, classes = options.at_fit.get("photos", ([FILE, CLASS], None))
    if classes is not None:
        # New images may be filed by day or by camera.
        from genens.files.target import class_key  # It imports pandas.

        known = {class_key(str(name)) for name in classes}
        labels = [name if class_key(name) in known else "" for name in labels]
    elif "train" in (names := {name.lower() for name in labels if name}) and names <= _SPLITS:
        raise InputError(
            f"The subfolders of {folder} are the parts of a data set, not its classes. Give the "
            "one that has a folder for each class, such as train."
        )
    columns = [TextColumn.of(map(Path.as_posix, images)), TextColumn.of(labels)]
    return TextTable(folder, headings, columns, np.arange(1, len(images) + 1), "row")
