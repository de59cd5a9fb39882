"""Sums of products and diagonals, made of standard ops, so that each has every derivative."""

from __future__ import annotations

import itertools
import math
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gradsmith_runtime.tensors.operands import as_tensor
from gradsmith_runtime.tensors.standard import ops
from gradsmith_runtime.tensors.tensor import Tensor, TensorLike


def diagonal(x: TensorLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """A copy of the diagonal `offset` places above the main one, as the last axis."""
    moved = ops.moveaxis(x, (axis1, axis2), (-2, -1))
    row, column = max(-offset, 0), max(offset, 0)
    places = np.arange(min(moved.shape[-2] - row, moved.shape[-1] - column))
    return moved[..., row + places, column + places]


def trace(x: TensorLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The sum of that diagonal."""
    return diagonal(x, offset, axis1, axis2).sum(-1)


def tensordot(x1: TensorLike, x2: TensorLike, /, axes: Any = 2) -> Tensor:
    """Sums over the last `axes` of x1 and the first of x2, or over a pair of lists of axes."""
    a, b = as_tensor("tensordot", "x1", x1), as_tensor("tensordot", "x2", x2)
    of_a, of_b = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    of_a, of_b = normalize_axis_tuple(of_a, a.ndim), normalize_axis_tuple(of_b, b.ndim)
    summed = [a.shape[axis] for axis in of_a]
    if summed != [b.shape[axis] for axis in of_b]:
        raise ValueError(f"axes {of_a} of shape {a.shape} do not match {of_b} of shape {b.shape}")
    count, length = len(summed), math.prod(summed)
    a, b = a.moveaxis(of_a, tuple(range(-count, 0))), b.moveaxis(of_b, tuple(range(count)))
    rows, columns = a.shape[: a.ndim - count], b.shape[count:]
    product = a.reshape(math.prod(rows), length) @ b.reshape(length, math.prod(columns))
    return ops.reshape(product, rows + columns)


def vecdot(x1: TensorLike, x2: TensorLike, /, *, axis: int = -1) -> Tensor:
    """The dot product along an axis. The others broadcast."""
    rows, columns = ops.moveaxis(x1, axis, -1), ops.moveaxis(x2, axis, -1)
    return (rows[..., None, :] @ columns[..., None])[..., 0, 0]


class _Term(NamedTuple):
    tensor: Tensor
    labels: list[Hashable]  # letters, and negative numbers for the axes of an ellipsis

    def arranged(self, *groups: Sequence[Hashable]) -> Tensor:
        """With one axis for each group of labels."""
        axes = [[self.labels.index(label) for label in group] for group in groups]
        lengths = [math.prod(self.tensor.shape[k] for k in group) for group in axes]
        return ops.reshape(ops.permute_dims(self.tensor, [*itertools.chain(*axes)]), lengths)

    def keeping(self, wanted: set[Hashable]) -> _Term:
        """Summed over its other labels."""
        axes = [k for k, label in enumerate(self.labels) if label not in wanted]
        total = ops.astype(self.tensor.sum(axes), self.tensor.dtype) if axes else self.tensor
        return _Term(total, [label for label in self.labels if label in wanted])


def _labels(text: str, rank: int) -> list[Hashable]:
    before, dots, after = text.partition("...")
    return [*before, *(range(len(before + after) - rank, 0) if dots else ()), *after]


def _parse(subscripts: str, tensors: Sequence[Tensor]) -> tuple[list[_Term], list[Hashable]]:
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    texts = left.split(",")
    if not all(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", text) for text in (*texts, right)):
        raise ValueError(f"einsum: {subscripts!r} is not of the form 'ij,jk->ik'")
    if len(texts) != len(tensors):
        raise ValueError(f"einsum: {subscripts!r} needs {len(texts)} operands, not {len(tensors)}")
    terms = [_Term(x, _labels(text, x.ndim)) for x, text in zip(tensors, texts, strict=True)]
    for text, (tensor, labels) in zip(texts, terms, strict=True):
        if len(labels) != tensor.ndim:
            raise ValueError(f"einsum: {text!r} does not fit shape {tensor.shape}")
    counts = Counter(label for term in terms for label in term.labels)
    if not arrow:
        right = "..." + "".join(sorted(x for x in counts if isinstance(x, str) and counts[x] == 1))
    output = _labels(right, len(right) - 3 + sum(isinstance(x, int) for x in counts))
    if len(set(output)) < len(output) or not counts.keys() >= set(output):
        raise ValueError(f"einsum: each letter of {right!r} must be an operand's, and come once")
    return terms, output


def _without_repeats(term: _Term) -> _Term:
    tensor, labels = term
    for label in [label for label, count in Counter(labels).items() for _ in range(count - 1)]:
        first, second, *_ = (k for k, own in enumerate(labels) if own == label)
        if tensor.shape[first] != tensor.shape[second]:
            raise ValueError(f"einsum: {label!r} has two lengths in shape {term.tensor.shape}")
        tensor = diagonal(tensor, 0, first, second)
        labels = [*(own for k, own in enumerate(labels) if k not in (first, second)), label]
    return _Term(tensor, labels)


def _product(a: _Term, b: _Term, wanted: set[Hashable], lengths: dict[Hashable, int]) -> _Term:
    a, b = a.keeping(wanted.union(b.labels)), b.keeping(wanted.union(a.labels))
    shared = [label for label in a.labels if label in b.labels]
    batch, summed = [x for x in shared if x in wanted], [x for x in shared if x not in wanted]
    rows, columns = ([x for x in term.labels if x not in shared] for term in (a, b))
    left, right = a.arranged(batch, rows, summed), b.arranged(batch, summed, columns)
    labels = [*batch, *rows, *columns]
    product = left @ right if summed else left * right
    return _Term(product.reshape([lengths[label] for label in labels]), labels)


def einsum(subscripts: str, /, *operands: TensorLike) -> Tensor:
    """Einstein's summation, as NumPy spells it. It joins first the pair with the least result."""
    tensors = [as_tensor("einsum", "an operand", x) for x in operands]
    terms, output = _parse(subscripts, tensors)
    dtype = np.result_type(*(x.dtype for x in tensors))
    terms = [_without_repeats(_Term(ops.asarray(x, dtype), labels)) for x, labels in terms]
    lengths: dict[Hashable, int] = {}
    for tensor, labels in terms:
        for label, length in zip(labels, tensor.shape, strict=True):
            if lengths.setdefault(label, length) == 1:
                lengths[label] = length
            elif length not in (1, lengths[label]):
                shapes = ", ".join(str(x.shape) for x in tensors)
                raise ValueError(f"einsum: shapes {shapes} do not fit {subscripts!r}")
    terms = [_Term(ops.broadcast_to(x, [*map(lengths.get, own)]), own) for x, own in terms]

    def left_by(pair: tuple[int, int]) -> set[Hashable]:
        wanted = set(output).union(*(x.labels for k, x in enumerate(terms) if k not in pair))
        return wanted & {label for k in pair for label in terms[k].labels}

    while len(terms) > 1:
        pairs = itertools.combinations(range(len(terms)), 2)
        i, j = min(pairs, key=lambda pair: math.prod(lengths[x] for x in left_by(pair)))
        terms[i] = _product(terms[i], terms[j], left_by((i, j)), lengths)
        del terms[j]
    result = terms[0].keeping(set(output)).arranged(*([label] for label in output))
    return result if len(tensors) > 1 else ops.copy(result)
