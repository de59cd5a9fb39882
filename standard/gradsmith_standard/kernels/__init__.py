"""The NumPy functions that the standard definitions name as kernels."""
