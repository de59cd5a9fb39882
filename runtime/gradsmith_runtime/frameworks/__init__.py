"""Runs generated ops on the tensors of other frameworks. Its modules are imported on demand."""
