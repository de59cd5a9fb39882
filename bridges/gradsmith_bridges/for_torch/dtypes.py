"""PyTorch's dtypes and NumPy's."""

import numpy as np
import torch

from ..halves import BFLOAT16

_COMPUTED = ("float32", "float64", "int32", "int64", "bool")
_OTHERS = ("float16", "int8", "int16", "uint8", "uint16", "uint32", "complex64", "complex128")

TORCH_DTYPES = {np.dtype(name): getattr(torch, name) for name in (*_COMPUTED, *_OTHERS)}
TORCH_DTYPES[BFLOAT16] = torch.bfloat16
NUMPY_DTYPES = {theirs: ours for ours, theirs in TORCH_DTYPES.items()}
