"""A Markdown page that lists a package's ops, a section for each definition file."""

from __future__ import annotations

import re
from pathlib import Path

from ..definitions.invoke import accepts_omission
from ..definitions.spec import NO_DEFAULT, FormulaBody
from ..plan import OpPlan, PackagePlan
from .package import render
from .text import printable, python_literal

# An underscore between letters is never emphasis.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


_Row = tuple[str, str, str]  # the call, its description and its dtypes


def render_reference(plan: PackagePlan, file_name: str) -> str:
    sections: dict[str, list[_Row]] = {}
    for op in plan.ops.values():
        if op.spec.is_public:
            family = _text(Path(op.spec.place.file).stem).replace("#", r"\#")
            sections.setdefault(family, []).append(_row(op))
    return render("reference.md.j2", file_name, sections=sections)


def _row(op: OpPlan) -> _Row:
    spec = op.spec
    parameters = [
        f"{arg.python_name}={_default(arg.default)}"
        if accepts_omission(spec.args, index)
        else arg.python_name
        for index, arg in enumerate(spec.args)
    ]
    name, *in_place = spec.function_names
    call = f"{name}({', '.join(parameters)})"
    if len(spec.visible_outputs) > 1:
        call += f" -> {', '.join(output.name for output in spec.visible_outputs)}"
    description = _text(spec.doc)
    if not description and isinstance(spec.body, FormulaBody):
        description = _code("; ".join(spec.body.text.value.strip().splitlines()))
    description += "".join(f" In place: {_code(other)}." for other in in_place)
    return _code(call), description.strip(), ", ".join(op.dtypes or ())


def _default(value: object) -> str:
    return python_literal(None if value is NO_DEFAULT else value, math_prefix="")


def _text(text: str) -> str:
    """Escapes what Markdown would read as markup, outside the author's `code`."""
    parts = re.split(r"(`[^`]+`)", " ".join(printable(text).split()))
    return "".join(
        _code(part[1:-1]) if index % 2 else _MARKUP.sub(r"\\\g<0>", part)
        for index, part in enumerate(parts)
    )


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if len(fence) > 1 else ""
    return fence + padding + printable(text).replace("|", r"\|") + padding + fence
