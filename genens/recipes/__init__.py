"""Estimators described in TOML: named recipes, and a user's own files."""

from genens.recipes.building import recipe

__all__ = ["recipe"]
