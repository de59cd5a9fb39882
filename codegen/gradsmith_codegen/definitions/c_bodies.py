"""A `c` body and its layout, checked against the op's signature."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from ..diagnostics import did_you_mean, error_at
from .literals import STRING
from .signature import parse_layout, whole_name
from .source import Text
from .spec import NUMBER_KINDS, CBody, Kind, Value

_TO_LINE_END = re.compile(rf"{STRING}|/\*(?s:.*?)(?:\*/|$)|((?://|#).*)")
_STRING_OR_WORD = re.compile(rf"{STRING}|(?:\w|[^\x00-\x7f\s])+|[^\x00-\x7f]")


def read_c_body(
    op: str,
    text: Text,
    layout: Text,
    split: Text | None,
    args: Sequence[Value],
    outputs: Sequence[Value],
) -> CBody:
    text.check_comments(_TO_LINE_END)
    count = sum(arg.is_tensor for arg in args)
    cores = [tuple(map(_length, axes)) for axes in parse_layout(layout, count, len(outputs), op)]
    body = CBody(text, tuple(cores[:count]), tuple(cores[count:]), split.name if split else None)
    named = {value.name: value for value in (*args, *outputs)}
    measured = {letter for core in body.inputs for letter in core}
    for letter in body.letters:
        hint = ""
        if letter == "T":
            message = "T is the element type, so it cannot name a length"
        elif value := named.get(letter):
            if value.kind is Kind.INT and not value.is_list and not value.optional:
                continue
            message = f"{letter} names a length, and also a {value.type_name}"
        elif letter in measured:
            continue
        else:
            message = f"nothing gives the length {letter}"
            hint = f"Use it in an input's axes, or add the argument `int {letter}`."
        found = re.search(rf"\b{letter}\b", layout.value)
        raise layout.error(found.start() if found else 0, message, hint)
    if split and split.name not in body.letters:
        message = f"{split.name!r} is not a letter of the layout"
        raise split.error(0, message, did_you_mean(split.name, body.letters))
    _check_implied_names(body, named, layout)
    return replace(body, text=_as_declared(text, {*named, *body.letters}))


def _length(axis: Text) -> str | int:
    return int(axis.value) if axis.value.isdecimal() and len(axis.value) < 19 else whole_name(axis)


def _check_implied_names(body: CBody, named: Mapping[str, Value], layout: Text) -> None:
    """The body also sees names that nobody declared, which must not hide those that were."""
    implied = {
        f"{body.split}_{end}": "a bound of `split`" for end in ("begin", "end") if body.split
    }
    for value in named.values():
        if value.kind in NUMBER_KINDS and value.is_list:
            implied[f"{value.name}_size"] = f"the length of {value.name}"
        elif value.kind in NUMBER_KINDS and value.optional:
            implied[f"has_{value.name}"] = f"whether {value.name} was given"
    for name, meaning in implied.items():
        if name in named or name in body.letters:
            place = named[name].place if name in named else layout.place
            raise error_at(place, f"in a C body, {name} is {meaning}", "Choose another name.")


def _as_declared(text: Text, names: Collection[str]) -> Text:
    """Writes names and spaces as the signature reads them, since C compares code points."""

    def normalize(found: re.Match[str]) -> str:
        plain = unicodedata.normalize("NFKC", found[0])
        return plain if plain in names or plain == " " else found[0]

    return replace(text, value=_STRING_OR_WORD.sub(normalize, text.value))
