"""Definitions in, plans out: load, link, and plan each formula."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from .definitions.invoke import Assignment, parse_condition
from .definitions.limits import MOST_SLOTS
from .definitions.link import LinkedOp, link
from .definitions.load import load_specs
from .definitions.source import Source
from .definitions.spec import FLOAT_DTYPES, CBody, FormulaBody, IndexedBody, OpSpec
from .diagnostics import Problem, Report, error_at
from .formulas import ir
from .formulas.callees import Callees
from .formulas.plan import FormulaPlan, plan_formula
from .indexed.model import TimeAxis
from .indexed.parse import is_indexed_condition, parse_indexed
from .indexed.plan import IndexedPlan, plan_indexed
from .indexed.unindexed import has_gradient, with_subscripts
from .loops.kernels import Kernel
from .loops.stages import plan_kernel
from .targets import c


class UsageError(ValueError):
    """The request is wrong, rather than a definition."""


@dataclass(frozen=True)
class OpPlan(LinkedOp):
    formula: FormulaPlan | None  # with neither a layout nor a state
    indexed: IndexedPlan | None
    kernels: tuple[Kernel, ...]  # the loops of each of its orders
    # These three include what a formula takes over from the ops that it calls.
    requirements: Mapping[str, ast.expr]  # by message
    has_authored_gradient: bool
    surrogates: frozenset[str]

    @property
    def has_node(self) -> bool:
        if self.indexed and len(self.indexed.orders) > 1:
            return True
        return self.link is not None or bool(self.formula and self.formula.backward)

    @property
    def assignments(self) -> tuple[Assignment, ...]:
        return self.composition.assignments if self.composition else ()

    @property
    def callees(self) -> list[OpSpec]:
        """The ops of the package that it invokes."""
        return [spec for spec, _ in self.composition.calls] if self.composition else []

    @property
    def statistics(self) -> list[ir.Expr]:
        """What a formula's forward kernel returns after the outputs."""
        return list(self.formula.statistics.values()) if self.formula else []

    @property
    def time(self) -> TimeAxis | None:
        return self.indexed.formula.time if self.indexed else None

    @property
    def is_compiled(self) -> bool:
        return isinstance(self.spec.body, FormulaBody | CBody)

    @property
    def compares(self) -> bool:
        """Whether it only compares its two tensors, which may be integers or floats."""
        if not self.formula or [t.dtype for t in self.spec.tensors] != [None, None]:
            return False
        formula = self.formula.formula
        comparisons = {
            ir.as_number(ir.call(relation, *pair))
            for relation in ir.COMPARISONS
            for pair in (formula.inputs, formula.inputs[::-1])
        }
        takes_both = "int64" in formula.dtypes and "float64" in formula.dtypes
        return takes_both and all(
            output.dtype == "bool" and output.expression in comparisons
            for output in formula.outputs
        )

    @property
    def private_callees(self) -> tuple[str, ...]:
        """The labels of the private ops that it calls, which its errors must not show."""
        labels = {callee.label for callee in self.callees if callee.name.startswith("_")}
        return tuple(sorted(labels - {self.spec.label}))

    @property
    def dtypes(self) -> tuple[str, ...] | None:
        """What T may be; None if the tensors are passed on as they come."""
        if plan := self.formula or self.indexed:
            return plan.formula.dtypes
        return self.spec.dtypes or (FLOAT_DTYPES if isinstance(self.spec.body, CBody) else None)


@dataclass(frozen=True)
class PackagePlan:
    ops: Mapping[str, OpPlan]
    warnings: tuple[Problem, ...]


def plan_package(
    files: Iterable[tuple[str, bytes | str]], skip: Collection[str] = ()
) -> PackagePlan:
    """Takes each file's name and content. Raises one DefinitionError with every fault."""
    report = Report()
    sources = []
    for name, content in files:
        with report.catching():
            sources.append(Source(name, content))
    specs, left_out = load_specs(sources, report, skip)
    ops = {}
    linked_ops = link(specs, left_out, report)
    faulty = set(left_out).difference(skip) if report.errors else set()
    callees = Callees((linked.spec for linked in linked_ops), report, faulty)
    for linked in linked_ops:
        with report.catching():
            ops[linked.spec.name] = _plan_op(linked, callees)
    _check_names(ops.values(), report)
    report.raise_errors()
    if unknown := sorted(set(skip) - left_out):
        raise UsageError(f"cannot skip {', '.join(unknown)}: there is no such op")
    if not ops:
        if not sources:
            raise UsageError("no definition file was given")
        message = "every op is skipped" if left_out else "the definitions hold no op"
        raise error_at(sources[0].place(0, 0), message, "An entry starts with '- op: name'.")
    return PackagePlan(ops, tuple(report.warnings))


def _plan_op(linked: LinkedOp, callees: Callees) -> OpPlan:
    spec = linked.spec
    formula, indexed, kernels = None, None, tuple[Kernel, ...]()
    if isinstance(spec.body, IndexedBody) or (
        isinstance(spec.body, FormulaBody) and spec.body.carry
    ):
        indexed, kernels = _plan_indexed(spec, spec.body, callees)
    elif isinstance(spec.body, FormulaBody):
        formula = _plan_formula(spec, callees)
    requirements = {
        message: parse_condition(spec, text)
        for message, text in spec.requirements
        if not is_indexed_condition(spec, text)
    }
    inherited = callees.inherited(spec)
    return OpPlan(
        **vars(linked),
        formula=formula,
        indexed=indexed,
        kernels=kernels,
        requirements=inherited.requirements() | requirements,
        has_authored_gradient=spec.has_authored_gradient or inherited.has_authored_gradient,
        surrogates=inherited.surrogates(spec),
    )


def _plan_formula(spec: OpSpec, callees: Callees) -> FormulaPlan:
    formula = callees.formula(spec)
    plan = plan_formula(spec, formula, c.TARGET)
    for kernel in plan.forward, plan.backward.kernel if plan.backward else None:
        if kernel and len(kernel.slots) > MOST_SLOTS:
            message = f"a kernel of this formula needs more than {MOST_SLOTS} arrays"
            raise error_at(spec.place, message, "Split its reductions among several ops.")
    return plan


def _plan_indexed(
    spec: OpSpec, body: FormulaBody, callees: Callees
) -> tuple[IndexedPlan, tuple[Kernel, ...]]:
    try:
        if isinstance(body, IndexedBody):
            plan = plan_indexed(parse_indexed(spec, body, callees), not spec.backward, c.TARGET)
        else:
            formula = callees.formula(spec)
            plan = plan_indexed(
                with_subscripts(spec, formula), has_gradient(spec, formula), c.TARGET
            )
        return plan, tuple(plan_kernel(plan, order, c.TARGET) for order in plan.orders)
    except RecursionError:
        message = "the names of this formula read each other through too many levels"
        raise body.text.error(0, message, "Split it into several ops.") from None


def _check_names(ops: Collection[OpPlan], report: Report) -> None:
    def refuse_clashes(named: Iterable[tuple[str, OpSpec]], clash: str) -> None:
        owners: dict[str, OpSpec] = {}
        for name, spec in named:
            if (first := owners.setdefault(name, spec)) is not spec:
                message = f"{spec.name} and {first.name} {clash.format(name)}"
                report.error(spec.place, message, "Rename one of them.")

    nodes = [(op.spec.node_name, op.spec) for op in ops if op.has_node]
    refuse_clashes(nodes, "would both have the node {}")
    if not report.errors:
        # Each compiled op has a C file of its name, and macOS ignores case in those.
        files = [(op.spec.name.lower(), op.spec) for op in ops if op.is_compiled]
        refuse_clashes(files, "differ only in case, as would their C files")
