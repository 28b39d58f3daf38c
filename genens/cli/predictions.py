"""The table of predictions that fit and predict write."""

import re
from typing import Any

import pandas as pd

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
# Numbers, and classes such as "+" and "--", compute nothing.
_HARMLESS = re.compile(r"[+-]+|[+-](\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")


def prediction_table(model: Any, X: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each row of ``X``: identifiers, prediction, probabilities, disagreement."""
    predicted = model.predict(X)
    if predicted.ndim == 1:
        names, columns = model.classes_, {"prediction": predicted}
    else:
        names = model.target_names_
        columns = {f"prediction_{name}": predicted[:, at] for at, name in enumerate(names)}
    for name, proba in zip(names, model.predict_proba(X).T, strict=True):
        columns[f"p_{name}"] = _rounded(proba)
    if hasattr(model, "disagreement"):
        columns["disagreement"] = _rounded(model.disagreement(X))

    identifiers = {}
    for name in _identifier_names(model, X):
        free_name = name
        while free_name in columns or free_name in identifiers:
            free_name = f"input_{free_name}"
        identifiers[free_name] = X[name].array
    return pd.DataFrame(identifiers | columns)


def as_csv(table: pd.DataFrame) -> bytes:
    """Return UTF-8 CSV in which a spreadsheet finds no formula."""
    safe = table.rename(columns=_as_text)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].astype(object).map(_as_text)
    return safe.to_csv(index=False, lineterminator="\n").encode()


def _identifier_names(model: Any, X: pd.DataFrame) -> list[str]:
    # A Pipeline has no columns_.
    kinds = model.columns_["kind"] if hasattr(model, "columns_") else {}
    return [name for name, kind in kinds.items() if kind == "identifier" and name in X]


def _rounded(values: Any) -> Any:
    # Adding zero turns -0.0 into 0.0.
    return values.astype(float).round(6) + 0.0


def _as_text(cell: object) -> object:
    if isinstance(cell, str) and _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell):
        return f"'{cell}"
    return cell
