"""Decides a condition on attributes at generation, where they are constants."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import Any

_FUNCTIONS: dict[type, Callable[..., Any]] = {
    ast.Not: operator.not_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda base, power: float(base) ** power,  # an integer could grow without end
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


class UndecidedError(Exception):
    """The value depends on something that is not a constant."""


def evaluate(node: ast.expr) -> Any:
    try:
        return _value(node)
    except (ArithmeticError, KeyError, TypeError):
        raise UndecidedError from None


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.Tuple(items) | ast.List(items):
            return tuple(map(_value, items))
        case ast.UnaryOp(op, operand):
            return _FUNCTIONS[type(op)](_value(operand))
        case ast.BinOp(left, op, right):
            # Unary plus refuses a string or a tuple, which a product would repeat.
            return _FUNCTIONS[type(op)](+_value(left), +_value(right))
        case ast.IfExp(test, if_true, if_false):
            return _value(if_true if _value(test) else if_false)
        case ast.BoolOp(op, [*others, last]):
            for value in map(_value, others):
                if bool(value) == isinstance(op, ast.Or):
                    return value
            return _value(last)
        case ast.Compare(left, ops, rights):
            sides = list(map(_value, (left, *rights)))
            links = zip(ops, sides, sides[1:], strict=False)
            return all(_FUNCTIONS[type(op)](a, b) for op, a, b in links)
    raise UndecidedError
