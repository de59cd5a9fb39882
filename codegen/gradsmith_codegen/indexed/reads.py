"""A read of a tensor, with what `pad` makes of it out of range."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..definitions.source import Text
from ..diagnostics import did_you_mean
from ..formulas import ir
from ..formulas.ir import Expr
from . import bounds, terms
from .faults import Fault, Faults
from .linear import minus, plus, times
from .model import NAN, READ, Array
from .terms import FALSE, TRUE, all_of, any_of, choose, integer_call
from .traits import BINDERS, Where, is_integer

# For one axis: a mode, a constant, or None where a read out of range is an error.
Pad = str | Expr | None

_MODES = ("edge", "reflect", "wrap")
_NO_PAD = ("null", "~", "None", "")
NAMED_NUMBERS = {"true": 1.0, "false": 0.0, ".inf": math.inf, "-.inf": -math.inf, ".nan": math.nan}


def parse_pads(name: Text, given: Text | Sequence[Text], array: Array) -> tuple[Pad, ...]:
    rank = len(array.shape)
    texts = [given] * rank if isinstance(given, Text) else given
    if not rank:
        raise name.error(0, f"{array.name} has no axes to pad")
    if len(texts) != rank:
        raise name.error(0, f"{array.name} has {rank} axes, but `pad` lists {len(texts)}")
    return tuple(_parse_pad(text, array) for text in texts)


def _parse_pad(text: Text, array: Array) -> Pad:
    if text.name in (*_MODES, *_NO_PAD):
        return text.name if text.name in _MODES else None
    try:
        number = (
            NAMED_NUMBERS[text.name.lower()]
            if text.name.lower() in NAMED_NUMBERS
            else float(text.name)
        )
    except ValueError:
        hint = did_you_mean(text.name, _MODES, "Write a number, edge, reflect, wrap or null.")
        raise text.error(0, f"cannot pad with {text.name!r}", hint) from None
    if array.type.kind == "real":
        return ir.constant(number)
    if not number.is_integer():
        raise text.error(0, f"{array.name} holds no fractions, so it cannot be padded with this")
    return ir.integer(int(text.name) if text.name.lstrip("+-").isdecimal() else int(number))


def out_of_range(name: str, axis: int, rank: int) -> str:
    where = f"axis {axis} of {name}" if rank > 1 else name
    return f"subscript {{}} is out of range for {where}, which has length {{}}"


def add_faults(
    name: str,
    subscripts: Sequence[Expr],
    shape: Sequence[Expr],
    pads: Sequence[Pad],
    faults: Faults,
) -> None:
    for axis, (subscript, length, pad) in enumerate(zip(subscripts, shape, pads, strict=True)):
        message = out_of_range(name, axis, len(shape))
        if pad is None:
            is_nan = has_nan(subscript)
            faults.add({Fault(f"a subscript of {name} is NaN", ir.ZERO, length, is_nan): TRUE})
            faults.add_subscript(message, subscript, length)
        elif isinstance(pad, str):
            is_empty = terms.compare("less_equal", length, ir.ZERO)
            faults.add({Fault(message, subscript, length, is_empty): TRUE})


def folded(given: Sequence[Expr], shape: Sequence[Expr], pads: Sequence[Pad]) -> list[Expr]:
    """Where each subscript lands, if its pad repeats the axis."""
    axes = zip(given, shape, pads, strict=True)
    return [_folded_back(x, length, pad) if isinstance(pad, str) else x for x, length, pad in axes]


def read_tensor(array: Array, given: Sequence[Expr], pads: Sequence[Pad], faults: Faults) -> Expr:
    add_faults(array.name, given, array.shape, pads, faults)
    subscripts, spoilt = folded(given, array.shape, pads), list(map(has_nan, given))
    fills = [pad for pad in pads if isinstance(pad, Expr)]
    value = terms.read(array, subscripts, fills[0] if fills else NAN)
    # As in NumPy, a later axis has the corners. A read that is an error has no fill at all.
    for subscript, length, pad in zip(subscripts, array.shape, pads, strict=True):
        is_inside = all_of(terms.within(subscript, ir.ZERO, length))
        if isinstance(pad, Expr) and len(set(fills)) > 1:
            value = choose(is_inside, value, pad)
        elif fills and not isinstance(pad, Expr):
            spoilt.append(terms.negated(is_inside))
    return choose(any_of(spoilt), NAN, value) if array.type.kind == "real" else value


def _folded_back(subscript: Expr, length: Expr, mode: str) -> Expr:
    last = plus(length, -1)
    if bounds.is_within(subscript, length):
        return subscript
    if mode == "edge":
        return bounds.minimum(bounds.maximum(subscript, ir.ZERO), last)
    if mode == "wrap":
        return integer_call("remainder", subscript, length)
    period = times(last, ir.integer(2))
    place = integer_call("remainder", subscript, period)
    return ir.call("minimum", place, minus(period, place))


def has_nan(subscript: Expr) -> Expr:
    """Whether an integer is made of `int` of NaN."""
    found: dict[Expr, Expr] = {}
    ends = Where(lambda node: not is_integer(node) or node.op in ("int", READ, *BINDERS))
    for node in ir.walk([subscript], stop_at=ends):
        if node in ends:
            found[node] = terms.is_nan(node.operands[0]) if node.op == "int" else FALSE
        elif node.op == "where":
            found[node] = choose(node.operands[0], *(found[x] for x in node.operands[1:]))
        else:
            found[node] = any_of(found[operand] for operand in node.operands)
    return found[subscript]
