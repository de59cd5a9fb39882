"""`gradsmith explain`: what the generator made of one op, in the terms of its definition."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from gradsmith_bridges.cuda.stages import tiles_fit

from .definitions.link import BackwardLink, Origin
from .definitions.spec import CBody, FormulaBody, InvokeBody, OpSpec
from .diagnostics import did_you_mean
from .emit.c_units import unit_of
from .emit.cuda_units import cuda_unit_of
from .emit.package import render_cuda, render_unit
from .emit.printer import ATOM, UNARY, Code, Printer, with_operator
from .explain_indexed import gradient_sections, kernel_sections
from .formulas import ir
from .formulas.authored import plain_value
from .formulas.draws import DRAWS
from .formulas.ir import PER_ELEMENT, PER_SLICE, Expr, Indices, Role
from .formulas.model import identifier
from .formulas.plan import BackwardPlan, FormulaPlan
from .formulas.primitives import PRIMITIVES
from .formulas.schedule import KernelPlan, Slot
from .naming import Namer
from .plan import OpPlan, PackagePlan, UsageError

_CONNECTIVES = {"logical_and": "{} and {}", "logical_or": "{} or {}", "logical_not": "not {}"}


class _FormulaPrinter(Printer):
    def operation(self, node: Expr, operands: Sequence[Code]) -> Code:
        if node.op in DRAWS:  # the position goes without saying
            return Code(f"{node.op}({', '.join(x.text for x in (*operands[:2], *operands[3:]))})")
        if not node.operands:
            if node.op == ir.COUNT:
                return Code("count")
            text = identifier(node) if node.role else str(node.value)
            if node.op == ir.GIVEN:
                return Code(f"({text.removeprefix('has_')} is not None)")
            return Code(text, UNARY if text.startswith("-") else ATOM)
        if PRIMITIVES[node.op].symbol:
            return with_operator(node, operands)
        if node.op in _CONNECTIVES:
            return Code(f"({_CONNECTIVES[node.op].format(*(code.text for code in operands))})")
        return Code(f"{node.op}({', '.join(code.text for code in operands)})")


def explain(plan: PackagePlan, name: str, with_c: bool, with_cuda: bool = False) -> str:
    if name not in plan.ops:
        raise UsageError(f"there is no op {name!r}. {did_you_mean(name, plan.ops)}")
    op = plan.ops[name]
    arguments = ", ".join(f"{arg.type_name} {arg.name}" for arg in op.spec.args)
    outputs = ", ".join(output.name for output in op.spec.outputs)
    parts = [f"{name}({arguments}) -> {outputs}"]
    for title, lines in _sections(op):
        parts.append("\n".join([title, *(f"    {line}".rstrip() for line in lines)]))
    if with_c:
        chain = [op, *([plan.ops[op.link.entry.name]] if op.link else [])]
        sources = [render_unit(unit).rstrip() for member in chain if (unit := unit_of(member))]
        parts += sources or ["This op has no C of its own."]
    if with_cuda:
        on_gpu = cuda_unit_of(op)
        has_kernels = on_gpu and on_gpu.has_kernels
        parts.append(
            render_cuda(on_gpu).rstrip()
            if on_gpu and has_kernels
            else "This op has no CUDA of its own."
        )
    return "\n\n".join(parts) + "\n"


def _sections(op: OpPlan) -> Iterator[tuple[str, Sequence[str]]]:
    yield _body(op.spec)
    backward = op.formula.backward if op.formula else None
    if op.link:
        title, lines = _body(op.link.entry)
        yield f"Gradient, from {op.link.entry.name}: {title.lower()}", lines
        yield f"Saved by {op.spec.node_name}", _saved_by_entry(op.link) or ["nothing but shapes"]
    elif op.formula and backward:
        yield "Gradient", _gradient_lines(op.spec, op.formula, backward)
        yield f"Saved by {op.spec.node_name}", _saved_by_formula(op.spec, op.formula, backward)
    elif op.indexed and op.has_node:
        yield from gradient_sections(op.indexed, op.spec.node_name)
    elif op.composition:
        yield "Gradient", ["that of the ops it calls; it has no node of its own"]
    else:
        yield (
            "Gradient",
            ["none" if op.formula or op.indexed else "none; asking for one is an error"],
        )
    if op.indexed:
        yield from kernel_sections(op.indexed, op.kernels)
        if lines := _without_cuda(op):
            yield "On a GPU", lines
    if op.formula:
        yield "Forward passes", _passes(op.formula.forward)
    if backward:
        lines = _passes(backward.kernel) if backward.kernel else ["none are needed"]
        yield "Backward passes", lines


def _without_cuda(op: OpPlan) -> list[str]:
    unit = cuda_unit_of(op)
    assert unit is not None
    reasons = {name: f"there is no CUDA kernel for {x}" for name, x in unit.lacking.items()}
    for name, view in unit.stages.items():
        if dtypes := [x for x in unit.of_cpu.dtypes if not tiles_fit(view.tiles, np.dtype(x))]:
            reasons[name] = f"in {' and '.join(dtypes)}, its tiles do not fit shared memory"
    return [
        f"{name.replace('_', ' ')} runs in the portable form: {x}" for name, x in reasons.items()
    ]


def _body(spec: OpSpec) -> tuple[str, Sequence[str]]:
    body = spec.body
    if isinstance(body, FormulaBody | InvokeBody | CBody):
        titles = {InvokeBody: "Composition", CBody: "C body"}
        return titles.get(type(body), "Formula"), body.text.value.strip().splitlines()
    return "Python kernel", [f"{body.function}({', '.join(body.parameters)})"]


def _gradient_lines(spec: OpSpec, plan: FormulaPlan, backward: BackwardPlan) -> list[str]:
    formula = plan.formula
    results = []  # each line's left side, its value and its comment
    for k, gradient in backward.gradients.items():
        note = "    # authored" if formula.inputs[k] in formula.authored else ""
        results.append((f"{spec.tensors[k].name}_grad", gradient or ir.ZERO, note))
    plain = ir.rewrite((node for _, node, _ in results), plain_value)
    namer = Namer(value.name for value in (*spec.args, *spec.outputs))
    printer = _FormulaPrinter(namer, ir.moved(formula.names, plain))
    statements, values = printer.print(dict(enumerate(plain[node] for _, node, _ in results)), {})
    lines = [f"{statement.name} = {statement.text}" for statement in statements]
    lines += [f"{name} = {values[k].text}{note}" for k, (name, _, note) in enumerate(results)]
    if len(spec.tensors) > 1:
        lines.append("# Each is then summed over the axes along which its input was broadcast.")
    return lines


def _saved_by_formula(spec: OpSpec, plan: FormulaPlan, backward: BackwardPlan) -> list[str]:
    reductions = {leaf: node for node, leaf in plan.statistics.items()}
    lines = []
    for saved in backward.saved:
        readers = " and ".join(f"{spec.tensors[k].name}_grad" for k in saved.needed_by)
        if saved.leaf.role is Role.STATISTIC:
            why = f"a {reductions[saved.leaf].op} for each slice, which saves a pass for {readers}"
        elif backward.kernel and saved.leaf not in backward.kernel.inputs:
            why = f"an input, from which higher orders of {readers} recompute a reduction"
        else:
            kind = "output" if saved.leaf.role is Role.OUTPUT else "input"
            why = f"an {kind}, read for {readers}"
        lines.append(f"{identifier(saved.leaf)}: {why}")
    kept = {saved.leaf for saved in backward.saved}
    if others := [leaf.value for leaf in plan.formula.inputs if leaf not in kept]:
        lines.append(f"{', '.join(others)}: only the shape")
    return lines


def _saved_by_entry(link: BackwardLink) -> list[str]:
    entry = link.entry
    return [
        f"{binding.arg.name}: only the shape, being no_need_buffer"
        if binding.arg.name in entry.no_need_buffer
        else f"{binding.arg.name}: an {binding.origin.value} that {entry.name} takes"
        for binding in link.bindings
        if binding.arg.is_tensor and binding.origin in (Origin.ARGUMENT, Origin.OUTPUT)
    ]


def _passes(kernel: KernelPlan) -> list[str]:
    def written(slot: Slot, indices: Indices) -> str:
        is_reduced = slot.indices == PER_SLICE and indices == PER_ELEMENT
        is_plain = not is_reduced or slot.name.startswith(slot.combine)
        return slot.name if is_plain else f"{slot.name} (a {slot.combine})"

    lines = []
    for number, work in enumerate(kernel.passes, start=1):
        reads = ", ".join(kernel.slots[slot].name for slot in work.reads.values()) or "nothing"
        writes = ", ".join(written(kernel.slots[slot], work.indices) for slot in work.writes)
        unit = "slice" if work.indices == PER_SLICE else "element"
        lines.append(f"{number}. for each {unit}: reads {reads}; writes {writes}")
    return lines
