"""Default values, in Python's spelling or in C++'s. They are parsed, never evaluated."""

from __future__ import annotations

import ast
import math
import operator
import re
import warnings
from collections.abc import Callable
from typing import Any

from .limits import LONGEST_PROGRAM
from .spec import Kind

STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
_SUFFIXED_NUMBER = re.compile(
    rf"{STRING}|(?<![\w.])((?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d+)?)([fF]|[uU]?[lL]{{1,2}})\b"
)
_BRACE = re.compile(rf"{STRING}|[{{}}]")

NAMED_CONSTANTS: dict[str, Any] = {
    "true": True,
    "false": False,
    "inf": math.inf,
    "INFINITY": math.inf,
    "nan": math.nan,
    "pi": math.pi,
    "e": math.e,
    "INT32_MAX": 2**31 - 1,
    "INT32_MIN": -(2**31),
    "INT_MAX": 2**31 - 1,
    "INT_MIN": -(2**31),
    "INT64_MAX": 2**63 - 1,
    "INT64_MIN": -(2**63),
}
DTYPE_NAMES = (
    "bool",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float16", "float32", "float64", "complex64", "complex128"),
)
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.LShift: lambda value, bits: value << bits if bits <= 64 else math.ldexp(value, bits),
    ast.Pow: lambda base, power: (
        base**power if 0 <= power <= 64 and abs(base) < 2**16 else math.pow(base, power)
    ),
}


def without_number_suffixes(text: str) -> str:
    """Blanks the `f` of `1.0f` and the `L` of `0L`, so that positions stay."""
    return _SUFFIXED_NUMBER.sub(
        lambda found: found[1] + " " * len(found[2]) if found[1] else found[0], text
    )


def parse_default(text: str, kind: Kind, is_list: bool) -> Any:
    """Raises ValueError, whose message says what was expected."""
    if text == "None":
        return None
    if len(text) > LONGEST_PROGRAM:
        raise ValueError(f"at most {LONGEST_PROGRAM:,} characters")
    if kind in (Kind.TENSOR, Kind.INDEX):
        raise ValueError("only None")
    if kind is Kind.PLACE:
        if text not in ("{}", "CPUPlace()", '"cpu"', "'cpu'"):
            raise ValueError("CPUPlace()")
        return "cpu"
    if kind is Kind.DTYPE and not is_list:
        name = text.removeprefix("DataType::").strip("\"'").lower()
        if name != "undefined" and name not in DTYPE_NAMES:
            raise ValueError("a dtype such as float32")
        return None if name == "undefined" else name
    value = _read(text)
    if not is_list:
        return _of_kind(value, kind)
    return tuple(_of_kind(item, kind) for item in (value if isinstance(value, tuple) else (value,)))


def _read(text: str) -> Any:
    brackets = {"{": "[", "}": "]"}
    as_python = _BRACE.sub(
        lambda found: brackets.get(found[0], found[0]), without_number_suffixes(text)
    )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _value(ast.parse(f"({as_python})", mode="eval").body)
    except (SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError, MemoryError):
        return None


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=bool() | int() | float() | str() as value):
            return value
        case ast.Name(id=name) if name in NAMED_CONSTANTS:
            return NAMED_CONSTANTS[name]
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return tuple(map(_value, items))
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_number(operand)
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return _number(operand)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
            return _ARITHMETIC[type(op)](_number(left), _number(right))
    raise ValueError


def _number(node: ast.expr) -> float:
    value = _value(node)
    if not isinstance(value, int | float):
        raise TypeError
    return value


def _of_kind(value: Any, kind: Kind) -> Any:
    if kind in (Kind.STR, Kind.DTYPE):
        if not isinstance(value, str):
            raise ValueError("text in quotes")
        return value
    if not isinstance(value, int | float) or (isinstance(value, int) and abs(value) >= 2**1000):
        raise ValueError("true or false" if kind is Kind.BOOL else "a number")
    if kind is Kind.BOOL:
        if value not in (0, 1):
            raise ValueError("true or false")
        return bool(value)
    if kind is Kind.INT:
        if isinstance(value, float) and not value.is_integer():
            raise ValueError("a whole number")
        return int(value)
    return float(value) if kind is Kind.FLOAT else value
