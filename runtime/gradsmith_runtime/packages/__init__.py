"""Loads a generated package, and calls its Python kernels."""
