"""PyTorch's dtypes and NumPy's."""

import numpy as np
import torch

_COMPUTED = ("float32", "float64", "int32", "int64", "bool")
_OTHERS = ("float16", "int8", "int16", "uint8", "uint16", "uint32", "complex64", "complex128")

TORCH_DTYPES = {np.dtype(name): getattr(torch, name) for name in (*_COMPUTED, *_OTHERS)}
NUMPY_DTYPES = {theirs: ours for ours, theirs in TORCH_DTYPES.items()}
# NumPy has no bfloat16. This is what it is computed in.
NUMPY_DTYPES[torch.bfloat16] = np.dtype("float32")
