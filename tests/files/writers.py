"""One table of text, written in every format. None is a missing cell."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
from types import SimpleNamespace

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from genens.datasets.reader import Dataset
from genens.files.parsed import ParsedFile
from genens.files.table import FileOptions
from genens.workflow.saved import SavedModel


def features_of(path, drop, expected=None):
    """Read a file back as a table to predict."""
    file = ParsedFile.parse(path, FileOptions())
    saved = SimpleNamespace(targets=drop, origin=SimpleNamespace(sparse_columns=expected))
    kept = SavedModel.feature_columns(saved, file)
    X = file.features(kept, file.read(file.cells(kept), {}, {}))
    return Dataset(X, None, feature_names=tuple(file.table.names[at] for at in kept))


def as_csv(names, rows, separator=",", quoting=csv.QUOTE_MINIMAL, newline="\n"):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=newline)
    writer.writerows([names, *rows])
    return text.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def saved(book):
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def as_xlsx(names, rows):
    book = workbook(Table=[names, *rows])
    for row in book["Table"].iter_rows():
        for cell in row:
            if cell.data_type == "f":
                cell.data_type = "s"
    return saved(book)


def parquet(columns, **options):
    content = io.BytesIO()
    pq.write_table(pa.table(columns), content, **options)
    return content.getvalue()


def as_parquet(names, rows):
    return parquet(dict(zip(names, map(list, zip(*rows, strict=True)), strict=True)))


def quoted(value):
    if not isinstance(value, str):
        return repr(value)
    escaped = value.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n")
    return value if value.isalpha() else f"'{escaped}'"


def as_arff(names, rows, missing="?", separator=",", before_data=()):
    kinds = [
        "string" if any(isinstance(cell, str) for cell in column) else "real"
        for column in zip(*rows, strict=True)
    ]
    declared = [f"@attribute {quoted(n)} {kind}" for n, kind in zip(names, kinds, strict=True)]
    body = [separator.join(missing if c is None else quoted(c) for c in row) for row in rows]
    return "\n".join(["@relation r", *declared, *before_data, "@data", *body, ""])


def as_keel(names, rows):
    roles = [f"@inputs {', '.join(map(quoted, names[:-1]))}", f"@outputs {quoted(names[-1])}"]
    return as_arff(names, rows, "<null>", ", ", roles)


def zipped(members, method=zipfile.ZIP_DEFLATED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", method) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def with_part(content, name, change):
    """Return a workbook in which one file of the archive is changed."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    changed = change(members[name])
    assert changed != members[name]
    return zipped(members | {name: changed})


SHEET = "xl/worksheets/sheet1.xml"
WRITERS = {"csv": as_csv, "xlsx": as_xlsx, "parquet": as_parquet, "arff": as_arff, "dat": as_keel}
COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}
