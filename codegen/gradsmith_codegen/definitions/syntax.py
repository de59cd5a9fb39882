"""Python syntax as formulas and `invoke` use it, with errors placed in the definition file."""

from __future__ import annotations

import ast
import keyword
import re
import unicodedata
import warnings
from collections.abc import Iterable
from dataclasses import dataclass

from ..diagnostics import DefinitionError
from .literals import without_number_suffixes
from .source import Text

_SYNTAX_WORDS = frozenset({"if", "else", "and", "or", "not", "is", "None", "True", "False"})
_LOOKALIKES = {
    "\u2212": "-",
    "\u2013": "-",
    "\u2014": "-",
    "\u00d7": "*",
    "\u00b7": "*",
    "\u00f7": "/",
}
_LOOKALIKES |= {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u00b2": "**2"}


@dataclass(frozen=True)
class Program:
    text: Text
    statements: list[ast.stmt]
    _parsed: str
    _start: int

    def offset(self, node: ast.AST, *, after: bool = False) -> int:
        line = getattr(node, "end_lineno" if after else "lineno", 1)
        column = getattr(node, "end_col_offset" if after else "col_offset", 0)
        lines = self._parsed.split("\n")
        # The parser counts columns in bytes.
        before = lines[line - 1].encode()[:column].decode()
        return self._start + sum(len(text) + 1 for text in lines[: line - 1]) + len(before)

    def error(self, node: ast.AST, message: str, suggestion: str = "") -> DefinitionError:
        return self.text.error(self.offset(node), message, suggestion)

    def operator_error(
        self, node: ast.BinOp, message: str, suggestion: str = ""
    ) -> DefinitionError:
        after = self.offset(node.left, after=True)
        rest = self.text.value[after:]
        return self.text.error(after + len(rest) - len(rest.lstrip(") \n")), message, suggestion)


def parse_program(text: Text, names: Iterable[str]) -> Program:
    """Parses `text`, in which those of `names` that are Python keywords may stand as they are."""
    source = without_number_suffixes(text.value).replace("\u00a0", " ").replace("\r", " ")
    disguises = {}
    for name in names:
        if keyword.iskeyword(name) and name not in _SYNTAX_WORDS:
            # The same length keeps every position.
            disguise = f"\u01c0{name[1:]}" if name != "def" else "\u01c0df"
            source = re.sub(rf"\b{name}\b", disguise, source)
            disguises[disguise] = f"{name}_"
    start = len(source) - len(source.lstrip())
    source = source[start:]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = _parse_joined(source) or ast.parse(source)
    except SyntaxError as error:
        lines = source.split("\n")[: (error.lineno or 1) - 1]
        offset = start + sum(len(line) + 1 for line in lines) + max((error.offset or 1) - 1, 0)
        raise text.error(
            offset, *_explain(error, source[offset - start : offset - start + 1], source)
        ) from None
    except (RecursionError, MemoryError, ValueError):
        raise too_deep(text) from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = disguises.get(node.id, node.id)
    if not tree.body:
        raise text.error(0, "expected an expression")
    return Program(text, tree.body, source if len(tree.body) > 1 else _joined(source, tree), start)


def _parse_joined(source: str) -> ast.Module | None:
    """One expression broken over several lines, which Python would need brackets for."""
    if "\n" not in source.rstrip() or "#" in source:
        return None
    try:
        tree = ast.parse(source.replace("\n", " "))
    except SyntaxError:
        return None
    return tree if len(tree.body) == 1 else None


def _joined(source: str, tree: ast.Module) -> str:
    is_one_line = tree.body[0].end_lineno == 1 and "#" not in source
    return source.replace("\n", " ") if is_one_line else source


def too_deep(text: Text) -> DefinitionError:
    return text.error(
        0, "this expression is nested too deeply", "Split it into several assignments."
    )


def _explain(error: SyntaxError, letter: str, source: str) -> tuple[str, str]:
    if letter in _LOOKALIKES:
        name = unicodedata.name(letter).lower()
        return f"{letter!r} is a typographic {name}", f"Type {_LOOKALIKES[letter]} instead."
    hint = ""
    if len(re.findall(r"(?<![=<>!])=(?!=)", source)) > 1 and "\n" not in source.strip():
        hint = "For several assignments, start a block with | and give each a line."
    elif "&&" in source or "||" in source:
        hint = "Write `and` and `or`."
    elif "?" in source:
        hint = "Write `a if condition else b`."
    return error.msg.partition(". ")[0], hint
