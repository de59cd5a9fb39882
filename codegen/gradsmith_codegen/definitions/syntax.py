"""Python syntax as formulas and `invoke` use it, with errors placed in the definition file."""

from __future__ import annotations

import ast
import itertools
import keyword
import re
import warnings
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from ..diagnostics import DefinitionError
from .limits import DEEPEST_EXPRESSION, LONGEST_CHAIN, LONGEST_PROGRAM, MOST_OPERATIONS
from .literals import STRING, without_number_suffixes
from .source import Text
from .typography import first_lookalike
from .yaml_faults import CUT_BY_COMMENT

_SYNTAX_WORDS = frozenset({"if", "else", "and", "or", "not", "is", "None"})
_COMMENT = re.compile(rf"{STRING}|(#.*)")
_WORD_OR_SPACE = re.compile(rf"{STRING}|#.*|\w+|[^\S\n\t ]")
_ASSIGNED = re.compile(r"\b(\w+) *=(?!=)")
_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.IfExp, ast.Call, ast.AugAssign, ast.cmpop)
_SPLIT_IT = "Split it into several assignments."
# Habits from other languages, and from paper.
_HINTS = (
    (r"&&|\|\|", "Write `and` and `or`."),
    (r"\?", "Write `a if condition else b`."),
    (r"!(?!=)", "Write `not`."),
    (r"\|[^|]+\|", "Write abs(x)."),
    (r"\$|\\[a-z]", "A formula is written as in Python, not as in LaTeX."),
    (r"(?<![\w.])[\d.]+ ?(?![eE][-+]?\d|if\b|else\b|and\b|or\b)[^\W\d]", "A product needs its *."),
)


@dataclass(frozen=True)
class Program:
    text: Text
    statements: list[ast.stmt]
    _parsed: str
    _start: int

    @cached_property
    def _lines(self) -> list[tuple[int, bytes]]:
        """Each line with its offset. The parser counts columns in bytes."""
        lines = self._parsed.split("\n")
        starts = itertools.accumulate((len(line) + 1 for line in lines), initial=self._start)
        return [(start, line.encode()) for start, line in zip(starts, lines, strict=False)]

    def offset(self, node: ast.AST, *, after: bool = False) -> int:
        start, line = self._lines[getattr(node, "end_lineno" if after else "lineno", 1) - 1]
        column = getattr(node, "end_col_offset" if after else "col_offset", 0)
        return start + len(line[:column].decode(errors="ignore"))

    def error(self, node: ast.AST, message: str, suggestion: str = "") -> DefinitionError:
        return self.text.error(self.offset(node), message, suggestion)

    def operator_error(self, node: ast.BinOp, message: str, suggestion: str) -> DefinitionError:
        after = self.offset(node.left, after=True)
        rest = self.text.value[after:]
        return self.text.error(after + len(rest) - len(rest.lstrip(") \n")), message, suggestion)


def parse_program(text: Text, names: Iterable[str], *, flat_chains: bool = False) -> Program:
    """Parses `text`, in which those of `names` that are Python keywords may stand as they are.

    With `flat_chains`, the caller reads `a + b + c` in a loop, so it counts as one level.
    """
    if len(text.value) > LONGEST_PROGRAM:
        message = f"this has more than {LONGEST_PROGRAM:,} characters"
        raise text.error(0, message, "Split it into several ops.")
    text.check_comments(_COMMENT)
    keywords = set(filter(keyword.iskeyword, (*names, *_ASSIGNED.findall(text.value))))
    # The same length keeps every position.
    disguises = {word: chr(0xA000 + ord(word[0])) + word[1:] for word in keywords - _SYNTAX_WORDS}
    source = _WORD_OR_SPACE.sub(
        lambda found: " " if found[0].isspace() else disguises.get(found[0], found[0]),
        without_number_suffixes(text.value.replace("\r", " ")),
    )
    start = len(source) - len(source.lstrip())
    source = source[start:]
    tree, parsed = _parse(text, source, start, keywords)
    if not tree.body:
        raise text.error(0, "expected an expression")
    program = Program(text, tree.body, parsed, start)
    _check_size(program, flat_chains)
    restored = {disguise: f"{word}_" for word, disguise in disguises.items()}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = restored.get(node.id, node.id)
        elif isinstance(node, ast.keyword) and node.arg:
            node.arg = restored.get(node.arg, node.arg)
    return program


def _parse(
    text: Text, source: str, start: int, keywords: Collection[str]
) -> tuple[ast.Module, str]:
    """The tree, and the text that its positions refer to."""
    if "\0" in source:
        raise text.error(start + source.index("\0"), "there is a NUL character here")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _parse_joined(source) or (ast.parse(source), source)
    except SyntaxError as error:
        if "too many nested" in error.msg:
            raise _too_deep(text) from None
        lines = source.split("\n")[: (error.lineno or 1) - 1]
        at = sum(len(line) + 1 for line in lines) + max((error.offset or 1) - 1, 0)
        if found := first_lookalike(source[at : at + 2]):
            raise text.error(start + at + found[0], *found[1:]) from None
        message = re.split(r"[.;:] ", error.msg)[0]
        raise text.error(start + at, message, _hint(error, text, source, keywords)) from None
    except (RecursionError, MemoryError):
        raise _too_deep(text) from None


def _parse_joined(source: str) -> tuple[ast.Module, str] | None:
    """One expression broken over several lines, which Python would need brackets for."""
    if "\n" not in source.rstrip():
        return None
    joined = _COMMENT.sub(lambda found: " " * len(found[0]) if found[1] else found[0], source)
    joined = joined.replace("\n", " ")
    try:
        tree = ast.parse(joined)
    except SyntaxError:
        return None
    return (tree, joined) if len(tree.body) == 1 else None


def _too_deep(text: Text) -> DefinitionError:
    message = (
        f"an expression may nest {DEEPEST_EXPRESSION} levels deep, "
        f"and have {LONGEST_CHAIN} operators in a row"
    )
    return text.error(0, message, _SPLIT_IT)


def _check_size(program: Program, flat_chains: bool) -> None:
    """Within these limits, whatever recurses over the tree has stack enough."""
    operations = 0
    stack: list[tuple[ast.AST, int, int]] = [(line, -1, 0) for line in program.statements]
    while stack:
        node, depth, chain = stack.pop()
        if depth > DEEPEST_EXPRESSION and isinstance(node, ast.expr):
            message = f"this is nested more than {DEEPEST_EXPRESSION} levels deep"
            raise program.error(node, message, _SPLIT_IT)
        operations += isinstance(node, _OPERATIONS)
        operations += len(node.values) - 1 if isinstance(node, ast.BoolOp) else 0
        chain += isinstance(node, ast.BinOp)
        if chain > LONGEST_CHAIN:
            message = f"this has more than {LONGEST_CHAIN} operators in a row"
            raise program.error(node, message, _SPLIT_IT)
        for child in ast.iter_child_nodes(node):
            is_link = isinstance(node, ast.BinOp) and child is node.left
            is_flat = flat_chains and is_link and isinstance(child, ast.BinOp)
            stack.append((child, depth + (not is_flat), chain if is_link else 0))
    if operations > MOST_OPERATIONS:
        message = f"this has {operations:,} operations, and the limit is {MOST_OPERATIONS:,}"
        raise program.text.error(0, message, "Split it into several ops.")


def _hint(error: SyntaxError, text: Text, source: str, keywords: Collection[str]) -> str:
    code = _COMMENT.sub("", source)
    if len(re.findall(r"(?<![=<>!])=(?!=)", code)) > 1 and "\n" not in source.strip():
        return "For several assignments, start a block with | and give each a line."
    if isinstance(error, IndentationError):
        return "Start each assignment in the same column; put one of several lines in brackets."
    if text.ends_at_comment and "unterminated" in error.msg:
        return CUT_BY_COMMENT
    if word := min(_SYNTAX_WORDS.intersection(keywords), default=""):
        return f"Write {word}_ for the value named {word}."
    return next((hint for pattern, hint in _HINTS if re.search(pattern, code)), "")
