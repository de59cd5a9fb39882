"""Reverse-mode differentiation of a program, into another.

An adjoint flows from each value to its operands, with the loops around the reader and the
conditions under which it is evaluated. Where an operand lacks a loop, the adjoint is summed over
it. What reaches a read is scattered to that place of the array's gradient. In

    out[i] = sum(w[k] * x[i + k] for k in range(K))

the read of x gets w[k] * out_grad[i], and so

    x_grad[p] = sum(w[k] * out_grad[i] for i in range(N) for k in range(K) if i + k == p)

which solving.py turns back into a stencil. A term is never multiplied by zero to leave it out.

The arrays of a scan read each other, and so do their gradients, in just the opposite order.
"""

from __future__ import annotations

import functools
import heapq
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..formulas import ir
from ..formulas.gates import differentiable_operands
from ..formulas.ir import Expr, Index, Indices, Role
from ..formulas.overflow import OverflowMasks
from ..formulas.primitives import primitive_of
from ..naming import Namer
from . import terms
from .aliases import copied_states, with_replaced_arrays
from .liveness import liveness
from .model import READ, REDUCE, Array, Check, Definition, Program, Scan, adjoints_of, units_of
from .sizes import Sizes, is_bounded
from .solving import (
    exists,
    ragged_indices,
    scatter_keys,
    summed,
    with_ragged_bounds,
    without_implied,
)
from .terms import FALSE, TRUE, all_of, any_of, as_real, choose, compare, conjuncts, reduction
from .traits import traits
from .uses import Use, is_used


class _Flow(NamedTuple):
    adjoint: Expr
    loops: tuple[Index, ...]
    conditions: tuple[Expr, ...]

    def to(self, adjoint: Expr, *conditions: Expr) -> _Flow:
        return _Flow(adjoint, self.loops, tuple(conjuncts(all_of([*self.conditions, *conditions]))))


class Gradient(NamedTuple):
    program: Program  # it takes every tensor and output of the op, whether it reads it or not
    adjoint_of: Mapping[Array, Array]
    gradient_of: Mapping[Array, Array]


def derive(program: Program, authored: Mapping[Array, Program], sizes: Sizes | None) -> Gradient:
    """With `sizes`, takes the short cuts of a kernel, which hold for one more derivative only."""
    adjoints = adjoints_of(program)
    known = [*program.arrays, *(x for other in authored.values() for x in other.arrays)]
    namer = Namer(x.name for x in (*known, *adjoints.values()))
    definitions = [x for x in program.definitions if x.array not in program.outputs]
    scans, grads = list(program.scans), dict[Array, Array]()

    def uses_of(definition: Definition, condition: Expr) -> Iterator[Use]:
        if (array := definition.array) not in grads:
            grads[array] = replace(array, name=namer.claim(f"{array.name}_grad"))
        return _Sweep(sizes).run([_seed(definition, grads[array], [condition])])

    def uses_at(*arrays: Array) -> list[Use]:
        return [use for use in uses if use.array in arrays]

    outputs = [x for x in program.definitions if x.array in adjoints]
    givens = {x: [adjoint.given] if adjoint.optional else [] for x, adjoint in adjoints.items()}
    seeds = [_seed(x, adjoints[x.array], givens[x.array]) for x in outputs]
    uses = list(_Sweep(sizes).run(seeds))
    for scan, members in reversed(units_of(program)):
        if members[0].array in program.outputs or not (
            outside := uses_at(*(x.array for x in members))
        ):
            continue
        if not scan:
            uses += uses_of(members[0], is_used(members[0].indices, outside))
            definitions.append(_gathered(grads[members[0].array], outside))
            continue
        found = liveness([x for x in members if x.array.has_gradient], outside, uses_of, namer)
        uses += found.uses
        definitions += found.flags.values()
        definitions += [_gathered(grads[array], uses_at(array)) for array in found.conditions]
        flags = {array: [flag.array] for array, flag in found.flags.items()}
        scans += scan.transposed({x: [*flags.get(x, ()), grads[x]] for x in found.conditions})
    gradient_of = {}
    checks: list[Check] = []
    for tensor in (tensor for tensor in program.inputs if tensor.has_gradient):
        array = Array(namer.claim(f"{tensor.name}_grad"), Role.GRADIENT, tensor.type, tensor.shape)
        gradient_of[array] = tensor
        if tensor not in authored:
            definitions.append(_gathered(array, uses_at(tensor)))
            continue
        *others, last = authored[tensor].definitions
        indices = last.indices or _gathered(array, []).indices
        definitions += [*others, Definition(array, indices, last.value)]
        checks += authored[tensor].checks
        scans = _joined(scans, authored[tensor].scans)
    inputs = (*program.inputs, *program.outputs, *adjoints.values())
    result = Program(inputs, tuple(definitions), tuple(gradient_of), tuple(checks), tuple(scans))
    # A state that is an output is read there, and not computed again.
    result = with_replaced_arrays(result, copied_states(program), keeps_definitions=False)
    return Gradient(result, {adjoint: x for x, adjoint in adjoints.items()}, gradient_of)


def _joined(scans: Sequence[Scan], others: Sequence[Scan]) -> list[Scan]:
    """Two programs may each have the part of one scan that they need."""
    longest_first = sorted([*scans, *others], key=lambda scan: -len(scan.arrays))
    kept: list[Scan] = []
    for scan in longest_first:
        taken = {array for other in kept for array in other.arrays}
        kept += scan.replaced({array: [array] for array in scan.arrays if array not in taken})
    return kept


def _seed(definition: Definition, adjoint: Array, conditions: list[Expr]) -> tuple[Expr, _Flow]:
    seed = terms.read(adjoint, terms.variables(definition.indices))
    return definition.value, _Flow(seed, definition.indices, ()).to(seed, *conditions)


def _gathered(array: Array, uses: Sequence[Use]) -> Definition:
    taken = frozenset(index for use in uses for index in use.loops)
    places: list[Index] = []
    for axis, length in enumerate(array.shape):
        used = [use.read.operands[axis] for use in uses]
        names = [x.value.name for x in used if x.op == ir.VARIABLE]
        names.append(str(length).lower() if length.op == ir.ATTRIBUTE else "p")
        index = Index(names[0], start=ir.ZERO, stop=length)
        places.append(terms.fresh(index, taken | set(places)))
    parts = [summed(*use.landing(places)) for use in uses]
    return Definition(array, tuple(places), as_real(_total(parts)))


def _total(parts: Sequence[Expr]) -> Expr:
    return functools.reduce(Expr.__add__, parts) if parts else ir.ZERO


class _Sweep:
    def __init__(self, sizes: Sizes | None) -> None:
        self._sizes = sizes
        self._flows: dict[Expr, list[_Flow]] = {}
        self._waiting: list[tuple[int, int, Expr]] = []  # the highest first
        self._serial = itertools.count()

    def run(self, seeds: Sequence[tuple[Expr, _Flow]]) -> Iterator[Use]:
        """What reaches each read."""
        nodes = ir.walk(root for root, _ in seeds)
        self._overflows = OverflowMasks(dict(zip(nodes, nodes, strict=True)), _anywhere)
        for root, flow in seeds:
            self._send(root, flow)
        while self._waiting:
            node = heapq.heappop(self._waiting)[-1]
            for flow in _merged(node, self._flows.pop(node)):
                if node.op == READ:
                    yield Use(node, flow.loops, flow.conditions, flow.adjoint)
                elif node.op == REDUCE:
                    self._overflows.masked(node, 0, flow.adjoint, flow.adjoint)
                    self._through_reduction(node, flow)
                else:
                    self._through_operation(node, flow)

    def _send(self, node: Expr, flow: _Flow) -> None:
        if node.reads_tensors and FALSE not in flow.conditions:
            if node not in self._flows:
                heapq.heappush(self._waiting, (-traits(node).height, next(self._serial), node))
            self._flows.setdefault(node, []).append(flow)

    def _through_operation(self, node: Expr, flow: _Flow) -> None:
        row, adjoint = primitive_of(node), flow.adjoint
        for position, operand in differentiable_operands(node):
            if node.op == "where":
                taken = node.operands[0] if position == 1 else terms.negated(node.operands[0])
                self._overflows.masked(node, position, adjoint, adjoint)
                self._send(operand, flow.to(adjoint, taken))
                continue
            rule = row.rules[position]
            if rule is None or (term := rule(adjoint, node, *node.operands)) is None:
                continue
            if not _is_contracted(node, position, adjoint):
                term = self._overflows.masked(node, position, adjoint, term)
            is_clamped = row.beyond and traits(operand).is_curved
            taken = (
                ~row.beyond(node, *node.operands)[position] if is_clamped and row.beyond else TRUE
            )
            self._send(operand, flow.to(as_real(term), taken))

    def _through_reduction(self, result: Expr, outer: _Flow) -> None:
        node = terms.renamed(result, frozenset(outer.loops))
        kind, loops, (term, condition) = node.value.kind, node.value.loops, node.operands
        g, flow = outer.adjoint, outer._replace(loops=(*outer.loops, *loops))
        if kind == "sum":
            flow = flow.to(g, condition)
        elif kind == "logsumexp":
            has_terms = compare("not_equal", result, ir.constant(-math.inf))
            flow = flow.to(g * ir.call("exp", term - result), condition, has_terms)
        elif kind == "norm":
            flow = flow.to(g * (term / result), condition, compare("not_equal", result, ir.ZERO))
        elif kind == "prod":
            flow = flow.to(g * (_other_factors if self._sizes else _others)(node), condition)
        else:
            conditions = [*self._narrowed(result, loops[0]), condition]
            value = terms.ordered(term)
            top = reduction(kind, value, loops, conditions)
            conditions.append(any_of([compare("equal", value, top), terms.is_nan(value)]))
            flow = flow.to(g / reduction("sum", as_real(ir.ONE), loops, conditions), *conditions)
        self._send(term, flow)

    def _narrowed(self, extreme: Expr, loop: Index) -> list[Expr]:
        """Forward keeps where the first and the last extreme lie, so backward looks only there.

        It finds the extreme of those terms again, and so never compares a saved value.
        """
        if (
            not self._sizes
            or scatter_keys(extreme)
            or self._sizes.storable(extreme.indices) is None
        ):
            return []
        first, last = extreme_places(extreme)
        return [first <= ir.variable(loop), ir.variable(loop) <= last]


def extreme_places(extreme: Expr) -> list[Expr]:
    kinds = f"arg{extreme.value.kind}", f"last_arg{extreme.value.kind}"
    return [ir.apply(REDUCE, replace(extreme.value, kind=kind), extreme.operands) for kind in kinds]


def _is_contracted(node: Expr, position: int, adjoint: Expr) -> bool:
    """Whether an operand's adjoint is a matrix product, whose terms cannot be masked one by one."""
    if node.op != "multiply":
        return False
    factor = node.operands[1 - position].indices
    return not factor <= adjoint.indices and not adjoint.indices <= factor


def _anywhere(condition: Expr, indices: Indices) -> Expr:
    return exists(terms.in_order(indices), [condition]) if is_bounded(indices) else FALSE


def _others(product: Expr) -> Expr:
    """At each term of a product, the product of the others."""
    twin = terms.renamed(product, frozenset(product.value.loops))
    pairs = zip(product.value.loops, twin.value.loops, strict=True)
    differs = any_of(compare("not_equal", *terms.variables(pair)) for pair in pairs)
    return reduction("prod", twin.operands[0], twin.value.loops, [twin.operands[1], differs])


def _other_factors(product: Expr) -> Expr:
    """The same in linear time. Where three terms are 0, so are two derivatives."""
    loops, (term, condition) = product.value.loops, product.operands
    is_zero, one = compare("equal", term, ir.ZERO), as_real(ir.ONE)
    nonzero = reduction("prod", term, loops, [condition, terms.negated(is_zero)])
    zero_count = reduction("sum", one, loops, [condition, is_zero]) - choose(is_zero, one, ir.ZERO)
    # This is 0, but has the slope of a lone other zero.
    other_zero = reduction("sum", term, loops, [condition, is_zero]) - terms.only_if(
        [is_zero], term
    )
    zeros = choose(zero_count.equals(0), one, terms.only_if([zero_count.equals(1)], other_zero))
    return zeros * choose(is_zero, nonzero, nonzero / term)


def _merged(node: Expr, flows: Sequence[_Flow]) -> Iterator[_Flow]:
    """Sums what reaches a node. Flows that bound its loops differently stay apart."""
    alike: dict[tuple[Indices, frozenset[Expr]], list[_Flow]] = {}
    for flow in flows:
        alike.setdefault((frozenset(flow.loops), frozenset(flow.conditions)), []).append(flow)
    groups: dict[tuple[Indices, frozenset[Expr]], list[_Flow]] = {}
    for same in alike.values():
        flow = _projected(node, same[0]._replace(adjoint=_total([x.adjoint for x in same])))
        bounding = [
            x for x in flow.conditions if terms.is_integer_test(x, "equal") or ragged_indices(x)
        ]
        key = (
            frozenset(flow.loops),
            frozenset(x for x in bounding if len(x.indices) > 1 or ragged_indices(x)),
        )
        if FALSE not in flow.conditions:
            groups.setdefault(key, []).append(flow)
    for group in groups.values():
        common = [x for x in group[0].conditions if all(x in flow.conditions for flow in group)]
        rests = [all_of(x for x in flow.conditions if x not in common) for flow in group]
        parts = [
            terms.only_if([rest], flow.adjoint) for rest, flow in zip(rests, group, strict=True)
        ]
        adjoint = _total(parts)
        yield _Flow(adjoint, group[0].loops, tuple(common)).to(adjoint, any_of(rests))


def _projected(node: Expr, flow: _Flow) -> _Flow:
    """Sums over the loops that the node lacks. It is then needed if any of those terms is."""
    kept = with_ragged_bounds(node.indices, flow.conditions)
    lacking = [index for index in flow.loops if index not in kept]
    if not lacking:
        return flow
    inside = tuple(x for x in flow.conditions if x.indices <= kept)
    outside = [x for x in flow.conditions if x not in inside]
    adjoint = as_real(summed(flow.adjoint, lacking, outside))
    loops = tuple(index for index in flow.loops if index in kept)
    is_input = node.op == READ and node.value.array.role is not Role.STORED
    needed = [] if is_input else conjuncts(exists(lacking, outside))
    return _Flow(adjoint, loops, inside).to(adjoint, *without_implied(needed, loops))
