"""A random call of a random formula, and its comparison with the reference."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import gradsmith as gs
from support.layouts import LAYOUTS, broadcastable, grid_values, laid_out, strided_tensor
from support.random_formulas import Formula
from support.reference import Reference


@dataclass(frozen=True, repr=False)
class Call:
    formula: Formula
    arrays: Sequence[np.ndarray]
    wanted: Sequence[bool]
    attributes: dict[str, Any]
    seed: int

    def __repr__(self) -> str:
        operands = [(x.shape, x.strides, x.dtype.name) for x in self.arrays]
        return f"{self.formula}{operands} wanted={self.wanted} {self.attributes} seed={self.seed}"

    def run(
        self, op: Callable[..., Any], create_graph: bool = False
    ) -> tuple[list[Any], list[Any], list[Any]]:
        """The outputs, the cotangents that they were given, and the gradients."""
        rng = np.random.default_rng(self.seed)
        inputs = list(map(strided_tensor, self.arrays, self.wanted))
        outputs = op(*inputs, **self.attributes)
        outputs = list(outputs) if len(self.formula.outputs) > 1 else [outputs]
        sure = rng.integers(len(outputs))
        cotangents = [
            laid_out(rng, grid_values(rng, output.shape, output.dtype), rng.choice(LAYOUTS))
            if index == sure or rng.random() < 0.7
            else None
            for index, output in enumerate(outputs)
        ]
        roots = [
            (output, strided_tensor(cotangent))
            for output, cotangent in zip(outputs, cotangents, strict=True)
            if cotangent is not None and output.requires_grad
        ]
        found = {}
        if roots:
            leaves = [x for x in inputs if x.requires_grad]
            ends, seeds = zip(*roots, strict=True)
            slopes = gs.grad(ends, leaves, seeds, create_graph=create_graph, allow_unused=True)
            found = dict(zip(leaves, slopes, strict=True))
        gradients = [
            np.zeros(x.shape, x.dtype) if found.get(x) is None else found[x].numpy() for x in inputs
        ]
        return [output.numpy() for output in outputs], cotangents, gradients

    def check(self, op: Callable[..., Any]) -> None:
        try:
            reference = Reference(self.formula, self.arrays, self.attributes)
        except ValueError:  # NumPy refuses the max or min of nothing
            # With no element to show it in, or one value repeated, the op need not refuse.
            try:
                self.run(op)
            except ValueError as error:
                assert f"{self.formula.name}: an axis of length 0" in str(error)
            return
        outputs, cotangents, gradients = self.run(op)
        assert {array.dtype for array in (*outputs, *gradients)} == {self.arrays[0].dtype}
        for index, (expected, output) in enumerate(zip(reference.outputs, outputs, strict=True)):
            expected.check(output, f"out{index}")
        recorded = self.run(op, create_graph=True)[2]
        for index, expected in enumerate(reference.gradients(cotangents)):
            if self.wanted[index]:
                expected.check(gradients[index], f"{self.formula.tensors[index]}_grad")
                expected.check(recorded[index], f"recorded {self.formula.tensors[index]}_grad")


def random_call(formula: Formula, shape: tuple[int, ...], dtype: str, seed: int) -> Call:
    """Operands that broadcast to `shape` or nearly, in any strides, with any attributes."""
    rng = np.random.default_rng(seed)
    shape = shape or (1,) * (formula.reduces and formula.axis_type != "int[]")
    shapes = [broadcastable(rng, shape) for _ in formula.tensors]
    if rng.random() < 0.7 or max(map(len, shapes)) < len(shape):
        shapes[rng.integers(len(shapes))] = shape
    arrays = [laid_out(rng, grid_values(rng, s, dtype), rng.choice(LAYOUTS)) for s in shapes]
    wanted = rng.random(len(arrays)) < 0.6
    wanted[rng.integers(len(arrays))] = True
    attributes: dict[str, Any] = {
        "gain": float(rng.choice([0.75, -1.5, 0.3, 0])),
        "shift": int(rng.integers(-2, 3)),
        "flag": bool(rng.integers(2)),
    }
    ndim = len(shape)
    axes = (rng.permutation(ndim) - ndim * rng.integers(2, size=ndim)).tolist()
    if formula.axis_type == "int":
        attributes["axis"] = axes[0]
    elif formula.axis_type:
        some = axes[: rng.integers(ndim + 1)]
        choices = [None, some, tuple(some), *axes[:1], axes[1:]]
        attributes["axis"] = choices[rng.integers(len(choices))]
    if formula.has_keepdims:
        attributes["keepdims"] = bool(rng.integers(2))
    return Call(formula, arrays, wanted.tolist(), attributes, seed)
