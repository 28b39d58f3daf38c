"""From a path to lines of text: opening, taking off gzip, bzip2, xz and zip, and decoding."""

import bz2
import codecs
import gzip
import lzma
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from io import BytesIO
from itertools import chain
from pathlib import Path, PurePath
from typing import IO, Any, Self
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from genens.data.cells import split_in_parts
from genens.data.wording import TableNote, listed
from genens.errors import InputError
from genens.files.paths import DOCUMENTATION, missing
from genens.limits import DECOMPRESSED_SIZE, LINE_LENGTH
from genens.notes import Note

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
    rf"(?i)(?:^|/)(?:{DOCUMENTATION}|index)$|(?:names\.txt|\.names|\.md|\.pdf)$"
)
_MOST_LAYERS = 3
_CHUNK = 2**20
# Larger content is measured before it is kept, so that refusing it takes little memory.
_KEPT_UNMEASURED = 2**28
_LONGEST_CHARACTER = 4
_BINARY_FORMATS = {
    ZIP: "a workbook",
    b"\xd0\xcf\x11\xe0": "an old Excel workbook or one with a password",
    b"%PDF-": "a PDF file",
}
_MARKED = ("utf-16", "utf-32")
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "cp1252"]
_ENCODINGS += [name + order for name in _MARKED for order in ("", "-le", "-be")]
# Given more to choose from, such as cp1250 or cp1254, chardet garbles Western text.
_SCRIPTS = ["cp1252", "cp1251", "cp1253", "cp932", "gb18030", "cp949"]
# Two letters in a row that are not Latin. Without any, chardet would take a pound sign for one.
_OTHER_SCRIPT = re.compile(rb"[\x81-\x9f\xa1-\xff]{2}|\x83.\x83")


@dataclass(frozen=True)
class Content:
    """The bytes of a file, unpacked, and the suffix that names their format: .csv for a.CSV.gz."""

    path: Path
    stream: IO[bytes]
    suffix: str = ""
    is_packed: bool = False

    def start(self, size: int) -> bytes:
        with explaining_damage(self.path):
            self.stream.seek(0)
            return self.stream.read(size)

    def chunks(self) -> Iterator[bytes]:
        """Yield all from the start. Nothing is kept, so there is no limit on the size."""
        unbroken = 0
        with explaining_damage(self.path):
            self.stream.seek(0)
            while chunk := self.stream.read(_CHUNK):
                unbroken = 0 if b"\n" in chunk or b"\r" in chunk else unbroken + len(chunk)
                _check_line(str(self.path), unbroken // _LONGEST_CHARACTER)
                yield chunk

    def whole(self) -> bytes:
        if isinstance(self.stream, BytesIO):
            return self.stream.getvalue()
        kept, size = BytesIO(), 0
        for chunk in self.chunks():
            check_size(self.path, size := size + len(chunk))
            if size <= _KEPT_UNMEASURED:
                kept.write(chunk)
        return kept.getvalue() if size <= _KEPT_UNMEASURED else self.start(size)

    def in_memory(self) -> Self:
        return replace(self, stream=BytesIO(self.whole()))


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


def _check_line(place: str, length: int) -> None:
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
        raise missing(path) from None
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
            stream = Content(path, stream).in_memory().stream if layer else stream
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


def read_text(path: Path, encoding: str | None, notes: list[Note]) -> str:
    """Return the text of a file, which may be compressed."""
    with opened(path) as content:
        return Text.of(content.in_memory(), encoding, notes).whole()


@dataclass(frozen=True)
class Text:
    """Content of any length as text, with every line ending in ``\\n``."""

    content: Content
    encoding: str
    errors: str = "strict"

    @classmethod
    def of(
        cls, content: Content, encoding: str | None, notes: list[Note], at_fit: str | None = None
    ) -> Self:
        """Take the user's ``encoding``, or else detect it."""
        path, start = content.path, content.start(8)
        for signature, kind in _BINARY_FORMATS.items():
            if start.startswith(signature):
                raise InputError(f"{path} is {kind}, not a text table. Save the table as CSV.")
        if not encoding:
            return cls(content, *_detect(_first_without_utf8(content), notes, at_fit))
        try:
            b"text".decode(encoding, "replace")
        except (LookupError, ValueError):
            raise InputError(
                f"--encoding {encoding!r} is unknown. Common ones are utf-8, utf-16 and cp1252."
            ) from None
        # In parts, Python decodes these only after a byte-order mark.
        is_unmarked = (name := codecs.lookup(encoding).name) in _MARKED and b"\xff" not in start[:4]
        return cls(content, f"{name}-le" if is_unmarked else encoding)

    def blocks(self) -> Iterator[str]:
        """Yield whole lines, without the break after the last of them."""
        path, rest, n_lines = self.content.path, "", 0
        decoder = codecs.getincrementaldecoder(self.encoding)(self.errors)
        for chunk in chain(self.content.chunks(), [b""]):
            try:
                rest += (new := decoder.decode(chunk, final=not chunk))
            except UnicodeDecodeError as error:
                before = rest + error.object[: error.start].decode(self.encoding, "replace")
                line = n_lines + before.count("\n") + 1
                raise InputError(
                    f"{path}, line {line}: this is not {self.encoding} text, and may be binary. "
                    "Pass the file's --encoding, or save it again as UTF-8."
                ) from None
            # The next chunk may go on with the "\n" of a break.
            if end := 1 + max(new.rfind("\n"), new.rstrip("\r").rfind("\r")):
                block, rest = _cleaned(path, rest[: len(rest) - len(new) + end]), new[end:]
                n_lines += block.count("\n")
                yield block[:-1]
        # DOS programs end a file with Ctrl-Z.
        yield _cleaned(path, rest).rstrip("\x1a")

    def lines(self) -> Iterator[str]:
        count = 0
        for block in self.blocks():
            for lines in split_in_parts(block, "\n"):
                count += len(lines)
                _check_line(f"{self.content.path}, line {count}", len(lines[-1]))
                yield from lines

    def whole(self) -> str:
        return "\n".join(self.blocks())


def _first_without_utf8(content: Content) -> bytes:
    """Return the first chunk that shows another encoding. It may come after a million lines."""
    decoder, sample = codecs.getincrementaldecoder("utf-8")(), b""
    with suppress(UnicodeDecodeError):
        for chunk in content.chunks():
            # chardet takes a start such as BMI or ID3 for the signature of a binary format.
            sample = b"\n\n" + chunk if sample or chunk[:2].isalpha() else chunk
            # UTF-16 and UTF-32 always have zero bytes.
            if "\0" in decoder.decode(chunk):
                return sample
        decoder.decode(b"", final=True)
        return b""
    return sample


def _detect(content: bytes, notes: list[Note], at_fit: str | None) -> tuple[str, str]:
    """Return the encoding, and what to do with bytes that it lacks.

    ``at_fit`` is the encoding that a model's fit was given. It holds for all but Unicode.
    """
    if not content:
        return "utf-8", "strict"
    # A fit in Unicode says nothing about other files.
    if at_fit and b"\0" not in content and not codecs.lookup(at_fit).name.startswith("utf"):
        notes.append(TableNote.NOT_UTF8(encoding=f"{at_fit}, like the training file"))
        return at_fit, "strict"
    import chardet  # Most tables do without it, and start sooner.

    found = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content))
    encoding = found["encoding"] or "utf-8"
    if encoding != "Windows-1252" or content.isascii():
        return encoding, "strict"
    if word := _OTHER_SCRIPT.search(content):
        # Digits and repeats would drown the few words that tell.
        lines = content[content.rfind(b"\n", 0, word.start()) + 1 :]
        cells = re.split(rb"[,;\t\n]", lines.rpartition(b"\n")[0] or lines)
        sample = b" ".join(dict.fromkeys(cell for cell in cells if not cell.isascii()))
        found = chardet.detect(b"\n\n" + sample, include_encodings=_SCRIPTS)
        encoding = found["encoding"] or encoding
    notes.append(TableNote.NOT_UTF8(encoding=(encoding := codecs.lookup(encoding).name)))
    return encoding, "replace"  # Each of these leaves some bytes undefined.


def _cleaned(path: Path, text: str) -> str:
    if "\0" in text:
        raise InputError(
            f"{path} holds binary data, such as a NUL byte. Save the table as CSV without any, or "
            f"pass --encoding if it is text."
        )
    # Joined files hold byte-order marks in the middle.
    text = text.replace("\ufeff", "")
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text
