"""An op as a framework's autodiff sees it: a way to run it, and its reverse-mode rule.

Forward mode is the transpose of that rule, as in gradsmith's own engine: the tangents are the
gradient of `pull_back` by its seeds, at seeds of one. A seed of zero would mask the slope of an
exponential that overflowed.
"""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gradsmith_runtime.launch.native import Shape

from .linearity import is_nonlinear, no_forward_mode

if TYPE_CHECKING:
    from .framework import Framework

# One item for each tensor or result, and None for one that is absent, unsaved or unwanted.
Values = Sequence[Any]
Wanted = Sequence[bool]


@dataclass(slots=True)
class Call:
    """What backward knows of a call besides the saved values. It holds no tensor."""

    attributes: Any
    shapes: tuple[Shape | None, ...]  # of the tensors
    details: Any  # a formula's dtype, or the shape and dtype of each value of another op


class Op(abc.ABC):
    fw: Framework[Any]
    # Results that have no derivative, even if they hold floats.
    constant_results: Sequence[int] = ()
    # How many results a caller takes; None for all.
    output_count: int | None = None
    # The op's name, if a user wrote its gradient.
    authored: str | None = None
    # Whether running it tests a `require`, which a compiler must not drop for an unused result.
    requires: bool = False
    # Whether running it calls an op that the framework knows how to differentiate.
    is_registered: bool = False

    @abc.abstractmethod
    def run(self, tensors: Values, attributes: Any, keeps: bool) -> Values:
        """The results. Those after the outputs may be left out unless it `keeps` them."""

    def remember(self, tensors: Values, attributes: Any, results: Values) -> Call:
        return Call(attributes, shapes_of(tensors), None)

    def saved(self, values: Values, wanted: Wanted) -> Values:
        """Of the tensors and then the results, those that the wanted gradients read."""
        return values

    @abc.abstractmethod
    def pull_back(self, call: Call, saved: Values, grads: Values, wanted: Wanted) -> Values:
        """The gradients, through ops that can be differentiated again."""

    def gradients(
        self, call: Call, saved: Values, grads: Values, wanted: Wanted, is_last: bool = False
    ) -> Values:
        """The same, the quickest way. `is_last` promises that nothing differentiates them."""
        return self.pull_back(call, saved, grads, wanted)

    def seeded(self, results: Values) -> list[int]:
        """The positions of the results that have a derivative."""
        return [
            position
            for position, result in enumerate(results)
            if result is not None
            and position not in self.constant_results
            and self.fw.is_float(result)
        ]


def push_forward(
    op: Op, through: Callable[..., Values], saved: Values, ones: Values, tangents: Values
) -> Values:
    """The outputs' tangents. `through(rule, saved, seeds)` gives the varied inputs' gradients."""
    fw = op.fw
    pushed: Values = fw.vjp(lambda *seeds: through(op.pull_back, saved, seeds), ones, tangents)
    # Half precision rounds too much to tell.
    if op.authored is None or any(seed.itemsize < 4 for seed in ones):
        return pushed
    constants = [None if value is None else fw.detach(value) for value in saved]
    places = [seed.reshape(-1).cumsum(0).reshape(seed.shape) % 1001 for seed in ones]
    fails = is_nonlinear(lambda seeds: through(op.gradients, constants, seeds), places, fw.where)
    if fails is False:  # there are no elements
        return pushed
    error = no_forward_mode(f"the gradient of {op.authored}")
    return [fw.checked(tangent, fails, error) for tangent in pushed]


def shapes_of(tensors: Values) -> tuple[Shape | None, ...]:
    return tuple([None if tensor is None else tensor.shape for tensor in tensors])


def scatter(items: Values, positions: Sequence[int], into: Values) -> list[Any]:
    filled = list(into)
    for position, item in zip(positions, items, strict=True):
        filled[position] = item
    return filled


def present(values: Values) -> list[int]:
    return [position for position, value in enumerate(values) if value is not None]


def chosen(wanted: Wanted) -> list[int]:
    return [position for position, is_wanted in enumerate(wanted) if is_wanted]
