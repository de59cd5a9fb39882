"""Runs generated ops on the tensors of PyTorch and JAX."""
