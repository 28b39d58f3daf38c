"""Estimators described in TOML: named recipes, and a user's own files."""

from genens.recipes.reading import recipe

__all__ = ["recipe"]
