"""`while_loop` and `scan`."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradsmith_runtime.launch.native import next_order
from gradsmith_runtime.launch.settings import Scope, Setting
from gradsmith_runtime.tensors.grad_mode import is_grad_enabled
from gradsmith_runtime.tensors.operands import as_tensor
from gradsmith_runtime.tensors.standard import ops
from gradsmith_runtime.tensors.tensor import Tensor

from ..arguments import at_least
from .checkpoint import Checkpoint
from .nodes import close_loop
from .structure import (
    accepted,
    copied,
    like,
    mapped,
    nesting,
    outline,
    require_kept,
    tensors_in,
    unshared,
    zipped,
)
from .tensor_array import TensorArray


@dataclass(slots=True)
class _TimeStep:
    is_recorded: bool
    start: int


_running_step: Setting[_TimeStep | None] = Setting("gradsmith_running_step", None)


class Loop:
    """A condition and a body, with the names that errors give to the caller and the variables."""

    def __init__(
        self,
        caller: str,
        cond: Callable[..., Any],
        body: Callable[..., Any],
        names: Sequence[str] = (),
        *,
        may_edit: bool = True,
    ) -> None:
        """`may_edit` is whether the body might edit its tensors in place."""
        self._may_edit = may_edit
        self._caller, self._cond, self._body, self._names = caller, cond, body, names

    def run(self, variables: Sequence[Any], checkpoint_every: int | None = None) -> list[Any]:
        given = self._accepted(variables)
        # TensorArray slots from before this time step of an enclosing loop are left to that loop.
        # Otherwise each of its time steps would visit them all.
        outer = _running_step.get()
        since = outer.start if outer and outer.is_recorded == is_grad_enabled() else 0
        # Keeps their present history, since the body may edit a tensor that it also captures.
        starts = mapped(tensors_in(given, since), _alias)
        start = next_order()
        state: list[Any] = copied(given)
        if not is_grad_enabled():
            return list(mapped(self._steps(state)[0], ops.copy, Tensor.detach, since))
        if checkpoint_every is None:
            state, trips = self._steps(state)
        else:
            trips, taken, previous = 0, checkpoint_every, None
            while taken == checkpoint_every:
                checkpoint = Checkpoint(self._steps, state)
                state, taken = checkpoint.run(checkpoint_every)
                if previous is not None:
                    previous.prune()  # a body that keeps only its latest tensor has let go by now
                trips, previous = trips + taken, checkpoint
        return list(close_loop(starts, state, start, trips, since))

    def _steps(self, state: Any, most: int | None = None) -> tuple[Any, int]:
        cond, body, expected = self._cond, self._body, outline(state)
        trips, step = 0, _TimeStep(is_grad_enabled(), next_order())
        with Scope(_running_step, step):
            while trips != most and self._is_true(cond(*state)):
                given, step.start = state, next_order()
                state = body(*given)
                if outline(state) != expected:
                    state = self._checked(state, expected)
                    expected = outline(state)
                if self._may_edit:
                    state = unshared(state, given, step.start)
                trips += 1
        return state, trips

    def _is_true(self, answer: Any) -> bool:
        if answer is True or answer is False:
            return answer
        if answer is None or getattr(answer, "size", 1) != 1 or isinstance(answer, tuple | list):
            found = f"shape {answer.shape}" if hasattr(answer, "shape") else type(answer).__name__
            raise ValueError(f"{self._caller}: cond must return one truth value, not {found}")
        return bool(answer)

    def _checked(self, result: Any, expected: list[Any]) -> list[Any]:
        is_sequence = isinstance(result, tuple | list)
        is_bare = not (is_sequence and len(result) == 1) or [outline(result)] == expected
        if len(expected) == 1 and is_bare:
            result = [result]
        elif not is_sequence or len(result) != len(expected):
            found = len(result) if is_sequence else f"a {type(result).__name__}"
            raise ValueError(
                f"{self._caller}: body must return the {len(expected)} loop variables, not {found}"
            )
        if outline(result) == expected:
            return list(result)
        state = self._accepted(result)
        for index, value in enumerate(state):
            if (found := outline(value)) != expected[index]:
                require_kept(self._caller, self._name(index), expected[index], found)
        return state

    def _accepted(self, variables: Sequence[Any]) -> list[Any]:
        return [accepted(self._caller, self._name(i), x) for i, x in enumerate(variables)]

    def _name(self, index: int) -> str:
        if self._names:
            return self._names[index]
        # inspect.signature would take as long as a short loop.
        code = getattr(self._body, "__code__", None)
        position = index + inspect.ismethod(self._body)
        if code is None or position >= code.co_argcount:
            return f"loop_vars[{index}]"
        return f"loop_vars[{index}], {code.co_varnames[position]}"


def _alias(tensor: Tensor) -> Tensor:
    alias = tensor.detach()
    alias._edge = tensor._edge
    return alias


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    checkpoint_every: int | None = None,
) -> Any:
    """Replaces the variables by `body(*vars)` while `cond(*vars)`, and returns the last ones.

    With `checkpoint_every=k`, every k-th state is kept and backward recomputes the steps between.
    """
    for name, function in (("cond", cond), ("body", body)):
        if not callable(function):
            raise TypeError(f"while_loop: {name} must be callable, not {type(function).__name__}")
    if not isinstance(loop_vars, tuple | list):
        raise TypeError(
            f"while_loop: loop_vars must be a list or a tuple, not {type(loop_vars).__name__}"
        )
    if checkpoint_every is not None:
        checkpoint_every = at_least("while_loop", "checkpoint_every", checkpoint_every, 1)
    return like(loop_vars, Loop("while_loop", cond, body).run(loop_vars, checkpoint_every))


def scan(
    step: Callable[[Any, Any], tuple[Any, Any]], init: Any, xs: Any, reverse: bool = False
) -> tuple[Any, Any]:
    """Runs `carry, y = step(carry, x)` along the first axis of `xs`.

    Returns the last carry and the stacked `y`, in the order of `xs` even with `reverse`.
    """
    if not callable(step):
        raise TypeError(f"scan: step must be callable, not {type(step).__name__}")
    xs = accepted("scan", "xs", xs)
    if isinstance(xs, list) and not tensors_in(xs):
        xs = as_tensor("scan", "xs", xs)
    xs = zipped(_as_sequence, xs)
    sequences = tensors_in(xs)
    lengths = sorted({len(sequence) for sequence in sequences})
    if len(lengths) != 1:
        raise ValueError(f"scan: xs must hold tensors of one length, but the lengths are {lengths}")
    # One node for all the rows: indexing would make a whole gradient of xs at each step.
    rows = [ops.private("unstack")(sequence) for sequence in sequences]
    length = lengths[0]
    models: list[Any] = []  # the first y, whose structure the others must have
    numbers: dict[int, float] = {}  # by slot, the Python numbers, which take their column's dtype

    def advance(carry: Any, x: Any) -> tuple[Any, Any]:
        result = step(carry, x)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise ValueError("scan: step must return a pair, (carry, y)")
        return result[0], result[1]

    def keep(slots: TensorArray, part: Any) -> None:
        if type(part) in (bool, int, float):
            numbers[len(slots)] = part
        slots._append(ops.copy(as_tensor("scan", "y", part)))

    def body(count: int, carry: Any, slots: TensorArray) -> tuple[int, Any, TensorArray]:
        position = length - 1 - count if reverse else count
        parts = (row[position] for row in rows)
        carry, y = advance(carry, mapped(xs, lambda _: ops.copy(next(parts))))
        if not models:
            models.append(zipped(lambda leaf: as_tensor("scan", "y", leaf).detach(), y))
        if not (isinstance(y, Tensor) and isinstance(models[0], Tensor)):
            require_kept("scan", "y", nesting(models[0]), nesting(y))
        zipped(lambda _, part: keep(slots, part), models[0], y)  # in the first one's order
        return count + 1, carry, slots

    loop = Loop("scan", lambda count, *_: count < length, body, ("the count", "carry", "y"))
    _, carry, slots = loop.run((0, init, TensorArray()))
    if not length:
        # Only a step can tell the shape of y.
        x = mapped(xs, lambda sequence: ops.zeros(sequence.shape[1:], sequence.dtype))
        _, y = advance(copied(carry), x)
        y = zipped(lambda leaf: as_tensor("scan", "y", leaf), y)
        return carry, mapped(y, lambda part: ops.zeros((0, *part.shape), part.dtype))
    ys, width, columns = tensors_in(slots), len(slots) // length, itertools.count()

    def stacked(_: Tensor) -> Tensor:
        places = range(next(columns), len(slots), width)
        column = _of_one_kind([numbers.get(place, ys[place]) for place in places])
        return ops.stack(column[::-1] if reverse else column)

    return carry, mapped(models[0], stacked)


def _of_one_kind(ys: list[Any]) -> list[Tensor]:
    """Tensors and Python numbers, as tensors of one dtype and shape."""
    model = next((y._data for y in ys if isinstance(y, Tensor)), None)
    model = np.array(ys) if model is None else model
    column = [y if isinstance(y, Tensor) else Tensor(y, np.result_type(model, y)) for y in ys]
    first = column[0]
    for y in column:
        if y.dtype != first.dtype:
            require_kept("scan", "y", outline(first), outline(y))
        if y.shape != first.shape:
            raise ValueError(
                f"scan: a step changed the shape of y, from {first.shape} to {y.shape}"
            )
    return column


def _as_sequence(leaf: Any) -> Tensor:
    if not isinstance(leaf, Tensor) or not leaf.ndim:
        raise ValueError(f"scan: xs must hold tensors or arrays with a first axis, not {leaf!r}")
    return leaf
