"""Analyses of fitted models, their figures, and the pages that show them."""
