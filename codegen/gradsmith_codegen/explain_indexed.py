"""The sections of `gradsmith explain` for an indexed formula."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from .formulas import ir
from .formulas.ir import Index, Role
from .indexed.model import READ, Array
from .indexed.plan import IndexedPlan, Order
from .indexed.text import program_lines, shape_text
from .loops import statements as loops
from .loops.kernels import Kernel, reads_of

_PASSES = ("Forward", "Backward", "Second backward")
_BAND = ir.attribute("band", ir.INTEGER)
_KINDS = {
    Role.ARGUMENT: "an input",
    Role.OUTPUT: "an output",
    Role.STATISTIC: "a result of forward that saves a pass",
}


def gradient_sections(plan: IndexedPlan, node: str) -> Iterator[tuple[str, Sequence[str]]]:
    first, *others = plan.orders[1:]
    lines = program_lines(first.portable, plan.formula.names)
    yield "Gradient", [*lines, "# Each is then summed over the axes along which it was broadcast."]
    yield f"Saved by {node}", _saved(first, plan.formula.program.inputs)
    for order in others:
        yield "Gradient of the gradient", program_lines(order.portable, plan.formula.names)


def kernel_sections(
    plan: IndexedPlan, kernels: Sequence[Kernel]
) -> Iterator[tuple[str, Sequence[str]]]:
    for title, order, kernel in zip(_PASSES, plan.orders, kernels, strict=False):
        stored = [f"{array.name} {_stored_shape(array)}" for array in kernel.stored]
        lines = [f"Stored while a slice is computed: {', '.join(stored) or 'nothing'}."]
        arrays = {array.name.rstrip("_") for array in kernel.program.arrays}
        if names := [
            name for name in dict.fromkeys(plan.formula.names.values()) if name not in arrays
        ]:
            lines.append(f"Recomputed wherever they are needed: {', '.join(names)}.")
        for number, stage in enumerate(kernel.stages, start=1):
            action = (
                "writes " + ", ".join(x.name for x in stage.writes) if stage.writes else "checks"
            )
            reads = ", ".join(x.name for x in reads_of(stage) if x.name in _names(order, kernel))
            action = f"for each band of rows, {action}" if stage.band else action
            lines += [f"{number}. {action}; reads {reads or 'only lengths'}"]
            lines += _outline(stage.body, "   ") if stage.writes else []
        yield f"{title} loops", lines


def _stored_shape(array: Array) -> str:
    """The height of a band is worked out from the lengths, in a way that would tell little."""
    shape = (_BAND if isinstance(x.value, loops.Builtin) else x for x in array.shape)
    return shape_text(replace(array, shape=tuple(shape)))


def _names(order: Order, kernel: Kernel) -> set[str]:
    return {array.name for array in (*order.kernel.arrays, *kernel.stored)}


def _saved(order: Order, tensors: Sequence[Array]) -> list[str]:
    lines = []
    for array, outputs in order.needed_by.items():
        if array.role in _KINDS:
            readers = " and ".join(x.name for x in order.kernel.outputs if x in outputs)
            shape = f" {shape_text(array)}" if array.role is Role.STATISTIC else ""
            lines.append(f"{array.name}{shape}: {_KINDS[array.role]}, read for {readers}")
    if others := [tensor.name for tensor in tensors if tensor not in order.needed_by]:
        lines.append(f"{', '.join(others)}: only the shape")
    return lines


def _outline(statements: Sequence[loops.Statement], margin: str) -> Iterator[str]:
    for statement in statements:
        if isinstance(statement, loops.Interior):
            yield from _outline(statement.body, margin)
            yield margin + "(near an edge, the same with tests)"
            continue
        line = _line(statement)
        if line:
            yield margin + line
        inner = margin + "  " if line else margin
        yield from _outline(getattr(statement, "body", ()), inner)
        if isinstance(statement, loops.Branch) and statement.otherwise:
            yield margin + "or, where the lanes would be few:"
            yield from _outline(statement.otherwise, margin + "  ")


def _line(statement: loops.Statement) -> str:
    match statement:
        case loops.Loop(index, step=step, is_vector=is_vector):
            if step is not ir.ONE:
                return f"for each tile of {_stem(index).partition('_tile')[0]}:"
            return f"for {_stem(index)}{', in lanes' if is_vector else ''}:"
        case loops.Steps(counter, is_reversed=is_reversed):
            direction = ", from the last" if is_reversed else ""
            return f"for each {str(counter).rstrip('_')} in turn{direction}:"
        case loops.Branch(otherwise=[_, *_]):
            return "either:"
        case loops.Reduce(results=results):
            return f"{', '.join(results)} of:"
        case loops.Write(stores):
            names = ", ".join(store.place.value.array.name for store in stores)
            return f"merge into {names}" if stores[0].merge else f"write {names}"
        case loops.Multiply(to, left, right):
            firsts = (x.first for x in (left, right, to))
            a, b, result = ((x if x.op == READ else x.operands[1]).value.array.name for x in firsts)
            return f"add the matrix product of {a} and {b} to {result}"
    return ""


def _stem(index: Index) -> str:
    return index.name.rstrip("_")
