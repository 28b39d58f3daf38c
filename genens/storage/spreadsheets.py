"""The tables that genens writes: Parquet, and UTF-8 CSV that no spreadsheet runs as formulas."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import IO, Any

import numpy as np
import pandas as pd

from genens.errors import require_extra

DECIMALS = 6
_CELLS_AT_ONCE = 2**17
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
# Numbers, and classes such as "+" and "--", compute nothing.
_HARMLESS = re.compile(r"[+-]+|[+-](\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")


def escaped(cell: object) -> object:
    """Put an apostrophe before text that looks like a formula."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell):
        return f"'{cell}"
    return cell


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def as_csv(
    table: pd.DataFrame,
    figures: pd.DataFrame | None = None,
    more: pd.DataFrame | None = None,
    header: bool = True,
) -> bytes:
    """Return the frames side by side. ``figures`` are numbers from 0 to below 10, or NaN."""
    if figures is None:
        figures = pd.DataFrame(index=table.index)
    out = io.BytesIO()
    if header:
        names = [*table, *figures, *(() if more is None else more)]
        out.write(next(_rows([map(escaped, names)])) + b"\n")
    ends = [b""] * len(table) if more is None else (b"," + line for line in _lines(more))
    for parts in zip(_lines(table), _figure_lines(figures), ends, strict=True):
        out.write(b"".join(parts) + b"\n")
    return out.getvalue()


def for_excel(content: bytes) -> bytes:
    """Mark CSV as UTF-8. Excel would garble it, and save what is typed in another encoding."""
    return content if content.isascii() else codecs.BOM_UTF8 + content


def _lines(table: pd.DataFrame) -> Iterator[bytes]:
    columns: list[Iterable[object]] = []
    for _, column in table.items():
        cells = column.astype(object).where(column.notna(), None).tolist()
        columns.append(cells if column.dtype.kind in "biuf" else map(escaped, cells))
    return _rows(zip(*columns, strict=True))


def _rows(rows: Iterable[Iterable[object]]) -> Iterator[bytes]:
    # writerow returns what write does. Both line breaks are named, so that both get quoted.
    writer = csv.writer(SimpleNamespace(write=str.encode), lineterminator="\r\n")
    return (line[:-2] for line in map(writer.writerow, rows))


def _figure_lines(figures: pd.DataFrame) -> Iterator[bytes]:
    """Yield each row as ",0.25,0.75"."""
    step = 1 + _CELLS_AT_ONCE // max(1, figures.shape[1])
    for start in range(0, len(figures), step):
        yield from _spelt(figures.iloc[start : start + step].to_numpy(float)).splitlines()


def _spelt(values: np.ndarray) -> bytes:
    """Spell all cells at once, since pandas is too slow for a thousand labels."""
    # A cell is a comma, a digit, a point and the decimals. Zero bytes are dropped at the end.
    cells = np.zeros((*values.shape, 3 + DECIMALS), dtype=np.uint8)
    rest = np.rint(np.nan_to_num(values) * 10**DECIMALS).astype(np.uint32)
    needed = np.zeros(values.shape, dtype=bool)
    for decimal in range(DECIMALS, 0, -1):
        rest, digit = np.divmod(rest, 10)
        needed |= (digit > 0) | (decimal == 1)
        cells[..., 2 + decimal] = (digit + ord("0")) * needed
    cells[..., 0], cells[..., 1], cells[..., 2] = ord(","), rest + ord("0"), ord(".")
    cells[np.isnan(values), 1:] = 0
    breaks = np.full((len(values), 1), ord("\n"), dtype=np.uint8)
    return np.hstack([cells.reshape(len(values), -1), breaks]).tobytes().translate(None, b"\0")


@contextmanager
def parquet_writer(file: IO[bytes]) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Yield a function that adds rows. Their columns must keep their types from part to part."""
    require_extra("parquet", "Writing Parquet", "pyarrow")
    import pyarrow as pa
    import pyarrow.parquet as pq

    def array(cells: pd.Series) -> Any:
        if cells.dtype.kind in "biuf":
            return pa.array(cells)
        texts = cells.astype(object).map(str, na_action="ignore")
        return pa.array(texts, pa.string(), from_pandas=True)

    writer = None
    with ExitStack() as stack:

        def write(frame: pd.DataFrame) -> None:
            nonlocal writer
            table = pa.table({str(name): array(cells) for name, cells in frame.items()})
            writer = writer or stack.enter_context(pq.ParquetWriter(file, table.schema))
            writer.write_table(table)

        yield write
