"""The cells of recurrent networks, with PyTorch's parameters and gate order."""

from __future__ import annotations

from typing import Any, ClassVar, NamedTuple

from numpy.typing import DTypeLike

from gradsmith_ops import ops
from gradsmith_runtime.launch.native import Array, Shape
from gradsmith_runtime.tensors.tensor import Tensor, TensorLike

from ..arguments import at_least
from .module import Module, Parameter
from .weights import input_of, uniform_parameter

State = tuple[Tensor, ...]  # (h,), or (h, c)


class Weights(NamedTuple):
    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor | None
    bias_hh: Tensor | None
    weight_hr: Tensor | None = None


class Gates:
    """The arithmetic of one kind of cell."""

    count: ClassVar[int]
    state_names: ClassVar[tuple[str, ...]] = ("h",)

    def step(self, x: Tensor, state: State, weights: Weights) -> State:
        """The next state."""
        of_x = ops.linear(x, weights.weight_ih, weights.bias_ih)
        return self._update(of_x, ops.linear(state[0], weights.weight_hh, weights.bias_hh), state)

    def steps(self, xs: Tensor, is_real: Array, state: State, weights: Weights) -> State:
        """The state after each of `xs`, whose axes are time, batch and feature.

        Where `is_real` is false a sequence has ended, and any finite state will do.
        """
        raise NotImplementedError

    def _update(self, of_x: Tensor, of_h: Tensor, state: State) -> State:
        raise NotImplementedError

    def _by_gate(self, weights: Weights) -> list[Tensor]:
        """The two weights and the two biases, each with a first axis for the gates."""
        rows = len(weights.weight_ih)
        given = (ops.zeros(rows, weights.weight_ih.dtype) if x is None else x for x in weights[:4])
        return [ops.reshape(x, (self.count, rows // self.count, *x.shape[1:])) for x in given]


class SimpleGates(Gates):
    count = 1

    def __init__(self, is_relu: bool) -> None:
        self.is_relu = is_relu

    def _update(self, of_x: Tensor, of_h: Tensor, state: State) -> State:
        return (ops._rnn_gates(of_x + of_h, self.is_relu),)

    def steps(self, xs: Tensor, is_real: Array, state: State, weights: Weights) -> State:
        w_x, w_h, bias_x, bias_h = self._by_gate(weights)
        return (ops._rnn_steps(xs, w_x, w_h, bias_x + bias_h, state[0], is_real, self.is_relu),)


class GRUGates(Gates):
    count = 3

    def _update(self, of_x: Tensor, of_h: Tensor, state: State) -> State:
        (x_r, x_z, x_n), (h_r, h_z, h_n) = ops.split(of_x, 3, -1), ops.split(of_h, 3, -1)
        return (ops._gru_gates(x_r + h_r, x_z + h_z, h_n, x_n, state[0]),)

    def steps(self, xs: Tensor, is_real: Array, state: State, weights: Weights) -> State:
        w_x, w_h, bias_x, bias_h = self._by_gate(weights)
        return (ops._gru_steps(xs, w_x, w_h, bias_x, bias_h, state[0]),)


class LSTMGates(Gates):
    count = 4
    state_names = ("h", "c")

    def _update(self, of_x: Tensor, of_h: Tensor, state: State) -> State:
        i, f, g, o = ops.split(of_x + of_h, 4, -1)
        return ops._lstm_gates(i, f, g, o, state[1])

    def steps(self, xs: Tensor, is_real: Array, state: State, weights: Weights) -> State:
        (w_x, w_h, bias_x, bias_h), (h, c) = self._by_gate(weights), state
        if weights.weight_hr is None:
            return ops._lstm_steps(xs, w_x, w_h, bias_x + bias_h, h, c)
        fed = ops.linear(xs, weights.weight_ih, ops.reshape(bias_x + bias_h, -1))
        fed = ops.reshape(fed, (*xs.shape[:2], *bias_x.shape))
        return ops._projected_lstm_steps(fed, w_h, weights.weight_hr, h, c)


def unwrapped(state: State) -> Any:
    return state[0] if len(state) == 1 else tuple(state)


class Recurrent(Module):
    """The sizes, parameters and state of a cell, or of layers of cells."""

    gates: Gates
    proj_size = 0  # if not 0, h is projected to this size

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        self.input_size = at_least(type(self).__name__, "input_size", input_size, 1)
        self.hidden_size = at_least(type(self).__name__, "hidden_size", hidden_size, 1)
        self.bias = bias

    def _add_weights(self, suffix: str, inputs: int, dtype: DTypeLike | None) -> None:
        caller, hidden = type(self).__name__, self.hidden_size
        rows = self.gates.count * hidden
        shapes: dict[str, Shape | None] = {
            "weight_ih": (rows, inputs),
            "weight_hh": (rows, self.proj_size or hidden),
            "bias_ih": (rows,) if self.bias else None,
            "bias_hh": (rows,) if self.bias else None,
        }
        if self.proj_size:
            shapes["weight_hr"] = (self.proj_size, hidden)
        for name, shape in shapes.items():
            setattr(self, name + suffix, shape and uniform_parameter(caller, shape, hidden, dtype))

    def _state(self, given: Any, leading: Shape, weight: Tensor) -> State:
        """The caller's `h` or `(h, c)` as a tuple, or zeros for None."""
        caller, names = type(self).__name__, self.gates.state_names
        widths = (self.proj_size or self.hidden_size, self.hidden_size)
        shapes = [(*leading, width) for width in widths[: len(names)]]
        if given is None:
            return tuple(ops.zeros(shape, weight.dtype) for shape in shapes)
        if len(shapes) == 1:
            given = [given]
        elif not isinstance(given, tuple | list) or len(given) != len(shapes):
            raise TypeError(f"{caller}: the state must be a pair, (h, c)")
        state = tuple(input_of(self, part, weight) for part in given)
        for name, part, shape in zip(names, state, shapes, strict=True):
            if part.shape != shape:
                raise ValueError(f"{caller}: {name} must have shape {shape}, not {part.shape}")
        return state


class Cell(Recurrent):
    """From an input of shape (batch, input_size) or (input_size,) and a state, the next one."""

    weight_ih: Parameter
    weight_hh: Parameter
    bias_ih: Parameter | None
    bias_hh: Parameter | None

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        self._add_weights("", input_size, dtype)

    def _weights(self) -> Weights:
        return Weights(self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)

    def forward(self, input: TensorLike, hx: Any = None) -> Any:
        x = input_of(self, input, self.weight_ih)
        if x.ndim not in (1, 2) or x.shape[-1] != self.input_size:
            raise ValueError(
                f"{type(self).__name__}: the input must have shape (batch, {self.input_size}) or "
                f"({self.input_size},), not {x.shape}"
            )
        state = self._state(hx, x.shape[:-1], self.weight_hh)
        return unwrapped(self.gates.step(x, state, self._weights()))

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}, bias={self.bias}"


class SimpleRNNCell(Cell):
    """`h = tanh(linear(x) + linear(h))`, or with relu. It is PyTorch's RNNCell."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(
                f"SimpleRNNCell: nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}"
            )
        self.nonlinearity, self.gates = nonlinearity, SimpleGates(nonlinearity == "relu")
        super().__init__(input_size, hidden_size, bias, dtype=dtype)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, nonlinearity={self.nonlinearity!r}"


class GRUCell(Cell):
    """The state is `h`. The gates are reset, update and new."""

    gates = GRUGates()


class LSTMCell(Cell):
    """The state is `(h, c)`. The gates are input, forget, cell and output."""

    gates = LSTMGates()
