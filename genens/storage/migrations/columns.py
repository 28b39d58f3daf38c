"""The part of the migration that turns old columns, and the notations of a file, into a spec.

Formats 1 and 2 described a column twice: in the model, and beside it as the file had written it.
"""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import pandas as pd

from genens.data.cells import DASHES, MISSING_WORDS, readings
from genens.data.columns import Column
from genens.data.notation import Notation, RawCells
from genens.data.schema import Origin, Schema
from genens.notes import Note
from genens.stored import stored_dataclass

_MISSING_WORDS = tuple(sorted(MISSING_WORDS))


@stored_dataclass("older-notation", eq=True)
class OlderNotation(Notation):
    """Reads a file's column as earlier releases did, where an old model's answers depend on that.

    Numbers are what Parquet counts a duration or a period in, as in version 0.1. Text has its
    numbers respelt, so that 1,5 finds the category 1.5.
    """

    def read(self, cells: RawCells) -> Any:
        if self.numbers and cells.type in ("timedelta64", "period"):
            return pd.Series(cells.series.array.view("i8")).mask(cells.series.isna())
        if self.numbers:
            return super().read(cells)
        return pd.Series(super().read(cells), dtype=object).map(self._respelt, na_action="ignore")

    def _respelt(self, cell: object) -> object:
        if found := readings(str(cell)):
            return found.get(self.decimal or ".") or next(iter(found.values()))
        return None if cell in DASHES else cell


@stored_dataclass("older-schema")
class OlderSchema(Schema):
    """Settles each column's decimal mark alone, as earlier releases did in Python.

    If ``is_untyped``, a polars frame is one array, as in version 0.1, and its dates are numbers.
    """

    is_untyped: bool = False

    def notations_of(self, cells: Mapping[int, RawCells]) -> dict[int, Notation]:
        return {at: Schema.notations_of(self, {at: own})[at] for at, own in cells.items()}

    def encode(self, X: Any, *others: Any, **named: Any) -> Any:
        if self.is_untyped and hasattr(X, "to_numpy") and hasattr(X, "get_column"):
            X = pd.DataFrame(X.to_numpy(), columns=list(X.columns))
        return super().encode(X, *others, **named)


def upgrade_columns(name: str, arguments: dict[str, Any]) -> None:
    """Change one record in place, before its class is called."""
    if name == "column":
        decimal, unit = arguments.pop("decimal", None), arguments.pop("unit", "")
        words = arguments.pop("words", None) or ()
        arguments["note"] = Note(arguments["note"], "uncoded", "info", {})
        if arguments["kind"] == "numeric" and not arguments.get("durations"):
            arguments["notation"] = Notation(True, decimal, unit, words)
        else:
            # In Python, NA and ? were text like any other.
            arguments["notation"] = Notation(kept=("?", *_MISSING_WORDS))
    elif name == "schema" and not arguments.pop("typed", False):
        arguments["columns"] = tuple(
            replace(one, notation=OlderNotation(True)) if one.notation.numbers else one
            for one in arguments["columns"]
        )


def upgrade_model(model: Any, document: dict[str, Any]) -> Any:
    """Return the rebuilt model, with what the ``document`` holds beside it."""
    if not hasattr(model, "schema_"):
        return model
    options = dict(document["origin"])
    written, target = options.pop("notations", None) or {}, model.target_names_[0]
    columns = (
        _as_written(one, written.get(one.name), bool(written)) for one in model.schema_.columns
    )
    is_untyped = any(isinstance(one.notation, OlderNotation) for one in model.schema_.columns)
    given = {field.name: getattr(model.schema_, field.name) for field in fields(Schema)}
    model.schema_ = replace(OlderSchema(**given), columns=tuple(columns), is_untyped=is_untyped)
    if options.get("sparse_columns") is not None:
        options["sparse_columns"] = tuple(options["sparse_columns"])
    if own := written.get(target):
        options["target"] = Notation(True, own["decimal"], own["unit"] or "")
    if written or Origin(**options) != Origin():
        model.origin_ = Origin(**options)
    return model


def _as_written(column: Column, old: dict[str, Any] | None, from_file: bool) -> Column:
    """Return the column with its file's ``old`` notation, which a declared column did not have."""
    if column.notation.numbers:
        if old is None or old["kind"] == "text":
            return column
        unit = old["unit"] or column.notation.unit
        return replace(column, notation=replace(column.notation, decimal=old["decimal"], unit=unit))
    if old is not None:
        kind = OlderNotation if old["kind"] == "mixed" else Notation
        return replace(column, notation=kind(decimal=old["decimal"], kept=tuple(old["kept"])))
    if from_file:
        return replace(column, notation=Notation(kept=_MISSING_WORDS))
    # Without notations, the commands respelt the numbers among a column's words.
    spellings = [found.get(".") == one for one in column.categories if (found := readings(one))]
    if spellings and all(spellings) and not column.encoder and DASHES.isdisjoint(column.categories):
        return replace(column, notation=OlderNotation(kept=column.notation.kept))
    return column
