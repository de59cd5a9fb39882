"""Sequences packed end to end, without padding."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence, Sized

import numpy as np

from gradsmith_runtime.launch.native import Array
from gradsmith_runtime.tensors.attributes import as_ints
from gradsmith_runtime.tensors.operands import as_tensor
from gradsmith_runtime.tensors.standard import ops
from gradsmith_runtime.tensors.tensor import Tensor, TensorLike


class LoDTensor:
    """The rows of `data`, cut into sequences at the offsets in the last list of `lod`.

    Each earlier list groups the sequences of the next. Arrays are copied; a tensor is shared.
    """

    __slots__ = ("_data", "_lod")

    def __init__(self, data: TensorLike, lod: Sequence[Sequence[int]]) -> None:
        given = as_tensor("LoDTensor", "data", data)
        if not given.ndim:
            raise ValueError("LoDTensor: data needs at least one axis")
        if not isinstance(lod, Sized) or not len(lod) or any(np.ndim(level) != 1 for level in lod):
            raise ValueError(f"LoDTensor: lod must be lists of offsets, as [[0, 2, 5]], not {lod}")
        self._data = given if isinstance(data, Tensor) else ops.copy(given)
        self._lod = [as_ints("LoDTensor", "lod", level) for level in lod]
        end = len(given)
        for level in reversed(self._lod):
            if level[:1] != (0,) or level[-1] != end or list(level) != sorted(level):
                raise ValueError(
                    f"LoDTensor: the offsets {list(level)} must go from 0 to {end} and never fall"
                )
            end = len(level) - 1

    @classmethod
    def from_sequences(cls, sequences: Iterable[TensorLike]) -> LoDTensor:
        """Packs tensors that differ only in their first length. Gradients flow back to each."""
        parts = [as_tensor("LoDTensor.from_sequences", "a sequence", part) for part in sequences]
        if not parts or not all(part.ndim for part in parts):
            raise ValueError("LoDTensor.from_sequences: expected one or more tensors with an axis")
        # `[]` says nothing of the rows' shape or dtype.
        filled = [part for part in parts if part.shape != (0,)] or parts
        return cls(ops.concat(filled), [[0, *itertools.accumulate(map(len, parts))]])

    @property
    def data(self) -> Tensor:
        return self._data

    @property
    def lod(self) -> list[list[int]]:
        return [list(level) for level in self._lod]

    @property
    def lengths(self) -> list[int]:
        return [end - start for start, end in itertools.pairwise(self._lod[-1])]

    def to_padded(self, padding_value: float = 0) -> tuple[Tensor, Tensor]:
        """A tensor of shape (sequences, longest, ...), and the lengths as int64."""
        lengths = np.array(self.lengths, np.int64)
        data = self._data
        if data.dtype.kind != "f" and not float(padding_value).is_integer():
            raise ValueError(f"LoDTensor.to_padded: {data.dtype} cannot hold {padding_value}")
        sources: Array = np.full((len(lengths), lengths.max(initial=0)), len(data))
        sources[self._places()] = np.arange(len(data))
        padding = np.full((1, *data.shape[1:]), padding_value, data.dtype)
        return ops.take(ops.concat([data, padding]), sources, 0), Tensor(lengths)

    def _with_padded(self, padded: Tensor) -> LoDTensor:
        """The same sequences, with their rows taken from a tensor laid out as by `to_padded`."""
        return LoDTensor(padded[self._places()], self._lod)

    def _places(self) -> tuple[Array, Array]:
        """For each row, its sequence and its step."""
        sequence = np.repeat(np.arange(len(self)), np.array(self.lengths, np.int64))
        return sequence, np.arange(len(sequence)) - np.array(self._lod[-1])[sequence]

    def __len__(self) -> int:
        return len(self._lod[-1]) - 1

    def __repr__(self) -> str:
        return f"LoDTensor(shape={self._data.shape}, dtype={self._data.dtype}, lod={self.lod})"
