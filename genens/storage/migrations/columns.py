"""The part of the migration that turns old columns, and the notations of a file, into a spec."""

from typing import Any


def upgrade_columns(
    name: str, arguments: dict[str, Any], attributes: dict[str, Any], version: int
) -> None:
    """Change one record in place, before its class is called."""


def upgrade_model(model: Any, document: dict[str, Any]) -> Any:
    """Return the rebuilt model, with what the ``document`` holds beside it."""
    return model
