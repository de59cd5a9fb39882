"""The small languages inside a definition: `args`, `output`, `forward`, `layout` and name lists."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator

from ..diagnostics import did_you_mean
from .limits import LONGEST_NAME, MOST_VALUES
from .literals import STRING, parse_default
from .source import Excerpt, Text
from .spec import DTYPES, NO_DEFAULT, Axes, Forward, Kind, Value
from .suggestions import suggest_dtype
from .yaml_faults import CUT_BY_COMMENT

_KINDS = {kind.value: kind for kind in Kind} | {
    "int64_t": Kind.INT,
    "double": Kind.FLOAT,
    "IntArray": Kind.INT,
}
_NAME = r"[^\s,()\[\]{}<>=:]+"
# Paddle's name of a C++ class, as in Tensor(out@StringTensor).
_CLASS = re.compile(r"@\w+$")
_FIXED = r"(?:\s*+<\s*+(?P<dtype>\w*)\s*+>)?"
_ARGUMENT = re.compile(
    rf"(?P<type>\w+)(?:\(\w+\))?{_FIXED}(?:\s*+(?P<list>\[\s*+\])\s*+|(?<=>)\s*+|\s+)(?P<name>{_NAME})"
    r"\s*+(?:=\s*+(?P<default>.*))?",
    re.DOTALL,
)
# The braces hold Paddle's hint of a list's length; the kernel decides it here.
_OUTPUT = re.compile(
    rf"Tensor{_FIXED}\s*+(?P<list>\[\s*+\])?"
    rf"(?:\s*+\(\s*+(?P<name>{_NAME})\s*+\)|\s+(?P<bare>{_NAME}))?\s*+(?:\{{.*\}})?",
    re.DOTALL,
)
_PAIR = re.compile(rf"\(?\s*+(?P<input>[^\s()>-]+)\s*+->\s*+(?P<output>{_NAME})\s*+\)?")
_TOKEN = re.compile(rf"{STRING}|[()\[\]{{}},]")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}

Span = tuple[int, int]
Word = tuple[str, Text, int]  # a name, the text that holds it, and its offset there


def identifier(text: Text, start: int, end: int) -> str:
    """A name as Python will read it."""
    name = unicodedata.normalize("NFKC", text.value[start:end])
    if len(name) > LONGEST_NAME:
        raise text.error(start, f"a name may have at most {LONGEST_NAME} characters")
    if not name.isidentifier() or (name.startswith("__") and name.endswith("__")):
        hint = "Use letters, digits and _, and start with a letter."
        raise text.unreadable(start, end, f"{name!r} cannot be a name", hint)
    return name


def whole_name(text: Text) -> str:
    return identifier(text, *_trim(text, 0, len(text.value)))


def _trim(text: Text, start: int, end: int) -> Span:
    part = text.value[start:end]
    start += len(part) - len(part.lstrip())
    return start, start + len(part.strip())


def _marks(text: Text, start: int, end: int) -> Iterator[tuple[str, int, int]]:
    """Each bracket and comma outside quotes, with its position and the depth after it."""
    opened: list[int] = []
    for token in _TOKEN.finditer(text.value, start, end):
        mark = token[0]
        if mark in _CLOSERS:
            opened.append(token.start())
        elif mark in _CLOSERS.values() and (
            not opened or _CLOSERS[text.value[opened.pop()]] != mark
        ):
            raise text.error(token.start(), f"this {mark!r} closes nothing")
        yield mark, token.start(), len(opened)
    if opened:
        hint = CUT_BY_COMMENT if text.ends_at_comment else ""
        message = f"this {text.value[opened[-1]]!r} is never closed"
        raise text.unreadable(opened[-1], end, message, hint)


def _items(text: Text, start: int, end: int) -> list[Span]:
    commas = [at for mark, at, depth in _marks(text, start, end) if mark == "," and not depth]
    starts, ends = [start, *(comma + 1 for comma in commas)], [*commas, end]
    spans = [_trim(text, *span) for span in zip(starts, ends, strict=True)]
    return spans[:-1] if spans[-1][0] == spans[-1][1] else spans


def _closing(text: Text, opening: int, end: int) -> int:
    return next(at for _, at, depth in _marks(text, opening, end) if not depth)


def _unwrapped(text: Text, start: int, end: int) -> Span:
    start, end = _trim(text, start, end)
    if text.value.startswith("(", start, end) and _closing(text, start, end) == end - 1:
        return start + 1, end - 1
    return start, end


def _listed(text: Text, span: Span | None = None) -> list[Span]:
    """The items between commas, with or without parentheses around them all."""
    return _items(text, *_unwrapped(text, *(span or (0, len(text.value)))))


def _fixed_dtype(text: Text, found: re.Match[str]) -> str | None:
    dtype: str | None = found["dtype"]
    if dtype is not None and dtype not in DTYPES:
        raise text.error(found.start("dtype"), f"unknown dtype {dtype!r}", suggest_dtype(dtype))
    return dtype


def parse_args(text: Text, span: Span | None = None) -> tuple[Value, ...]:
    return _distinct([_argument(text, *item) for item in _listed(text, span)])


def _argument(text: Text, start: int, end: int) -> Value:
    found = _ARGUMENT.fullmatch(text.value, start, end)
    if not found:
        raise text.unreadable(
            start,
            end,
            f"cannot read the argument {text.value[start:end]!r}",
            "Write a type and then a name, with commas between arguments: (Tensor x, float a = 1).",
        )
    kind = _KINDS.get(found["type"])
    if kind is None:
        hint = did_you_mean(found["type"], _KINDS, f"The types are {', '.join(_KINDS)}.")
        raise text.error(start, f"unknown type {found['type']!r}", hint)
    name = identifier(text, *found.span("name"))
    is_list = bool(found["list"]) or found["type"] == "IntArray"
    if found["dtype"] is not None and kind is not Kind.TENSOR:
        raise text.error(found.start("dtype"), "only a Tensor can have a fixed dtype")
    default = NO_DEFAULT
    if found["default"] is not None:
        try:
            default = parse_default(found["default"].strip(), kind, is_list)
        except ValueError as expected:
            message = f"the default of {name} must be {expected}, not {found['default']!r}"
            hint = "For a power, write **." if "^" in found["default"] else ""
            raise text.unreadable(*found.span("default"), message, hint) from None
    dtype = _fixed_dtype(text, found)
    return Value(name, kind, text, found.start("name"), is_list, dtype, default, default is None)


def parse_outputs(text: Text, span: Span | None = None) -> tuple[Value, ...]:
    outputs = []
    for start, end in _listed(text, span):
        found = _OUTPUT.fullmatch(text.value, start, end)
        if not found:
            raise text.unreadable(
                start,
                end,
                f"cannot read the output {text.value[start:end]!r}",
                "Write Tensor(a), Tensor(b), or Tensor[](out) for a list.",
            )
        group = "name" if found["name"] else "bare"
        offset = found.start(group) if found[group] else start
        written = _CLASS.sub("", found[group] or "")
        name = identifier(text, offset, offset + len(written)) if found[group] else "out"
        outputs.append(
            Value(name, Kind.TENSOR, text, offset, bool(found["list"]), _fixed_dtype(text, found))
        )
    return _distinct(outputs)


def _distinct(values: list[Value]) -> tuple[Value, ...]:
    if len(values) > MOST_VALUES:
        extra = values[MOST_VALUES]
        raise extra.text.error(extra.offset, f"an op takes or gives at most {MOST_VALUES} values")
    seen = set()
    for value in values:
        if value.python_name in seen:
            raise value.text.error(value.offset, f"the name {value.python_name!r} is used twice")
        seen.add(value.python_name)
    return tuple(values)


def parse_forward(text: Text) -> Forward:
    head = re.match(rf"\s*+({_NAME})\s*+\(", text.value)
    end = len(text.value)
    closing = _closing(text, head.end() - 1, end) if head else 0
    arrow = re.compile(r"\s*+->").match(text.value, closing + 1)
    if not head or not arrow:
        raise text.unreadable(
            0, end, "cannot read this `forward`", "Write it as: name (Tensor x) -> Tensor(out)"
        )
    args = parse_args(text, (head.end() - 1, closing + 1))
    return Forward(
        identifier(text, *head.span(1)), args, parse_outputs(text, (arrow.end(), end)), text
    )


def _word(text: Text, start: int, end: int) -> Word:
    return identifier(text, start, end), text, start


def parse_names(text: Text) -> list[Word]:
    return [_word(text, *span) for span in _listed(text)]


def parse_pairs(text: Text) -> list[tuple[Word, Word]]:
    pairs = []
    for start, end in _listed(text):
        found = _PAIR.fullmatch(text.value, start, end)
        if not found:
            raise text.unreadable(start, end, "expected a pair such as (x -> out)")
        pairs.append((_word(text, *found.span("input")), _word(text, *found.span("output"))))
    return pairs


def parse_layout(text: Text, tensors: int, outputs: int, op: str) -> tuple[Axes, ...]:
    """The axes of each tensor argument, and then of each output."""
    arrow = text.value.find("->")
    if arrow < 0:
        raise text.unreadable(
            0, len(text.value), "a layout needs an arrow", "For example: (m, n), (n) -> (m)"
        )
    before, after = _cores(text, 0, arrow), _cores(text, arrow + 2, len(text.value))
    for cores, count, what in ((before, tensors, "tensor arguments"), (after, outputs, "outputs")):
        if len(cores) != count:
            raise text.error(0, f"the layout has {len(cores)} {what}, but {op} has {count}")
    return (*before, *after)


def _cores(text: Text, start: int, end: int) -> list[Axes]:
    cores: list[Axes] = []
    for span in _items(text, start, end):
        inside = _unwrapped(text, *span)
        if inside == span:
            raise text.unreadable(
                *span, "expected a tensor's axes in parentheses, such as (m, n) or ()"
            )
        cores.append(tuple(Excerpt.of(text, *item) for item in _items(text, *inside)))
    return cores
