"""Tensors, and the nodes and wrappers that record what is done to them."""

# Tensor comes first: it imports the modules that need it once it is defined.
from . import tensor as tensor
