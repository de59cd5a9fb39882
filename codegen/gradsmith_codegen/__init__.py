"""Turns op definitions into a Python package with C kernels."""
