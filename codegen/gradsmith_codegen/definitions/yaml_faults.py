"""Why a file is not YAML. The parser says what it expected, often a line after the cause."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import yaml

from .limits import DEEPEST_YAML
from .typography import first_lookalike

TOO_DEEP = f"nested more than {DEEPEST_YAML} levels deep"
CUT_BY_COMMENT = "YAML took ' #' for the start of a comment. Put the whole text in quotes."
_QUOTE_IT = "Put the whole text in single quotes, or in a block that starts with |."
# A line up to where its value starts: the part that YAML itself must understand.
_HEAD = re.compile(r"\W*\w*\s*[^\w\s]?\s*")
_KEY = re.compile(r" *(?:- +)?(?P<key>\w+) *:(?: +|$)")
_FOREIGN_LINES = (
    (re.compile(r"\s*(```|~~~)"), "this is a Markdown fence", "Keep only the lines inside it."),
    (re.compile(r"(<{7}|={7}|>{7})"), "this marks a merge conflict", "Resolve it first."),
)
_MISTYPED_HEADS = (
    (re.compile(r" *(\t)"), "this line is indented with a tab", "YAML indents with spaces only."),
    (re.compile(r" *(-)\w+:"), "this dash needs a space after it", ""),
    (re.compile(r" *(?:- +)?\w+(:)\S"), "this colon needs a space after it", ""),
    (re.compile(r" *(?:- +)?\w+ *(=)"), "a key is followed by a colon, not by =", ""),
)


class Fault(NamedTuple):
    line: int
    column: int
    message: str
    suggestion: str = ""


def diagnose(error: yaml.MarkedYAMLError, lines: Sequence[str]) -> Fault:
    mark = error.problem_mark or error.context_mark
    line, column = (mark.line, mark.column) if mark else (0, 0)
    if error.context_mark and "simple key" in (error.context or ""):
        line, column = error.context_mark.line, error.context_mark.column
    if "nesting depth" in (error.problem or ""):  # libyaml looks ahead, so it can be the first
        return Fault(line, column, TOO_DEEP)
    plain = Fault(line, column, f"not valid YAML: {error.problem}")
    return next(_causes(plain, lines), plain) if line < len(lines) else plain


def _causes(fault: Fault, lines: Sequence[str]) -> Iterator[Fault]:
    """The likeliest first."""
    suspects = [fault.line]
    if "mapping values" in fault.message:
        # A line that is no `key: value` starts a text, which runs on to the next colon.
        before = [n for n in range(fault.line) if lines[n].strip()[:1] not in ("", "#")]
        suspects = [*before[-1:], fault.line]
    for number in suspects:
        yield from _in_head(number, lines[number])
    key = _KEY.match(lines[fault.line])
    if key and fault.column >= key.end():
        if "escape" in fault.message:
            hint = "Between double quotes a backslash starts an escape; use single quotes."
        elif "mapping values" in fault.message:
            hint = f"YAML takes ': ' for the end of a key. {_QUOTE_IT}"
        elif (first := lines[fault.line][key.end() : key.end() + 1]).isalnum() or first in "({":
            return
        else:
            hint = f"YAML gives {first} a meaning at the start of a value. {_QUOTE_IT}"
        yield fault._replace(suggestion=hint)
    elif key:
        message = f"`{key['key']}` does not line up with the keys before it"
        hint = "Indent the keys of an entry alike, each under the `op` of `- op:`."
        yield Fault(fault.line, key.start("key"), message, hint)


def _in_head(number: int, line: str) -> Iterator[Fault]:
    head = _HEAD.match(line)
    if head and (found := first_lookalike(head[0])):
        yield Fault(number, *found)
    for pattern, message, suggestion in (*_FOREIGN_LINES, *_MISTYPED_HEADS):
        if match := pattern.match(line):
            yield Fault(number, match.start(1), message, suggestion)
