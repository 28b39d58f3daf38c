"""Estimators described in TOML: named recipes, and a user's own files."""

from genens.recipes.files import recipe

__all__ = ["recipe"]
