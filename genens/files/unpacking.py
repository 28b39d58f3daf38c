"""From a path to bytes: opening, and taking off gzip, bzip2, xz and zip."""

import bz2
import gzip
import lzma
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path, PurePath
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from genens.data.wording import listed
from genens.errors import InputError, nearest
from genens.limits import DECOMPRESSED_SIZE, LINE_LENGTH

ZIP = b"PK\x03\x04"

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](?:1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, BadZipFile, lzma.LZMAError, zlib.error)
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz")
_HIDDEN = re.compile(r"(?i)(?:^|/)(?:\.[^./]|__MACOSX/|Thumbs\.db$|desktop\.ini$)|/$")
_DOCUMENTATION = re.compile(
    r"(?i)(?:^|/)(?:readme|licen[cs]e|index$)|(?:names\.txt|\.names|\.md|\.pdf)$"
)
_MOST_LAYERS = 3
_CHUNK = 2**20
# Larger content is measured before it is kept, so that refusing it takes little memory.
_KEPT_UNMEASURED = 2**28
_LONGEST_CHARACTER = 4


@dataclass(frozen=True)
class Content:
    """The bytes of a file, unpacked, and the suffix that names their format: .csv for a.CSV.gz."""

    path: Path
    stream: IO[bytes]
    suffix: str
    is_packed: bool

    def whole(self) -> bytes:
        with explaining_damage(self.path):
            return _content(self.path, self.stream)

    def start(self, size: int) -> bytes:
        with explaining_damage(self.path):
            self.stream.seek(0)
            return self.stream.read(size)

    def chunks(self) -> Iterator[bytes]:
        """Yield all from the start. Nothing is kept, so there is no limit on the size."""
        with explaining_damage(self.path):
            self.stream.seek(0)
            yield from _chunks(self.path, self.stream, limited=False)


@contextmanager
def opened(path: Path) -> Iterator[Content]:
    with ExitStack() as stack:
        file = _open(path, stack)
        with explaining_damage(path):
            stream, name = _innermost(path, file, stack)
        inner = PurePath(name.lower())
        suffix = (PurePath(inner.stem) if inner.suffix in COMPRESSED_SUFFIXES else inner).suffix
        yield Content(path, stream, suffix, stream is not file)


@contextmanager
def explaining_damage(
    path: Path, state: str = "damaged", errors: tuple[type[Exception], ...] = _DAMAGE
) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except errors:
        raise InputError(f"{path} is {state} or cut off. Copy it again.") from None


def check_size(path: Path, size: int) -> None:
    DECOMPRESSED_SIZE.check(size, str(path), "Keep fewer rows or columns.")


def check_line(place: str, length: int) -> None:
    LINE_LENGTH.check(length, place, "A table has a line for each row.")


def _open(path: Path, stack: ExitStack) -> IO[bytes]:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the table's file inside it.")
    try:
        file = stack.enter_context(path.open("rb"))
        if file.seekable():
            return file
        # A pipe can be read only once.
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(file, copy)
        copy.seek(0)
        return copy
    except FileNotFoundError:
        hint = nearest(path.name, (sibling.name for sibling in path.parent.glob("*")))
        raise InputError(f"The file {path} does not exist.{hint}") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def _innermost(path: Path, stream: IO[bytes], stack: ExitStack) -> tuple[IO[bytes], str]:
    name = path.name
    for layer in range(_MOST_LAYERS):
        start = stream.read(10)
        stream.seek(0)
        if opener := next((o for mark, o in _DECOMPRESSORS.items() if re.match(mark, start)), None):
            stream = stack.enter_context(opener(stream))
        elif start.startswith(ZIP):
            # A zip file is read from its end, which only measured content may be asked for.
            stream = BytesIO(_content(path, stream)) if layer else stream
            archive = stack.enter_context(ZipFile(stream))
            if (member := _only_table(path, archive)) is None:
                return stream, name
            stream, name = stack.enter_context(archive.open(member)), member.filename
        else:
            return stream, name
    raise InputError(f"{path} is compressed again and again. Unpack it first.")


def _only_table(path: Path, archive: ZipFile) -> ZipInfo | None:
    """Return the table in an archive, or None if the archive is itself a workbook."""
    members, names = archive.infolist(), archive.namelist()
    check_size(path, sum(member.file_size for member in members))
    if any(member.flag_bits & 1 for member in members):
        raise InputError(f"{path} is protected by a password. Unpack it first.")
    # zipfile unpacks its other methods without any bound on memory.
    if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in members):
        raise InputError(f"{path} uses an uncommon kind of zip compression. Unpack it first.")
    if "xl/workbook.xml" in names:
        if archive.testzip():
            raise BadZipFile
        return None
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise InputError(f"{path} is an office file, but not xlsx. Save the table as xlsx or CSV.")
    files = [member for member in members if not _HIDDEN.search(member.filename)]
    tables = [member for member in files if not _DOCUMENTATION.search(member.filename)] or files
    if len(tables) != 1:
        held = listed([member.filename for member in tables]) or "no file"
        raise InputError(f"{path} holds {held}. Unpack it, and name the file of one table.")
    return tables[0]


def _content(path: Path, stream: IO[bytes]) -> bytes:
    kept = BytesIO()
    stream.seek(0)
    chunks = _chunks(path, stream)
    for chunk in chunks:
        kept.write(chunk)
        if kept.tell() > _KEPT_UNMEASURED:
            for _ in chunks:
                pass
            stream.seek(kept.tell())
            while chunk := stream.read(_CHUNK):
                kept.write(chunk)
    return kept.getvalue()


def _chunks(path: Path, stream: IO[bytes], limited: bool = True) -> Iterator[bytes]:
    size = unbroken = 0
    while chunk := stream.read(_CHUNK):
        size += len(chunk)
        unbroken = 0 if b"\n" in chunk or b"\r" in chunk else unbroken + len(chunk)
        if limited:
            check_size(path, size)
        check_line(str(path), unbroken // _LONGEST_CHARACTER)
        yield chunk
