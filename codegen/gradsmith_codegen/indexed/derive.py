"""Reverse-mode differentiation of a program, into another.

An adjoint flows from each value to its operands, with the loops around the reader and the
conditions under which it is evaluated. Where an operand lacks a loop, the adjoint is summed over
it. What reaches a read is scattered to that place of the array's gradient. In

    out[i] = sum(w[k] * x[i + k] for k in range(K))

the read of x gets w[k] * out_grad[i], and so

    x_grad[p] = sum(w[k] * out_grad[i] for i in range(N) for k in range(K) if i + k == p)

which solving.py turns back into a stencil. A term is never multiplied by zero to leave it out.
"""

from __future__ import annotations

import functools
import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..formulas import ir
from ..formulas.gates import differentiable_operands
from ..formulas.ir import Expr, Index, Indices, Role
from ..formulas.overflow import OverflowMasks
from ..formulas.primitives import primitive_of
from ..naming import Namer
from . import terms
from .model import READ, REDUCE, Array, Check, Definition, Program, adjoints_of, pruned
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
    namer = Namer(x.name for x in (*program.arrays, *adjoints.values()))
    scattered: defaultdict[Array, list[tuple[Expr, _Flow]]] = defaultdict(list)
    definitions = [x for x in program.definitions if x.array not in program.outputs]

    def pull_back(seeds: Iterable[tuple[Expr, _Flow]]) -> None:
        for read, flow in _Sweep(sizes).run(list(seeds)):
            scattered[read.value.array].append((read, flow))

    outputs = [x for x in program.definitions if x.array in adjoints]
    pull_back(
        _seed(x, adjoints[x.array], [adjoints[x.array].given] if len(program.outputs) > 1 else [])
        for x in outputs
    )
    for definition in reversed(list(definitions)):
        if reads := scattered.pop(definition.array, None):
            array = replace(definition.array, name=namer.claim(f"{definition.array.name}_grad"))
            definitions.append(_gathered(array, reads))
            pull_back([_seed(definition, array, [_is_read(definition, reads)])])
    gradient_of = {}
    checks: list[Check] = []
    for tensor in (tensor for tensor in program.inputs if tensor.has_gradient):
        array = Array(namer.claim(f"{tensor.name}_grad"), Role.GRADIENT, tensor.type, tensor.shape)
        gradient_of[array] = tensor
        if tensor not in authored:
            definitions.append(_gathered(array, scattered[tensor]))
            continue
        *others, last = authored[tensor].definitions
        indices = last.indices or _gathered(array, []).indices
        definitions += [*others, Definition(array, indices, last.value)]
        checks += authored[tensor].checks
    inputs = (*program.inputs, *program.outputs, *adjoints.values())
    result = pruned(Program(inputs, tuple(definitions), tuple(gradient_of), tuple(checks)))
    return Gradient(result, {adjoint: x for x, adjoint in adjoints.items()}, gradient_of)


def _seed(definition: Definition, adjoint: Array, conditions: list[Expr]) -> tuple[Expr, _Flow]:
    seed = terms.read(adjoint, terms.variables(definition.indices))
    return definition.value, _Flow(seed, definition.indices, ()).to(seed, *conditions)


def _landing(
    read: Expr, flow: _Flow, places: Sequence[Index]
) -> tuple[Expr, list[Index], list[Expr]]:
    """The adjoint, its loops, and the conditions that it lands at these places."""
    loops, roots = list(flow.loops), [flow.adjoint, all_of(flow.conditions), *read.operands]
    for position, index in enumerate(loops):
        if index in places:
            loops[position] = terms.fresh(index, frozenset((*loops, *places)))
            roots = terms.substitute(roots, {index: ir.variable(loops[position])})
    adjoint, condition, *subscripts = roots
    pairs = zip(subscripts, terms.variables(places), strict=True)
    return adjoint, loops, conjuncts(all_of([*(compare("equal", *x) for x in pairs), condition]))


def _gathered(array: Array, reads: Sequence[tuple[Expr, _Flow]]) -> Definition:
    taken = frozenset(index for _, flow in reads for index in flow.loops)
    places: list[Index] = []
    for axis, length in enumerate(array.shape):
        used = [read.operands[axis] for read, _ in reads]
        names = [x.value.name for x in used if x.op == ir.VARIABLE]
        names.append(str(length).lower() if length.op == ir.ATTRIBUTE else "p")
        index = Index(names[0], start=ir.ZERO, stop=length)
        places.append(terms.fresh(index, taken | set(places)))
    parts = [summed(*_landing(read, flow, places)) for read, flow in reads]
    return Definition(array, tuple(places), as_real(_total(parts)))


def _is_read(definition: Definition, reads: Sequence[tuple[Expr, _Flow]]) -> Expr:
    """Where nothing reads a stored value, its slope must not count: it may be NaN."""
    landings = (_landing(read, flow.to(ir.ZERO), definition.indices) for read, flow in reads)
    return any_of(exists(loops, conditions) for _, loops, conditions in landings)


def _total(parts: Sequence[Expr]) -> Expr:
    return functools.reduce(Expr.__add__, parts) if parts else ir.ZERO


class _Sweep:
    def __init__(self, sizes: Sizes | None) -> None:
        self._sizes = sizes
        self._flows: dict[Expr, list[_Flow]] = {}
        self._waiting: list[tuple[int, int, Expr]] = []  # the highest first
        self._serial = itertools.count()

    def run(self, seeds: Sequence[tuple[Expr, _Flow]]) -> Iterator[tuple[Expr, _Flow]]:
        """What reaches each read."""
        nodes = ir.walk(root for root, _ in seeds)
        self._overflows = OverflowMasks(dict(zip(nodes, nodes, strict=True)), _anywhere)
        for root, flow in seeds:
            self._send(root, flow)
        while self._waiting:
            node = heapq.heappop(self._waiting)[-1]
            for flow in _merged(node, self._flows.pop(node)):
                if node.op == READ:
                    yield node, flow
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
