"""Literals, docstrings and line breaks for generated code. An author's text stays text."""

from __future__ import annotations

import itertools
import json
import math
import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

from ..definitions.literals import STRING

LINE_WIDTH = 100
_INDENT = "    "
_MANY_PAIRS = 30
_TOKEN = re.compile(rf"{STRING}|[()\[\]{{}},]")


def python_literal(value: Any, math_prefix: str = "_math.") -> str:
    if isinstance(value, tuple):
        return python_tuple(python_literal(item, math_prefix) for item in value)
    if isinstance(value, str):
        has_quotes = '"' in value or "'" in value
        return repr(value) if has_quotes else f'"{repr(value)[1:-1]}"'
    if isinstance(value, float) and not math.isfinite(value):
        return f"{'-' if value < 0 else ''}{math_prefix}{abs(value)}"
    return repr(value)


def python_tuple(items: Iterable[str]) -> str:
    listed = list(items)
    return f"({', '.join(listed)}{',' if len(listed) == 1 else ''})"


def targets(names: Iterable[str], *, unpack: bool = False) -> str:
    """The left side of an assignment. With `unpack`, one name too takes a sequence's item."""
    listed = list(names)
    plain = ", ".join(listed)
    return python_tuple(listed) if (unpack and len(listed) == 1) or len(plain) > 50 else plain


def docstring(text: str, indent: int = 4) -> str:
    escaped = "".join(
        letter
        if letter == "\n" or (letter.isprintable() and letter != "\\")
        else repr(letter)[1:-1]
        for letter in text
    )
    escaped = re.sub(r'"(?="|\Z)', r'\\"', escaped)
    if "\n" in escaped:
        margin = " " * indent
        escaped = textwrap.indent(escaped, margin).lstrip() + f"\n{margin}"
    return f'"""{escaped}"""'


def printable(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else " " for c in text)


def comment_lines(text: str) -> list[str]:
    """Lines that are safe in a Python comment and in a C block comment."""
    # Type checkers and C would read these.
    safe = printable(text.strip()).replace("*/", "* /").replace("/*", "/ *")
    safe = re.sub(r"\b(type|mypy|ruff|noqa):", r"\1 :", safe)
    return [part for line in safe.split("\n") for part in textwrap.wrap(line, LINE_WIDTH - 8)]


def c_string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def wrap(code: str, trailing_comma: bool = True) -> str:
    """Breaks long lines inside their brackets."""
    done, pending = [], code.split("\n")[::-1]
    while pending:
        line = pending.pop()
        is_final = len(line) <= LINE_WIDTH or line.lstrip().startswith(("#", "/*", "* "))
        if pairs := [] if is_final else _bracket_pairs(line):
            pending += reversed(list(_broken(line, pairs, trailing_comma)))
        else:
            done.append(line)
    return "\n".join(done)


def _broken(line: str, pairs: list[list[int]], trailing_comma: bool) -> Iterator[str]:
    """Breaks a line inside its widest pair of brackets."""
    if line.lstrip().startswith("def "):
        marks = pairs[0]
    else:
        # Cutting a very long line near its middle keeps the work near linear.
        third = len(pairs) // 3 if len(pairs) > _MANY_PAIRS else 0
        marks = max(pairs[third : len(pairs) - third], key=lambda pair: pair[-1] - pair[0])
    margin = line[: len(line) - len(line.lstrip())]
    yield line[: marks[0] + 1]
    inside = margin + _INDENT + line[marks[0] + 1 : marks[-1]]
    if len(inside) <= LINE_WIDTH or len(marks) == 2:
        yield inside
    else:
        for start, end in itertools.pairwise(marks):
            if item := line[start + 1 : end].strip():
                yield f"{margin}{_INDENT}{item}{',' if trailing_comma or end != marks[-1] else ''}"
    yield margin + line[marks[-1] :]


def _bracket_pairs(line: str) -> list[list[int]]:
    """For each outermost pair that holds something: where it opens, its commas, where it closes."""
    pairs: list[list[int]] = []
    marks: list[int] = []
    depth = 0
    for token in _TOKEN.finditer(line):
        if token[0] in "([{":
            depth += 1
            marks = [token.start()] if depth == 1 else marks
        elif token[0] in ")]}" and depth:
            depth -= 1
            if not depth and token.start() > marks[0] + 1:
                pairs.append([*marks, token.start()])
        elif token[0] == "," and depth == 1:
            marks.append(token.start())
    return pairs
