"""Everything that an emitter needs of an indexed formula, in no target language."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from ..formulas import ir
from ..formulas.authored import plain_value
from ..formulas.ir import Expr, Role
from ..formulas.target import Target
from . import terms
from .aliases import copied_states, with_statistics_in_place
from .bands import Bands, in_bands, large_products
from .derive import Gradient, derive
from .lanes import needs_lanes
from .lowering import partial_results, simpler, with_finite_range
from .model import Array, Definition, IndexedFormula, Program, Scan, pruned, units_of
from .sizes import Sizes
from .statistics import with_saved_states, with_statistics
from .storage import Storage, rewritten, with_values
from .traits import BINDERS, arrays_in
from .windows import checkpoints_read, chunk_length, with_checkpoints, with_windows


@dataclass(frozen=True)
class Order:
    """The op (order 0), its gradient (1), or that gradient's gradient (2), each seen as an op.

    The tensors of an order above 0 are some tensors and outputs of the order below, and the
    adjoints of those outputs. Its outputs are the gradients of the tensors of the order below.
    """

    # Every derivative of this program is right. Its inputs are the order's tensors.
    portable: Program
    # The same values, as its kernel computes them. Its inputs are the same tensors, and then the
    # statistics of the order below. Its outputs are the same, and then its own statistics.
    kernel: Program
    # What the kernel takes after its arrays: attributes, tests of `given`, and every length that it
    # needs, the length of each axis of its arrays included. Such a length may be an expression.
    attributes: tuple[Expr, ...]
    # These three are empty at order 0.
    adjoint_of: Mapping[Array, Array]  # for each adjoint among the tensors, its output below
    gradient_of: Mapping[Array, Array]  # for each output, its tensor below
    needed_by: Mapping[Array, frozenset[Array]]  # for each input of the kernel, which outputs
    bands: Bands | None = None  # the kernel again, if a CPU does better to run it in bands

    @property
    def statistics(self) -> tuple[Array, ...]:
        return self.kernel.outputs[len(self.portable.outputs) :]


@dataclass(frozen=True)
class IndexedPlan:
    formula: IndexedFormula
    # Only order 0 if the op derives no gradient.
    orders: tuple[Order, ...]
    has_lanes: bool  # whether its kernels take several slices at once


def plan_indexed(formula: IndexedFormula, has_gradient: bool, target: Target) -> IndexedPlan:
    program, has_lanes = formula.program, bool(formula.time) or needs_lanes(formula.program)
    sizes = Sizes([*program.inputs, *program.outputs])
    storage = Storage(sizes, formula.names, target, has_lanes)
    outputs, leading = copied_states(program), formula.time.attributes if formula.time else ()

    def order(
        portable: Program,
        kernel: Program,
        gradient: Gradient | None = None,
        bands: Bands | None = None,
    ) -> Order:
        found = _order(storage.arranged(portable), kernel, gradient, bands)
        return replace(found, attributes=tuple(dict.fromkeys([*leading, *found.attributes])))

    def banded(given: Program, forced: Collection[Expr] = ()) -> Bands | None:
        if program.scans or given.scans or not (shapes := large_products(given, sizes)):
            return None
        roomy = Storage(sizes.allowing(shapes), formula.names, target, has_lanes)
        lengths = {length for x in program.outputs for length in x.shape}
        return in_bands(_for_kernel(given, roomy, forced), sizes, lengths)

    def is_long(scan: Scan, members: Sequence[Definition], is_streamed: bool) -> bool:
        """Whether a window on it is better than all its steps."""
        arrays = [x.array for x in members]
        if scan.axis or scan.condition or any(x.role is not Role.STORED for x in arrays):
            return False
        if is_streamed and all(len(x.shape) == 1 for x in arrays):
            return not all(x in outputs for x in arrays)
        return any(sizes.storable(x.indices) is None for x in members)

    def kernel(
        given: Program, forced: Collection[Expr] = (), is_streamed: bool = has_lanes
    ) -> Program:
        found = _for_kernel(given, storage, forced)
        scans = [x for x, members in units_of(found) if x and is_long(x, members, is_streamed)]
        steps = [x.arrays[0].shape[0] for x in (*program.scans, *scans)]
        if not scans:
            return found
        return with_windows(found, scans, chunk_length(steps[0], program), sizes)

    # A tensor with its steps along any axis has no room for checkpoints, so all are saved.
    is_streamed = has_lanes and not formula.time
    short = [x for x, members in units_of(program) if x and not is_long(x, members, is_streamed)]
    has_floats = all(
        any(x.has_gradient for x in side) for side in (program.inputs, program.outputs)
    )
    if not (has_gradient and has_floats):
        forward, _ = with_saved_states(program, Program((), (), ()), short)
        only = order(program, kernel(forward), None, banded(forward))
        return IndexedPlan(formula, (only,), has_lanes)
    exact = derive(program, formula.authored, None)
    quick = derive(program, formula.authored, sizes).program
    forward, backward, kept = with_statistics(program, quick, storage, short)
    bands = banded(forward, kept), banded(backward)
    forward, backward = with_checkpoints(kernel(forward, kept), kernel(backward))
    orders = [
        order(program, forward, None, bands[0]),
        order(exact.program, backward, exact, bands[1]),
    ]
    if formula.orders > 1:
        tensors = orders[1].portable.inputs
        exact = derive(replace(exact.program, inputs=tensors), {}, None)
        quick = derive(replace(quick, inputs=tensors), {}, sizes).program
        orders.append(order(exact.program, kernel(quick, is_streamed=False), exact, banded(quick)))
    return IndexedPlan(formula, tuple(orders), has_lanes)


def _order(
    portable: Program, kernel: Program, gradient: Gradient | None, bands: Bands | None
) -> Order:
    needed_by: dict[Array, frozenset[Array]] = {}
    programs = [portable, kernel, *([bands.program] if bands else [])]
    if not gradient:
        return Order(portable, kernel, _attributes(programs), {}, {}, {}, bands)
    for output in portable.outputs:
        parts = [pruned(replace(program, outputs=(output,))) for program in programs]
        read = arrays_in(value for part in parts for value in part.values)
        for array in (*read, *checkpoints_read(parts[1])):
            needed_by[array] = needed_by.get(array, frozenset()) | {output}
    # The adjoints give the shape that the tensors broadcast to.
    needed_by = {
        array: needed_by.get(array, frozenset())
        for array in kernel.inputs
        if array in needed_by or array in gradient.adjoint_of
    }
    portable, kernel, *_ = programs = [
        replace(program, inputs=tuple(x for x in program.inputs if x in needed_by))
        for program in programs
    ]
    bands = bands and replace(bands, program=programs[2])
    tables = gradient.adjoint_of, gradient.gradient_of, needed_by
    return Order(portable, kernel, _attributes(programs), *tables, bands)


def _for_kernel(program: Program, storage: Storage, forced: Collection[Expr]) -> Program:
    program = storage.with_arrays(program, forced, only_forced=True)
    program = storage.arranged(rewritten(rewritten(program, plain_value), simpler))
    program = rewritten(program, with_finite_range)
    parts = partial_results(program, storage.sizes)
    new = terms.rewrite(program.values, replacing=parts)
    partials = [node.operands[0] for node in parts.values()]
    program = storage.with_arrays(with_values(program, new.__getitem__), partials, only_forced=True)
    return with_statistics_in_place(program)


def _attributes(programs: Sequence[Program]) -> tuple[Expr, ...]:
    tensors = [array for program in programs for array in (*program.inputs, *program.outputs)]
    lengths = [length for array in tensors for length in array.shape]
    nodes = ir.walk(value for program in programs for value in program.values)
    indices = [index for node in nodes if node.op in BINDERS for index in terms.loops_of(node)]
    for program in programs:
        indices += [index for definition in program.definitions for index in definition.indices]
        indices += [index for check in program.checks for index in check.loops]
    limits = [bound for index in indices for bound in (index.start, index.stop) if bound]
    limits += [program.windows.chunk for program in programs if program.windows]
    leaves = [x for x in ir.walk([*lengths, *nodes, *limits]) if x.op in (ir.ATTRIBUTE, ir.GIVEN)]
    return tuple(dict.fromkeys([*leaves, *(x for x in lengths if x.op != ir.CONSTANT)]))
