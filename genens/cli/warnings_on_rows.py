"""The warnings of predict about rows that are unlike the training table."""

from typing import Any

from genens.data.parts import Parts
from genens.labelling.predictions import last_input, last_step

_MOST_SHOWN = 8


def warnings_on_rows(model: Any, X: Any, parts: Parts) -> list[str]:
    """Return the lines for standard error."""
    last = last_step(model)
    if not last.evaluation_.profile:
        return ["Note: These rows were not checked: the model is from an older version. Refit it."]
    # Predicting has already said what there is to say about single cells.
    with Parts(parts.date_orders).encoding(X.shape[0]):
        found = last.check(last_input(model, X))
    lines = [f"Warning: {message}" for message in found["message"][:_MOST_SHOWN]]
    if rest := list(found["column"][_MOST_SHOWN:]):
        named = ", ".join(map(repr, rest[:_MOST_SHOWN]))
        lines.append(f"Warning: More columns have changed ({len(rest):,}), such as {named}.")
    if lines:
        lines.append("Warning: The fit's estimate may not hold for these predictions.")
    return lines
