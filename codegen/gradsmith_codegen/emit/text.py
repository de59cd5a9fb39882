"""Literals, docstrings and line breaks for generated code. An author's text stays text."""

from __future__ import annotations

import itertools
import json
import math
import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

LINE_WIDTH = 100
_INDENT = "    "
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[()\[\]{},]""")


def python_literal(value: Any) -> str:
    if isinstance(value, tuple):
        return python_tuple(map(python_literal, value))
    if isinstance(value, str):
        has_quotes = '"' in value or "'" in value
        return repr(value) if has_quotes else f'"{repr(value)[1:-1]}"'
    if isinstance(value, float) and not math.isfinite(value):
        return "_math.nan" if math.isnan(value) else f"{'-' * (value < 0)}_math.inf"
    return repr(value)


def python_tuple(items: Iterable[str]) -> str:
    listed = list(items)
    return f"({', '.join(listed)}{',' * (len(listed) == 1)})"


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


def comment_lines(text: str) -> list[str]:
    """Lines that are safe in a Python comment and in a C block comment."""
    printable = "".join(c if c.isprintable() or c == "\n" else " " for c in text.strip())
    # Type checkers and C would read these.
    safe = printable.replace("*/", "* /").replace("/*", "/ *").replace("type:", "type :")
    return [part for line in safe.split("\n") for part in textwrap.wrap(line, LINE_WIDTH - 8)]


def c_string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def wrap_python(code: str) -> str:
    return _wrap(code, trailing_comma=True)


def wrap_c(code: str) -> str:
    return _wrap(code, trailing_comma=False)


def _wrap(code: str, trailing_comma: bool) -> str:
    return "\n".join(part for line in code.split("\n") for part in _broken(line, trailing_comma))


def _broken(line: str, trailing_comma: bool) -> Iterator[str]:
    """Breaks a long line inside its widest pair of brackets."""
    is_comment = line.lstrip().startswith(("#", "/*", "* "))
    pairs = [] if len(line) <= LINE_WIDTH or is_comment else _bracket_pairs(line)
    if not pairs:
        yield line
        return
    is_signature = line.lstrip().startswith("def ")
    marks = pairs[0] if is_signature else max(pairs, key=lambda pair: pair[-1] - pair[0])
    margin = line[: len(line) - len(line.lstrip())]
    yield from _broken(line[: marks[0] + 1], trailing_comma)
    inside = margin + _INDENT + line[marks[0] + 1 : marks[-1]]
    if len(inside) <= LINE_WIDTH or len(marks) == 2:
        yield from _broken(inside, trailing_comma)
    else:
        for start, end in itertools.pairwise(marks):
            if item := line[start + 1 : end].strip():
                comma = "," * (trailing_comma or end != marks[-1])
                yield from _broken(f"{margin}{_INDENT}{item}{comma}", trailing_comma)
    tail = margin + line[marks[-1] :]
    yield from [tail] if len(tail) <= LINE_WIDTH else _broken(tail, trailing_comma)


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
