"""Runs compiled kernels on arrays."""
