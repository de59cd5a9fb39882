"""Makes tensors of a program's data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gradsmith_runtime.tensors.tensor import Tensor, TensorLike, borrow, real_array, refuse_masked

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


def tensor(
    data: TensorLike,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
    name: str | None = None,
) -> Tensor:
    """A new tensor with a copy of `data`."""
    return Tensor(data, dtype, requires_grad, name)


def from_dlpack(source: Any) -> Tensor:
    """A tensor on the memory of a PyTorch, JAX or NumPy array, without copying."""
    refuse_masked("from_dlpack", source)
    if hasattr(source, "is_neg") and source.is_neg():
        raise BufferError(
            "from_dlpack: PyTorch keeps this tensor's sign in a flag, which DLPack leaves out; "
            "pass x.resolve_neg()"
        )
    return borrow(real_array("from_dlpack", np.from_dlpack(source)))
