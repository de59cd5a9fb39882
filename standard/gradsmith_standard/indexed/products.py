"""Sums of products, as matrix products.

A mask cannot just be a zero in one factor, since the other may be NaN there, and so may the adjoint
that comes back. So a masked product has a gradient of its own, which is two more of them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .arithmetic import Arithmetic
from .fields import Axis, Field, Value, axes_of, lengths, without


def total(terms: Field, over: Sequence[Axis]) -> Field:
    if not over:
        return terms
    terms = terms.expanded(over)
    positions = tuple([k for k, axis in enumerate(terms.axes) if axis in over])
    return Field(terms.xp, terms.tensor.sum(positions), without(terms.axes, over))


def _is_matmul(a: Field, b: Field, over: Sequence[Axis]) -> bool:
    has_inner = any(axis in a.axes and axis in b.axes for axis in over)
    return has_inner and bool(without(a.axes, b.axes) and without(b.axes, a.axes))


def _product(a: Field, b: Field, over: Sequence[Axis]) -> Field:
    if not _is_matmul(a, b, over):
        return total(a * b, over)
    rows, columns = without(a.axes, b.axes), without(b.axes, a.axes)
    batch = without(a.axes, [*rows, *over])
    inner, axes = without(a.axes, [*rows, *batch]), [*batch, *rows, *columns]
    tensor = a.xp.backend.matmul(a.grouped(batch, rows, inner), b.grouped(batch, inner, columns))
    return total(Field(a.xp, tensor.reshape(lengths(axes)), axes), without(over, inner))


def _masked_product(a: Field, b: Field, over: Sequence[Axis], masks: Sequence[Field]) -> Field:
    """Only its value is right, and not its derivatives."""
    xp = a.xp
    outer = [mask for mask in masks if without(mask.axes, over) == mask.axes]
    inner = [mask for mask in masks if without(mask.axes, over) != mask.axes]
    fits = [[not without(mask.axes, x.axes) for mask in inner] for x in (a, b)]
    if not _is_matmul(a, b, over) or not all(map(any, zip(*fits, strict=True))):
        return total(xp.where(xp.logical_and(*masks), a * b, 0), over)
    taken = [xp.logical_and(*[m for m, fit in zip(inner, row, strict=True) if fit]) for row in fits]
    factors = [xp.where(taken[0], a, 0), xp.where(taken[1], b, 0)]
    finite, counts, signs = list(factors), [], []
    for side, (x, other) in enumerate((factors, factors[::-1])):
        if all(fits[side]):
            continue  # it is 0 wherever the other is masked
        is_wild = xp.logical_not(xp.is_finite(x))
        if xp.backend.largest(is_wild.tensor) != 0:
            # Its infinities and NaN are counted apart, in the terms that are taken.
            infinities = xp.where(is_wild, _sign(x), 0)
            finite[side] = xp.where(is_wild, infinities, x)
            others = xp.reals(taken[1 - side]).expanded(other.axes)
            counts.append(_product(xp.reals(is_wild), others, over))
            signs.append(_product(infinities, _sign(other), over))
    result = _product(finite[0], finite[1], over)
    for count, sign in zip(counts, signs, strict=True):
        wild = xp.where(xp.abs(sign) == count, sign * math.inf, math.nan)
        result = xp.where(count == 0, result, result + wild)
    masked: Field = xp.where(xp.logical_and(*outer), result, 0)
    return masked


def _sign(x: Field) -> Field:
    """That of NaN is 0."""
    sign: Field = x.xp.reals(x > 0) - x.xp.reals(x < 0)
    return sign


def dot(
    a: Field, b: Field, over: Sequence[Axis], where: Sequence[Value], live: Sequence[Value] = ()
) -> Field:
    """The sum of a * b where the conditions hold. Derivatives need the `live` ones to hold too."""
    xp = a.xp
    if not all(x for x in where if not isinstance(x, Field)):
        return xp.reals(0)
    if not all(x for x in live if not isinstance(x, Field)):
        return dot(xp.detach(a), xp.detach(b), over, where)
    where, live = ([xp.condition(x) for x in xs if isinstance(x, Field)] for xs in (where, live))
    if not where and not live:
        return _product(a, b, over)
    fields = [a, b, *where, *live]
    dtype, backend, layouts = xp.dtype, xp.backend, [x.axes for x in fields]
    kept = without(axes_of(*fields), over)

    def pull_back(wanted: Any, adjoint: Any, _: Any, *tensors: Any) -> list[Any]:
        # A tracer keeps this function, so it must hold no tensor.
        xp = Arithmetic(dtype, backend, adjoint)
        a, b, *masks = (Field(xp, *pair) for pair in zip(tensors, layouts, strict=True))
        gradients = [
            dot(Field(xp, adjoint, kept), other, without([*kept, *over], x.axes), masks).arranged(
                x.axes
            )
            if is_wanted
            else None
            for x, other, is_wanted in ((a, b, wanted[0]), (b, a, wanted[1]))
        ]
        return gradients + [None] * len(masks)

    value = _masked_product(xp.detach(a), xp.detach(b), over, where).arranged(kept)
    return Field(
        xp, backend.with_gradient(None, pull_back, value, [x.tensor for x in fields]), kept
    )
