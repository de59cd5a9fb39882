"""Keys that are each fine, but wrong together."""

from __future__ import annotations

from collections.abc import Mapping

from ..diagnostics import Report
from .source import Text
from .spec import CBody, FormulaBody, IndexedBody, KernelBody, OpSpec


def check_combinations(spec: OpSpec, keys: Mapping[str, Text], report: Report) -> None:
    def refuse(key: str, message: str) -> None:
        if key in keys:
            report.error(keys[key].place, message)

    if not isinstance(spec.body, FormulaBody):
        refuse("grad", "`grad` goes with `formula`; other bodies name a `backward` entry")
        refuse("carry", "`carry` goes with `formula`")
    elif spec.backward:
        refuse("carry", "a recurrence cannot have a `backward`; `grad` can change its derivative")
        refuse("grad", "`grad` and `backward` both give the derivative; keep one")
    if not isinstance(spec.body, CBody):
        refuse("updates", "`updates` goes with a `c` body")
        refuse("split", "`split` goes with a `c` body")
    if not isinstance(spec.body, FormulaBody | CBody):
        refuse("layout", "`layout` goes with a `formula` or a `c` body")
    if not isinstance(spec.body, IndexedBody):
        refuse("extent", "`extent` goes with a `formula` that has a `layout`")
        refuse("pad", "`pad` goes with a `formula` that has a `layout`")
        refuse("orders", "`orders` goes with a `formula` that has a `layout`")
    if isinstance(spec.body, FormulaBody | CBody):
        refuse("view", "formulas and C bodies write new memory; `view` goes with `kernel`")
        for value in (*spec.tensors, *spec.outputs):
            if value.is_list:
                report.error(value.place, "Tensor[] goes with `kernel` and `invoke` bodies")
        if any(output.optional for output in spec.outputs) and not spec.is_backward:
            refuse("optional", "formulas and C bodies always set every output")
    if not spec.is_backward:
        refuse("selected_rows", "`selected_rows` belongs to a `backward_op`")
        refuse("picked_by", "`picked_by` belongs to a `backward_op`")
        refuse("forward", "`forward` belongs to a `backward_op`")
    if not spec.outputs:
        if spec.is_backward or not isinstance(spec.body, KernelBody):
            refuse("output", "only an op with a `kernel` may have no output")
    elif not spec.visible_outputs:
        refuse("intermediate", "every output is intermediate, so the op returns nothing")
    if any(output in spec.intermediate for _, output in spec.inplace):
        refuse("inplace", "an intermediate output cannot be written in place")
    taken = {arg.python_name for arg in spec.args}
    for output in spec.outputs:
        if output.python_name in taken:
            message = f"{output.name!r} names both an argument and an output"
            report.error(output.place, message, "Give the output another name in `output`.")
    if isinstance(spec.body, CBody) and spec.updates and not _updates_fit(spec, spec.body):
        refuse("updates", "`updates` must pair every output with an input of its axes and dtype")
    values = {value.name: value for value in (*spec.args, *spec.outputs)}
    for name in (name for pair in spec.selected_rows for name in pair if name in values):
        if values[name].is_list or name in spec.intermediate:
            refuse("selected_rows", f"{name} cannot be a list or intermediate")


def _updates_fit(spec: OpSpec, body: CBody) -> bool:
    pairs = zip((*spec.tensors, *spec.outputs), (*body.inputs, *body.outputs), strict=True)
    forms = {value.name: (core, value.dtype, value.optional) for value, core in pairs}
    is_total = len(spec.updates) == len(spec.outputs)
    return is_total and all(
        forms.get(source) == forms.get(output) for source, output in spec.updates
    )
