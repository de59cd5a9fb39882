"""The reductions of indexed formulas. Each is written once, for plain ranges and for scatters."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .arithmetic import Arithmetic
from .fields import REAL, Axis, Field, Value, Variable, axes_of, is_empty, lengths, without
from .products import dot, total
from .subscripts import is_inside, read, scatter


class Terms:
    """Which terms there are, and to which result each one goes.

    Those `over` the loops are taken `where` all the conditions hold. For each pair in `at`, a term
    goes only to the value of that index which the pair's place gives.
    """

    def __init__(
        self,
        xp: Arithmetic,
        over: Sequence[Value],
        where: Sequence[Value],
        at: Sequence[tuple[Variable, Value]],
        is_ordered: bool,
    ) -> None:
        self._xp, self._loops, self._is_ordered = xp, axes_of(*over), is_ordered
        self._places = {n.axis: place - n.start if n.start else place for n, place in at}
        self._conditions = [*where, *[is_inside(xp, *pair) for pair in self._places.items()]]
        self._inner = without(self._loops, axes_of(*self._places.values()))

    def _are_none(self, *values: Value) -> bool:
        """If so, the result is a constant, through which no gradient reaches the terms."""
        others = axes_of(*values, *self._conditions, *self._places.values())
        return is_empty([*self._loops, *self._places, *others])

    def _taken(self, terms: Value, otherwise: Value) -> Field:
        xp = self._xp
        terms = xp.where(xp.logical_and(*self._conditions), terms, otherwise)
        return xp.reals(terms) if xp.kind(terms) == REAL else xp.integers(terms)

    def _scattered(self, terms: Field, start: Value) -> Field:
        return scatter(self._xp, terms, self._loops, self._places, start) if self._places else terms

    def _by_term(self, results: Value) -> Value:
        """For each term, the result that it goes to."""
        if not self._places or not isinstance(results, Field):
            return results
        kept = without(results.axes, list(self._places))
        tensor = results.arranged([*kept, *self._places])
        return read(self._xp, tensor, kept, list(self._places.values()), 0)

    def _largest(self, terms: Value) -> Value:
        """It has no gradient."""
        xp = self._xp
        lowest = -math.inf if xp.kind(terms) == REAL else xp.lowest
        if self._are_none(terms):
            return lowest
        top = self._taken(xp.detach(terms), lowest)
        if reduced := tuple([k for k, axis in enumerate(top.axes) if axis in self._inner]):
            tensor = xp.backend.primitive("max")(top.tensor, reduced, False)
            top = Field(xp, tensor, without(top.axes, self._inner))
        return self._scattered(top, lowest)

    def _is_largest(self, terms: Value, top: Value) -> Value:
        return self._xp.logical_or(terms == self._by_term(top), terms != terms)

    def _flipped(self, terms: Value) -> Value:
        """In the opposite order. The lowest integer has no negative."""
        return -terms if self._xp.kind(terms) == REAL else self._xp.bitwise_xor(terms, -1)

    def sum(self, terms: Value) -> Value:
        xp = self._xp
        if self._are_none(terms):
            return 0.0 if xp.kind(terms) == REAL else 0
        taken = self._taken(terms, 0)
        if self._is_ordered and self._inner:
            # This way it rounds alike however the axes lie in memory.
            lines, kept = self._lines(xp.materialize(taken))
            result = Field(xp, xp.backend.ops.cumulative_sum(lines, 0, False)[-1], kept)
        else:
            result = total(taken, self._inner)
        result = self._scattered(result, 0)
        return (
            result if xp.kind(terms) == REAL else xp.exact(result, lambda: self.sum(xp.real(terms)))
        )

    def _lines(self, terms: Field) -> tuple[Any, list[Axis]]:
        """A tensor whose first axis has the loops, and its other axes."""
        kept = without(terms.axes, self._inner)
        return terms.grouped(self._inner, *[[axis] for axis in kept]), kept

    def dot(self, a: Value, b: Value, *live: Value) -> Value:
        """The sum of a * b. A term has derivatives only where the `live` conditions hold."""
        xp = self._xp
        if self._are_none(a, b, *live):
            return 0.0
        return self._scattered(
            dot(xp.reals(a), xp.reals(b), self._inner, self._conditions, live), 0
        )

    def prod(self, terms: Value) -> Value:
        """By halves. Only products take part, so every derivative is right through zeros."""
        xp = self._xp
        if self._are_none(terms):
            return 1.0
        lines, kept = self._lines(xp.reals(self._taken(terms, 1)))
        while half := lines.shape[0] // 2:
            lines = xp.backend.ops.concat(
                [lines[:half] * lines[half : 2 * half], lines[2 * half :]], 0
            )
        return Field(xp, lines[0], kept)

    def max(self, terms: Value) -> Value:
        xp = self._xp
        terms = xp.materialize(terms)
        top = self._largest(terms)
        if xp.kind(terms) != REAL or not isinstance(top, Field):
            return top
        # The mean of the largest terms, taken in a way that does not round.
        is_largest, shift = self._is_largest(terms, top), xp.where(xp.is_finite(top), top, 0)
        count = self.sum(xp.real(is_largest))
        gaps = self.sum(xp.where(is_largest, self._by_term(shift) - terms, 0))
        return xp.where(count == 0, top, shift - xp.divide(gaps, xp.maximum(count, 1)))

    def min(self, terms: Value) -> Value:
        return self._flipped(self.max(self._flipped(terms)))

    def any(self) -> Value:
        return self._largest(1) > 0

    def logsumexp(self, terms: Value) -> Value:
        xp = self._xp
        top = self._largest(terms := xp.real(terms))
        if not isinstance(top, Field):
            return top
        shift, is_void = xp.where(xp.is_finite(top), top, 0), top == -math.inf
        weights = xp.exp(self._taken(terms - self._by_term(shift), -math.inf))
        return xp.where(is_void, top, xp.log(xp.where(is_void, 1, self.sum(weights))) + shift)

    def norm(self, terms: Value) -> Value:
        xp = self._xp
        top = self._largest(xp.abs(terms := xp.real(terms)))
        if not isinstance(top, Field):
            return 0.0
        unit = xp.where(xp.logical_and(top > 0, top < math.inf), top, 1)
        scaled = xp.divide(self._taken(terms, 0), self._by_term(unit))
        squares = self.sum(scaled * scaled)
        return xp.where(squares == 0, 0, xp.sqrt(xp.where(squares == 0, 1, squares)) * unit)

    def last_argmax(self, terms: Value, labels: Value, is_last: bool = True) -> Value:
        """The highest label of a largest term, or else the lowest."""
        xp = self._xp
        terms = xp.materialize(xp.detach(terms))
        is_largest = self._is_largest(terms, self._largest(terms))
        found = self._largest(xp.where(is_largest, labels if is_last else -labels, xp.lowest))
        return xp.where(found == xp.lowest, -1, found if is_last else -found)

    def argmax(self, terms: Value, labels: Value) -> Value:
        return self.last_argmax(terms, labels, is_last=False)

    def argmin(self, terms: Value, labels: Value) -> Value:
        return self.argmax(self._flipped(terms), labels)

    def last_argmin(self, terms: Value, labels: Value) -> Value:
        return self.last_argmax(self._flipped(terms), labels)

    def argsort(self, terms: Value, labels: Value, rank: Value) -> Value:
        xp, ops = self._xp, self._xp.backend.ops
        if self._are_none(terms, labels):
            return -1
        fields = [self._taken(xp.detach(terms), 0), self._taken(0, 1), self._taken(labels, -1)]
        kept = without(axes_of(*fields), self._loops)
        keys, left_out, labels = (x.grouped(kept, self._loops) for x in fields)
        order = ops.argsort(keys, 1, False, True)
        left_out, labels = (ops.take_along_axis(x, order, 1) for x in (left_out, labels))
        labels = ops.take_along_axis(labels, ops.argsort(left_out, 1, False, True), 1)
        return read(xp, labels.reshape(lengths([*kept, *self._loops])), kept, [rank], -1)

    def count_below(self, keys: Value, values: Value, counts_equal: bool) -> Value:
        """For each value, how many keys are less. Sorting both at once keeps that near linear."""
        xp, ops = self._xp, self._xp.backend.ops
        if self._are_none(keys, values):
            return 0
        batch = without(axes_of(keys), self._loops)
        own = without(axes_of(values), batch)
        keys = xp.integers(keys).grouped(batch, self._loops)
        values = xp.integers(values).grouped(batch, own)

        def ranks(*parts: Any) -> Any:
            return ops.argsort(ops.argsort(ops.concat(parts, 1), 1, False, True), 1, False, True)

        if counts_equal:
            among_all = ranks(keys, values)[:, keys.shape[1] :]
        else:
            among_all = ranks(values, keys)[:, : values.shape[1]]
        axes = [*batch, *own]
        return Field(xp, (among_all - ranks(values)).reshape(lengths(axes)), axes)
