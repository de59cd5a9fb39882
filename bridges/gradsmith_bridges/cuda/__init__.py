"""Launches the CUDA kernels of a generated package, for any framework."""
