"""Fitting a family of class-conditional distributions: tensors in, tensors out."""
