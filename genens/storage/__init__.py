"""Saved models: one file of arrays and JSON, which holds no code."""

from genens.storage.models import load_model, save_model

__all__ = ["load_model", "save_model"]
