"""The `verify` key: shapes, ranges and values for `gradsmith verify` to use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import yaml

from ..diagnostics import did_you_mean, error_at
from .literals import parse_default
from .source import Source
from .spec import Hints, Kind, Value


def _is_shape(value: Any) -> bool:
    return isinstance(value, list) and all(type(n) is int and n >= 0 for n in value)


def _fits_shape(value: Any, arg: Value) -> bool:
    return (
        isinstance(value, list) and all(map(_is_shape, value)) if arg.is_list else _is_shape(value)
    )


def _is_range(value: Any, arg: Value) -> bool:
    is_pair = isinstance(value, list) and len(value) == 2
    return is_pair and all(isinstance(end, int | float) for end in value) and value[0] < value[1]


_SECTIONS: dict[str, tuple[Callable[[Any, Value], bool], str]] = {
    "shapes": (_fits_shape, "a list of lengths, or for a Tensor[] a list of those"),
    "ranges": (_is_range, "[low, high]"),
    "values": (lambda value, arg: True, ""),
}


def read_hints(source: Source, node: yaml.Node, args: Sequence[Value]) -> Hints:
    sections: dict[str, dict[str, Any]] = {}
    for section, (key, entries) in source.mapping(node, "`verify`").items():
        if section not in _SECTIONS:
            hint = did_you_mean(section, _SECTIONS, f"The keys are {', '.join(_SECTIONS)}.")
            raise key.error(0, f"unknown key {section!r}", hint)
        fits, expected = _SECTIONS[section]
        known = {arg.name: arg for arg in args if arg.is_tensor or section == "values"}
        sections[section] = {}
        for name_text, item in source.mapping(entries, f"`{section}`").values():
            name = name_text.name
            if name not in known:
                what = "an argument" if section == "values" else "a tensor argument"
                raise name_text.error(0, f"{name!r} is not {what}", did_you_mean(name, known))
            value = _plain(source, item, known[name])
            if not fits(value, known[name]):
                raise error_at(source.place_of(item), f"expected {expected}")
            sections[section][name] = value
    return Hints(**sections)


def _plain(source: Source, node: yaml.Node, arg: Value) -> Any:
    if isinstance(node, yaml.SequenceNode):
        return [_plain(source, item, arg) for item in node.value]
    text = source.text(node, "a hint")
    if text.value in ("None", "null"):
        return None
    try:
        return parse_default(text.value, Kind.SCALAR, False)
    except ValueError:
        if arg.kind in (Kind.STR, Kind.DTYPE, Kind.PLACE, Kind.INDEX):
            return text.value
        message = f"expected a number, not {text.value!r}"
        raise text.unreadable(0, len(text.value), message) from None
