"""Layers that run a cell along sequences: ours as compiled recurrences, others on `while_loop`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gradsmith_ops import ops
from gradsmith_runtime.launch.native import Array
from gradsmith_runtime.tensors.grad_mode import no_grad
from gradsmith_runtime.tensors.operands import as_tensor
from gradsmith_runtime.tensors.tensor import Tensor, TensorLike, adopt

from ..arguments import at_least
from ..loops.lod import LoDTensor
from ..loops.looping import Loop
from ..loops.structure import accepted, mapped, tensors_in, zipped
from ..loops.tensor_array import TensorArray
from .cells import Cell, Gates, GRUGates, LSTMGates, Recurrent, State, Weights, unwrapped
from .module import Module
from .weights import input_of


class _Batch:
    """Sequences as `steps`, of shape (time, batch, ...), with zeros for any padding."""

    def __init__(
        self,
        layer: Module,
        inputs: Tensor | LoDTensor,
        lengths: TensorLike | None,
        time_major: bool,
    ) -> None:
        self._caller = type(layer).__name__
        self._packed = inputs if isinstance(inputs, LoDTensor) else None
        if isinstance(inputs, LoDTensor):
            if lengths is not None:
                raise ValueError(f"{self._caller}: a LoDTensor takes no sequence_length")
            (inputs, lengths), time_major = inputs.to_padded(), False
        if inputs.ndim < 2:
            raise ValueError(
                f"{self._caller}: the input needs axes for time and batch, not shape {inputs.shape}"
            )
        self._time_major = time_major
        self.steps = inputs if time_major else ops.swapaxes(inputs, 0, 1)
        self.length, self.size = self.steps.shape[:2]
        self._shortest = self.length
        self._is_real: Array = np.ones((self.length, self.size), bool)
        if lengths is not None:
            self._counts = counts = self._checked(lengths)
            self._shortest = int(counts.min(initial=self.length))
            self._is_real = np.arange(self.length)[:, None] < counts
            self.steps = self._masked(self.steps)

    def _checked(self, lengths: TensorLike) -> Array:
        counts = as_tensor(self._caller, "sequence_length", lengths).numpy()
        if counts.size and counts.dtype.kind not in "iu":
            raise TypeError(f"{self._caller}: sequence_length must be integers, not {counts.dtype}")
        if counts.shape != (self.size,) or ((counts < 0) | (counts > self.length)).any():
            raise ValueError(
                f"{self._caller}: sequence_length must be {self.size} lengths from 0 to "
                f"{self.length}, not {counts.tolist()}"
            )
        return counts

    def _masked(self, steps: Tensor) -> Tensor:
        if self._shortest == self.length:
            return steps
        return _choose(self._is_real, steps, ops.zeros((), steps.dtype))

    def padded_with_real_steps(self) -> Tensor:
        """`steps` for a cell that may make NaN of zeros, which would spoil its gradients."""
        if self._shortest == self.length:
            return self.steps
        return _choose(self._is_real, self.steps, self.steps.detach()[0, self._is_real[0].argmax()])

    def first_steps(self, steps: Tensor, reverse: bool) -> Tensor:
        """The input with which each sequence begins."""
        if not reverse or self._shortest == self.length:
            return steps[-1 if reverse else 0]
        return steps[self._counts.astype(int) - 1, np.arange(self.size)]

    def kept_where_first(self, t: int, first: Any, new: Any) -> Any:
        """`new`, but `first` for the sequences that a reversed run begins at step `t`."""
        if t + 1 < self._shortest:
            return new
        return zipped(partial(_choose, self._is_real[t + 1]), new, first)

    def zeroed_where_empty(self, state: Any) -> Any:
        if self._shortest:
            return state
        return mapped(state, lambda x: _choose(self._is_real[0], x, ops.zeros((), x.dtype)))

    def require_freezable(self, state: Any) -> None:
        """Raises unless `state` can be held still for just the sequences that have ended."""

        def check(leaf: Any) -> None:
            shape = getattr(leaf, "shape", ())
            if shape[:1] != (self.size,):
                raise ValueError(
                    f"{self._caller}: with sequences of different lengths, each part of the state "
                    f"must have the batch of {self.size} as its first axis, not shape {shape}"
                )

        if self._shortest < self.length:
            zipped(check, state)

    def run(self, step: Callable[[int, Any], Any], state: Any, reverse: bool) -> tuple[Tensor, Any]:
        """The first tensor of each state that `step(t, state)` gives, and the last state."""
        length, shortest = self.length, self._shortest

        def body(count: int, state: Any, outputs: TensorArray) -> tuple[int, Any, TensorArray]:
            t = length - 1 - count if reverse else count
            new = step(t, state)
            outputs._append(new[0] if type(new[0]) is Tensor else tensors_in(new)[0])
            if t >= shortest:
                new = zipped(partial(_choose, self._is_real[t]), new, state)
            return count + 1, new, outputs

        names = ("the count", "the state", "the outputs")
        loop = Loop(self._caller, lambda count, *_: count < length, body, names, may_edit=False)
        _, state, outputs = loop.run((0, state, TensorArray()))
        if not length:
            first = tensors_in(state)[0]
            return ops.zeros((0, *first.shape), first.dtype), state
        return self._masked(ops.stack(tensors_in(outputs)[:: -1 if reverse else 1])), state

    def run_gates(
        self, gates: Gates, weights: Weights, xs: Tensor, state: State, reverse: bool
    ) -> tuple[Tensor, State]:
        width = weights.weight_ih.shape[1]
        if xs.shape[2:] != (width,):
            raise ValueError(
                f"{self._caller}: each step of each input must have shape ({width},), "
                f"not {xs.shape[2:]}"
            )
        # The padding runs too. It comes last, so it changes nothing before it.
        sequences = gates.steps(
            self._reversed(xs) if reverse else xs, self._is_real, state, weights
        )
        outputs = self._reversed(sequences[0]) if reverse else sequences[0]
        # Backward reads the sequence, so the caller gets one that is safe to edit.
        outputs = ops.copy(outputs) if self._shortest == self.length else self._masked(outputs)
        return outputs, tuple(map(self._final, sequences, state))

    def _reversed(self, steps: Tensor) -> Tensor:
        """Each sequence from its own end, and then its padding."""
        if self._shortest == self.length:
            return ops.flip(steps, 0)
        times = np.arange(self.length)[:, None]
        moved = np.where(self._is_real, self._counts.astype(int) - 1 - times, times)
        return steps[moved, np.arange(self.size)]

    def _final(self, states: Tensor, start: Tensor) -> Tensor:
        if self._shortest == self.length:
            return ops.copy(states[-1] if self.length else start)
        last = states[self._counts.astype(int) - 1, np.arange(self.size)]
        return _choose(self._is_real[0], last, start)

    def laid_out(self, outputs: Tensor) -> Any:
        """`outputs` in the form that the inputs came in."""
        outputs = outputs if self._time_major else ops.swapaxes(outputs, 0, 1)
        return outputs if self._packed is None else self._packed._with_padded(outputs)


def _choose(is_real: Array, x: Tensor, otherwise: Tensor) -> Tensor:
    condition = is_real.reshape(is_real.shape + (1,) * (x.ndim - is_real.ndim))
    return ops.where(adopt(condition), x, otherwise)


def _sequences(layer: Module, x: TensorLike | LoDTensor, weight: Tensor | None) -> Any:
    if isinstance(x, LoDTensor):
        input_of(layer, x.data, weight)
        return x
    return input_of(layer, x, weight)


class RNN(Module):
    """Runs `state = cell(x, state)` along each sequence. A step's output is its first tensor."""

    def __init__(self, cell: Module, is_reverse: bool = False, time_major: bool = False) -> None:
        if not isinstance(cell, Module):
            raise TypeError(f"RNN: cell must be a Module, such as GRUCell, not {cell!r}")
        self.cell, self.is_reverse, self.time_major = cell, is_reverse, time_major

    def forward(
        self,
        inputs: TensorLike | LoDTensor,
        initial_states: Any = None,
        sequence_length: TensorLike | None = None,
    ) -> tuple[Any, Any]:
        """The outputs and the final states. Past a sequence's length its outputs are zero."""
        cell = self.cell
        if not (isinstance(cell, Cell) and type(cell).forward is Cell.forward):
            batch = _Batch(self, _sequences(self, inputs, None), sequence_length, self.time_major)
            outputs, state = self._run_any_cell(batch, initial_states)
            return batch.laid_out(outputs), state
        given = _sequences(cell, inputs, cell.weight_ih)
        batch = _Batch(self, given, sequence_length, self.time_major)
        state = cell._state(initial_states, (batch.size,), cell.weight_hh)
        outputs, state = batch.run_gates(
            cell.gates, cell._weights(), batch.steps, state, self.is_reverse
        )
        return batch.laid_out(outputs), unwrapped(state)

    def _run_any_cell(self, batch: _Batch, state: Any) -> tuple[Tensor, Any]:
        if state is None and not batch.length:
            with no_grad():  # only the cell can tell the shapes of its state
                shown = self.cell(ops.zeros(batch.steps.shape[1:], batch.steps.dtype), None)
            state = mapped(shown, lambda part: ops.zeros(part.shape, part.dtype))
        steps, reverse = batch.padded_with_real_steps(), self.is_reverse
        xs = ops.unstack(steps)
        # Given no state, the cell makes one, so the first time step comes before the loop.
        has_stepped = state is None
        if has_stepped:
            state = self.cell(ops.copy(batch.first_steps(steps, reverse)), None)
            batch.require_freezable(state)
            state = batch.zeroed_where_empty(state)

        def step(t: int, held: tuple[Any]) -> tuple[Any]:
            if has_stepped and t == (batch.length - 1 if reverse else 0):
                return held
            # Copies, since a cell may edit its arguments in place.
            new = self.cell(ops.copy(xs[t]), mapped(held[0], ops.copy))
            batch.require_freezable(new)
            return (batch.kept_where_first(t, held[0], new) if has_stepped and reverse else new,)

        start = accepted("RNN", "initial_states", state)
        outputs, (state,) = batch.run(step, (start,), reverse)
        return outputs, state

    def extra_repr(self) -> str:
        return f"is_reverse={self.is_reverse}, time_major={self.time_major}"


class _Stack(Recurrent):
    """Layers of one kind of cell, in one direction or both."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        caller = type(self).__name__
        super().__init__(input_size, hidden_size, bias)
        self.num_layers = at_least(caller, "num_layers", num_layers, 1)
        if not 0 <= dropout <= 1:
            raise ValueError(f"{caller}: dropout must be between 0 and 1, not {dropout}")
        if not 0 <= self.proj_size < hidden_size:
            raise ValueError(
                f"{caller}: proj_size must be from 0 to {hidden_size - 1}, not {self.proj_size}"
            )
        self.batch_first, self.dropout, self.bidirectional = batch_first, dropout, bidirectional
        self._directions = ("", "_reverse") if bidirectional else ("",)
        width = input_size
        for layer in range(num_layers):
            for direction in self._directions:
                self._add_weights(f"_l{layer}{direction}", width, dtype)
            width = (self.proj_size or hidden_size) * len(self._directions)

    def _weights(self, layer: int, direction: str) -> Weights:
        return Weights._make(vars(self).get(f"{x}_l{layer}{direction}") for x in Weights._fields)

    def forward(
        self,
        input: TensorLike | LoDTensor,
        hx: Any = None,
        sequence_length: TensorLike | None = None,
    ) -> tuple[Any, Any]:
        """The last layer's outputs, and the final state of each layer and direction."""
        weight = self._weights(0, "").weight_ih
        given = _sequences(self, input, weight)
        is_single = isinstance(given, Tensor) and given.ndim == 2
        if is_single:
            given = ops.expand_dims(given, 1)
        batch = _Batch(self, given, sequence_length, is_single or not self.batch_first)
        leading = (self.num_layers * len(self._directions), *(() if is_single else (batch.size,)))
        state = self._state(hx, leading, weight)
        if is_single:
            outputs, state = self._run(batch, tuple(ops.expand_dims(part, 1) for part in state))
            return outputs[:, 0], unwrapped(tuple(part[:, 0] for part in state))
        outputs, state = self._run(batch, state)
        return batch.laid_out(outputs), unwrapped(state)

    def _run(self, batch: _Batch, state: State) -> tuple[Tensor, State]:
        starts = zip(*map(ops.unstack, state), strict=True)
        xs, finals = batch.steps, []
        for layer in range(self.num_layers):
            if layer:
                xs = ops.dropout(xs, self.dropout, self.training)
            runs = [
                batch.run_gates(self.gates, self._weights(layer, way), xs, next(starts), bool(way))
                for way in self._directions
            ]
            finals += [final for _, final in runs]
            xs = ops.concat([outputs for outputs, _ in runs], -1) if runs[1:] else runs[0][0]
        return xs, tuple(map(ops.stack, zip(*finals, strict=True)))

    def extra_repr(self) -> str:
        usual = {"num_layers": 1, "bias": True, "batch_first": False, "dropout": 0}
        usual |= {"bidirectional": False, "proj_size": 0}
        changed = [f"{k}={getattr(self, k)}" for k, x in usual.items() if getattr(self, k) != x]
        return ", ".join([str(self.input_size), str(self.hidden_size), *changed])


class GRU(_Stack):
    """Layers of GRU cells. The state `h` has shape (layers * directions, batch, hidden_size)."""

    gates = GRUGates()


class LSTM(_Stack):
    """Layers of LSTM cells. The state is `(h, c)`, each shaped as that of GRU."""

    gates = LSTMGates()

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.proj_size = proj_size
        sizes = (input_size, hidden_size, num_layers)
        super().__init__(*sizes, bias, batch_first, dropout, bidirectional, dtype=dtype)
