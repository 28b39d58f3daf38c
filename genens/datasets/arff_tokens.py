"""The words of one ARFF line: bare, quoted or punctuation."""

import re

_TOKEN = re.compile(
    r"""[^\s,{}%'"][^\s,{}%]*|[,{}]|'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[%'"].*"""
)
_CLOSED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
_ESCAPE = re.compile(r"\\([\\'\"%ntr])")
_CONTROLS = {"n": "\n", "t": "\t", "r": "\r"}
PUNCTUATION = frozenset(",{}")


class LineError(Exception):
    """A fault in one line. Whoever knows the line's number turns it into an InputError."""


def tokenise(line: str) -> list[str]:
    """Split a line, leaving out its comment. Quoted words keep their quotes."""
    tokens = _TOKEN.findall(line)
    if tokens and tokens[-1][0] == "%":
        tokens.pop()
    elif tokens and tokens[-1][0] in "'\"" and not _CLOSED.fullmatch(tokens[-1]):
        raise LineError("a quote is not closed. Close it, and write any quote inside it as \\'.")
    return tokens


def unquote(token: str) -> str:
    return unescape(token[1:-1]) if token[0] in "'\"" else token


def unescape(text: str) -> str:
    return _ESCAPE.sub(lambda found: _CONTROLS.get(found[1], found[1]), text)


def fields(tokens: list[str]) -> list[list[str]]:
    """Group tokens between commas. One comma at the very end is harmless."""
    groups: list[list[str]] = [[]]
    for token in tokens:
        if token == ",":
            groups.append([])
        elif token in PUNCTUATION:
            raise LineError(f"{token} is out of place. Quote any value that holds a brace.")
        else:
            groups[-1].append(token)
    if not groups[-1]:
        groups.pop()
    if not all(groups):
        raise LineError("there is nothing before a comma. Write ? for a missing value.")
    return groups


def joined(words: list[str]) -> str:
    """Return the words of one field as one token."""
    if len(words) > 1 and any(word[0] in "'\"" for word in words):
        raise LineError(f"a comma is missing in {' '.join(words)[:60]}.")
    return " ".join(words)


def listed_values(tokens: list[str]) -> list[str]:
    """Return the values of a list that commas or, failing those, blanks separate."""
    groups = fields(tokens)
    return [joined(group) for group in groups] if "," in tokens else tokens
