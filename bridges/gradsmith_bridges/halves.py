"""float16 and bfloat16, which a tensor may hold but nothing is computed in."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

from gradsmith_runtime.launch.native import DType
from gradsmith_runtime.tensors.operands import FLOAT32

FLOAT16: DType = np.dtype("float16")
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
HALVES = frozenset([FLOAT16, BFLOAT16])


def widened(dtype: DType) -> DType:
    return FLOAT32 if dtype in HALVES else dtype


def is_float_dtype(kind: Any) -> bool:
    """NumPy does not take bfloat16 for one."""
    return isinstance(kind, np.dtype) and widened(kind).kind == "f"


def result_type(*kinds: Any) -> DType:
    """NumPy's promotion of dtypes and numbers, in which bfloat16 ranks with float16."""
    halves = {kind for kind in kinds if isinstance(kind, np.dtype) and kind in HALVES}
    common: DType = np.result_type(*(FLOAT16 if kind in halves else kind for kind in kinds))
    if common != FLOAT16 or not halves:
        return common
    return halves.pop() if len(halves) == 1 else FLOAT32
