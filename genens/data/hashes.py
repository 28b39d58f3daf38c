"""Salted hashes, which stand in a saved model for its words and its rare cells."""

import re
from collections.abc import Iterable
from hashlib import blake2b

_HASH = re.compile(r"#([0-9a-f]{8}):[0-9a-f]{16}")


def hashed(cell: str, salt: str) -> str:
    """Return the hash with its ``salt``, of eight hex digits. Both are part of the model format."""
    digest = blake2b(cell.encode(errors="surrogatepass"), digest_size=8, salt=salt.encode())
    return f"#{salt}:{digest.hexdigest()}"


def is_hash(name: str) -> bool:
    return bool(_HASH.fullmatch(name))


class Lookup(dict[str, int]):
    """A positive number for each of some cells, which may be hashed. Any other cell gives 0."""

    def __init__(self, numbers: dict[str, int]) -> None:
        super().__init__(numbers)
        self._salts = {found[1] for found in map(_HASH.fullmatch, self) if found}

    @classmethod
    def of(cls, cells: Iterable[str]) -> "Lookup":
        """Number the cells from 1."""
        return cls({cell: number for number, cell in enumerate(cells, start=1)})

    def __missing__(self, cell: str) -> int:
        for salt in self._salts:
            if number := self.get(hashed(cell, salt)):
                return number
        return 0
