"""From bytes to text, and from text to lines."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Self

from genens.data.cells import split_in_parts
from genens.data.wording import TableNote
from genens.errors import InputError
from genens.files.table import FileOptions
from genens.files.unpacking import ZIP, Content, check_line, opened
from genens.notes import Note

_BINARY_FORMATS = {
    ZIP: "a workbook",
    b"\xd0\xcf\x11\xe0": "an old Excel workbook or one with a password",
    b"%PDF-": "a PDF file",
}
# Given more to choose from, chardet garbles Western text.
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "cp1252"),
    *(f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")),
]


def read_text(path: Path, encoding: str | None, notes: list[Note]) -> str:
    """Return the text of a file, which may be compressed."""
    with opened(path) as content:
        return decode(path, content.whole(), encoding, notes)


def decode(
    path: Path, content: bytes, encoding: str | None, notes: list[Note], at_fit: str | None = None
) -> str:
    """Return the text of ``content``, with every line ending in ``\\n``."""
    _refuse_binary_format(path, content)
    encoding, errors = (encoding, "strict") if encoding else _detect(content, notes, at_fit)
    # DOS programs end a file with Ctrl-Z.
    return _cleaned(path, _decode(path, content, encoding, errors)).rstrip("\x1a")


@dataclass(frozen=True)
class LongText:
    """The text that ``decode`` would give, for content that is too long to hold."""

    content: Content
    encoding: str
    errors: str = "strict"

    @classmethod
    def of(cls, content: Content, options: FileOptions, notes: list[Note]) -> Self:
        start, at_fit = next(content.chunks()), options.at_fit.get("encoding")
        _refuse_binary_format(content.path, start)
        if encoding := options.encoding:
            _decode(content.path, b"\0\0\0\0", encoding, "replace")  # Refuses an unknown name.
            return cls(content, encoding)
        if (found := _detect(start, [], at_fit)[0]).lower().startswith(("utf-16", "utf-32")):
            return cls(content, found)
        # A file may be ASCII for a million lines, and show its encoding only then.
        decoder = codecs.getincrementaldecoder("utf-8")()
        try:
            for chunk in content.chunks():
                decoder.decode(chunk)
        except UnicodeDecodeError as error:
            return cls(content, *_detect(b"\n\n" + error.object, notes, at_fit))
        return cls(content, "utf-8")

    def blocks(self) -> Iterator[str]:
        """Yield whole lines, without the break after the last of them."""
        path, rest, n_lines = self.content.path, "", 0
        decoder = codecs.getincrementaldecoder(self.encoding)(self.errors)
        for chunk in chain(self.content.chunks(), [b""]):
            try:
                rest += decoder.decode(chunk, final=not chunk)
            except UnicodeDecodeError as error:
                raise _not_text(path, error, self.encoding, n_lines + rest.count("\n")) from None
            # The next chunk may go on with the "\n" of a break.
            if end := 1 + max(rest.rfind("\n"), rest.rstrip("\r").rfind("\r")):
                block, rest = _cleaned(path, rest[:end]), rest[end:]
                n_lines += block.count("\n")
                yield block[:-1]
        yield _cleaned(path, rest).rstrip("\x1a")

    def lines(self) -> Iterator[str]:
        count = 0
        for block in self.blocks():
            yield from lines_of(self.content.path, block, count)
            count += block.count("\n") + 1


def _refuse_binary_format(path: Path, content: bytes) -> None:
    for signature, kind in _BINARY_FORMATS.items():
        if content.startswith(signature):
            raise InputError(f"{path} is {kind}, not a text table. Save the table as CSV.")


def _detect(content: bytes, notes: list[Note], at_fit: str | None) -> tuple[str, str]:
    """Return the encoding, and what to do with bytes that it lacks.

    ``at_fit`` is the encoding that a model's fit was given. It holds for all but Unicode.
    """
    if content.isascii() and b"\0" not in content:
        return "utf-8", "strict"
    # UTF-16 and UTF-32 always have zero bytes. A fit in Unicode says nothing about other files.
    is_older = at_fit and b"\0" not in content and not codecs.lookup(at_fit).name.startswith("utf")
    if is_older and content.decode(errors="ignore").encode() != content:
        notes.append(TableNote.NOT_UTF8(encoding=f"{at_fit}, like the training file"))
        return str(at_fit), "strict"
    import chardet  # Most tables do without it, and start sooner.

    # chardet takes a first heading such as BMI or ID3 for the signature of a binary format.
    sample = b"\n\n" + content if content[:2].isalpha() else content
    found = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=len(sample))
    encoding = found["encoding"] or "utf-8"
    if encoding != "Windows-1252" or content.isascii():
        return encoding, "strict"
    notes.append(TableNote.NOT_UTF8(encoding="cp1252"))
    return encoding, "replace"  # cp1252 leaves five bytes undefined.


def _cleaned(path: Path, text: str) -> str:
    if "\0" in text:
        raise InputError(
            f"{path} holds binary data, not a text table. Save the table as CSV, or pass "
            f"--encoding if it is text."
        )
    # Joined files hold byte-order marks in the middle.
    text = text.replace("\ufeff", "")
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text


def lines_of(path: Path, text: str, count: int = 0) -> Iterator[str]:
    """Yield the lines of ``text``, which has ``count`` lines before it in its file."""
    for lines in split_in_parts(text, "\n"):
        count += len(lines)
        check_line(f"{path}, line {count}", len(lines[-1]))
        yield from lines


def _decode(path: Path, content: bytes, encoding: str, errors: str) -> str:
    try:
        return content.decode(encoding, errors)
    except (LookupError, TypeError):
        raise InputError(
            f"--encoding {encoding!r} is unknown. Common ones are utf-8, utf-16 and cp1252."
        ) from None
    except UnicodeDecodeError as error:
        raise _not_text(path, error, encoding, 0) from None


def _not_text(path: Path, error: UnicodeDecodeError, encoding: str, n_before: int) -> InputError:
    line = n_before + error.object[: error.start].decode(encoding, "replace").count("\n") + 1
    return InputError(
        f"{path}, line {line}: this is not {encoding} text, and may be binary. Pass the file's "
        f"--encoding, or save it again as UTF-8."
    )
