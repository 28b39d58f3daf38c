"""Estimators described in TOML: named recipes, and a user's own files."""
