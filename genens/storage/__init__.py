"""Saved models, atomic writes, and the tables that the commands write."""
