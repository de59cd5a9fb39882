"""Dense layers and look-ups."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from gradsmith_ops import ops
from gradsmith_runtime.launch.native import Array
from gradsmith_runtime.tensors.tensor import Tensor, TensorLike
from gradsmith_standard.randomness import generator

from .module import Module, Parameter, float_dtype
from .weights import input_of, uniform_parameter


class Linear(Module):
    """`x @ weight.T + bias`, with a weight of shape (out_features, in_features)."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.in_features, self.out_features = in_features, out_features
        self.weight = uniform_parameter("Linear", (out_features, in_features), in_features, dtype)
        self.bias = (
            uniform_parameter("Linear", (out_features,), in_features, dtype) if bias else None
        )

    def forward(self, x: TensorLike) -> Tensor:
        return ops.linear(input_of(self, x, self.weight), self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, bias={self.bias is not None}"


class Embedding(Module):
    """A table of rows, looked up by id. The row `padding_idx` starts at zero and is not trained."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        sparse: bool = False,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        rows: Array = np.empty((num_embeddings, embedding_dim), float_dtype("Embedding", dtype))
        generator().standard_normal(dtype=rows.dtype, out=rows)
        if padding_idx is not None:
            if not -num_embeddings <= padding_idx < num_embeddings:
                raise IndexError(
                    f"Embedding: padding_idx {padding_idx} is out of range for height "
                    f"{num_embeddings}"
                )
            padding_idx %= num_embeddings
            rows[padding_idx] = 0
        self.padding_idx, self.sparse = padding_idx, sparse
        self.weight = Parameter(rows)

    def forward(self, ids: TensorLike) -> Tensor:
        return ops.embedding(ids, self.weight, self.padding_idx, self.sparse)

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        sparse = ", sparse=True" if self.sparse else ""
        return f"{self.num_embeddings}, {self.embedding_dim}{padding}{sparse}"
