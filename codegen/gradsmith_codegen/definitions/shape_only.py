"""Refuses a backward entry that reads the values of a `no_need_buffer` tensor."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping

from ..diagnostics import Report
from .invoke import Callee, Composition, OpName
from .literals import STRING
from .spec import CBody, InvokeBody, KernelBody, OpSpec

_SHAPE_PROPERTIES = ("shape", "dtype", "ndim", "size")
_C_WORD = re.compile(rf"{STRING}|/\*(?s:.*?)\*/|//.*|(?:\.|->)?\w+")
# What may stand before or after a pointer that is only compared with NULL, or ignored.
_C_TEST_BEFORE = re.compile(r"(?:!|\(\s*void\s*\))\s*\Z")
_C_TEST_AFTER = re.compile(r"\s*(?:\?|&&|\|\||[=!]=\s*(?:NULL|0)\b)")
_C_CONDITION = re.compile(r"(?:\bif\s*\(|&&|\|\|)\s*\Z")


def check_shape_only(
    specs: Mapping[str, OpSpec], compositions: Mapping[str, Composition], report: Report
) -> None:
    reader = _Reader(compositions)
    for name, spec in specs.items():
        # An op itself is given the values, and counts them as constants.
        unkept = spec.no_need_buffer if spec.is_backward else ()
        for arg in (arg for arg in spec.args if arg.name in unkept):
            if isinstance(spec.body, CBody):
                offset = next(_c_reads(spec.body.text.value, arg.name), None)
            elif isinstance(spec.body, InvokeBody) and name in compositions:
                is_read = arg.python_name in reader.arguments_read(Callee(spec, False))
                offset = 0 if is_read else None
            else:
                continue
            if offset is not None:
                report.error(
                    spec.body.text.place_of(offset),
                    f"{arg.name} is no_need_buffer, but this reads its values",
                    f"Take {arg.name} out of `no_need_buffer`, or use only its shape and dtype.",
                )


def _c_reads(code: str, name: str) -> Iterator[int]:
    for word in _C_WORD.finditer(code):
        if word[0] == name:
            before, after = code[max(word.start() - 40, 0) : word.start()], code[word.end() :]
            is_alone = not after.lstrip().startswith("[") and not before.rstrip().endswith("*")
            is_test = _C_TEST_BEFORE.search(before) or _C_TEST_AFTER.match(after)
            ends_condition = _C_CONDITION.search(before) and after.lstrip().startswith(")")
            if not (is_alone and (is_test or ends_condition)):
                yield word.start()


class _Reader:
    """Follows values through compositions, and through the ops that those call."""

    def __init__(self, compositions: Mapping[str, Composition]) -> None:
        self._compositions = compositions
        self._known: dict[tuple[str, bool, bool], set[str]] = {}

    def arguments_read(self, callee: Callee, for_values: bool = True) -> set[str]:
        """The arguments whose values decide the results, or else the shapes of the results."""
        spec, key = callee.spec, (callee.spec.name, callee.is_standard, for_values)
        if key not in self._known:
            self._known[key] = set()  # a cycle is reported elsewhere
            composition = None if callee.is_standard else self._compositions.get(spec.name)
            self._known[key] = (
                self._read_by_invoke(spec, composition, for_values)
                if composition
                else _read_by_kernel(callee, for_values)
            )
        return self._known[key]

    def _read_by_invoke(self, spec: OpSpec, composition: Composition, for_values: bool) -> set[str]:
        outputs = {output.python_name for output in spec.outputs}
        read = set(outputs) if for_values else set()
        for assignment in reversed(composition.needed_for(outputs)):
            read |= self._names(assignment.value, not read.isdisjoint(assignment.targets))
        return read

    def _names(self, node: ast.AST, for_values: bool) -> set[str]:
        parts: list[tuple[ast.AST, bool]]
        match node:
            case ast.Name(id=name):
                return {name} if for_values else set()
            case ast.Attribute(operand, name) if name in _SHAPE_PROPERTIES:
                parts = [(operand, False)]
            case ast.Compare(left, [ast.Is() | ast.IsNot()], [right]):
                parts = [(left, False), (right, False)]
            case ast.Subscript(operand, key):
                parts = [(operand, for_values), (key, True)]
            case ast.IfExp(test, if_true, if_false):
                parts = [(test, True), (if_true, for_values), (if_false, for_values)]
            case ast.Call(OpName(callee=callee), given, keywords):
                read = self.arguments_read(callee, for_values)
                names = (arg.python_name for arg in callee.spec.args)
                named = [*zip(given, names, strict=False), *((k.value, k.arg) for k in keywords)]
                parts = [(value, name in read) for value, name in named]
            case _:
                parts = [(child, for_values) for child in ast.iter_child_nodes(node)]
        return set().union(*(self._names(*part) for part in parts))


def _read_by_kernel(callee: Callee, for_values: bool) -> set[str]:
    spec = callee.spec
    # A user's Python kernel may give any shape. Ours take it from attributes and indices.
    reads_all = for_values or (isinstance(spec.body, KernelBody) and not callee.is_standard)
    code = spec.body.text.value if isinstance(spec.body, CBody) else ""
    unread = {name for name in spec.no_need_buffer if not list(_c_reads(code, name))}
    return {
        arg.python_name
        for arg in spec.args
        if arg.name not in unread and (reads_all or not arg.may_be_float)
    }
