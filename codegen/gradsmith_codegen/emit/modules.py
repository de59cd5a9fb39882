"""Divides a package into modules, one for each definition file."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePath

from ..definitions.invoke import OpName
from ..definitions.source import Source
from ..definitions.spec import Kind, python_name
from ..naming import Namer, natural_sort
from ..plan import OpPlan, PackagePlan
from .entry_nodes import EntryNodeView
from .formula_nodes import FormulaNodeView
from .framework_functions import FrameworkFunction, FrameworkModule
from .framework_rules import RuleView
from .functions import FunctionView
from .indexed_nodes import IndexedNodeView
from .indexed_portable import indexed_portable_form
from .inplace import InplaceView
from .nodes import NodeView
from .portable import portable_form

_LONGEST_NAME = 40


@dataclass(frozen=True)
class ModuleView:
    """What the templates show of one definition file."""

    name: str
    functions: list[FunctionView]
    inplace: Mapping[str, InplaceView]
    exported: list[str]
    imports: Mapping[str, list[str]]  # the functions that it needs of each other module
    framework_functions: list[FrameworkFunction]
    refusals: Mapping[str, str]
    framework_exported: list[str]
    framework_imports: Mapping[str, list[str]]
    rules: list[RuleView]
    # These decide what its annotations import.
    takes_lists: bool
    takes_dtypes: bool

    @property
    def hidden(self) -> list[str]:
        names = (name for view in self.functions for name in view.spec.function_names)
        return natural_sort(name for name in names if name not in self.exported)

    @property
    def waived(self) -> str:
        """The lint rules against a layout's names: `O` is ambiguous, and `N` looks constant."""
        has_lengths = any(view.lengths for view in self.functions)
        return ", E741, N803, N806, SIM300" if has_lengths else ""

    @property
    def node_names(self) -> list[str]:
        return natural_sort(node.name for view in self.functions for node in view.nodes)


def module_views(plan: PackagePlan, is_standard: bool) -> list[ModuleView]:
    modules = _by_module(plan.ops.values())
    homes = {
        function: name
        for name, ops in modules.items()
        for op in ops
        for function in op.spec.function_names
    }
    namer = Namer([*homes, *(op.spec.node_name for op in plan.ops.values())])
    views = {name: _function_of(op, plan, namer, is_standard) for name, op in plan.ops.items()}
    # In a framework, a backward entry is a function even if it only composes ops.
    shared = FrameworkModule(views.values(), is_standard)

    def imports(module: str, names: Iterable[str]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in natural_sort({name for name in names if homes[name] != module}):
            found.setdefault(homes[name], []).append(name)
        return dict(sorted(found.items()))

    def view(module: str, ops: list[OpPlan]) -> ModuleView:
        functions = [views[op.spec.name] for op in ops if not op.is_inlined]
        public = [f.spec for f in functions if f.spec.is_public]
        bridged = [f for f in shared.functions if homes[python_name(f.spec.name)] == module]
        composed = (function.op for function in bridged if not function.is_native)
        return ModuleView(
            name=module,
            functions=functions,
            inplace={f.name: InplaceView(f) for f in functions if f.spec.inplace},
            exported=natural_sort(name for spec in public for name in spec.function_names),
            imports=imports(module, (name for f in functions for name in _needs(f.op, plan))),
            framework_functions=bridged,
            refusals={n: call for n, call in shared.refusals.items() if homes[n] == module},
            framework_exported=natural_sort(n for n in shared.exported if homes[n] == module),
            framework_imports=imports(module, (name for op in composed for name in _calls(op))),
            rules=[RuleView(f, is_standard) for f in bridged if f.has_rule],
            takes_lists=any(arg.is_list for op in ops for arg in op.spec.args),
            takes_dtypes=any(arg.kind is Kind.DTYPE for op in ops for arg in op.spec.args),
        )

    return [view(module, ops) for module, ops in modules.items()]


def _by_module(ops: Iterable[OpPlan]) -> dict[str, list[OpPlan]]:
    files: dict[Source, list[OpPlan]] = {}
    for op in ops:
        files.setdefault(op.spec.name_text.source, []).append(op)

    def order(source: Source) -> tuple[str, str]:
        """Where names clash, who gets which depends on neither folders nor the order given."""
        return PurePath(source.name).name, files[source][0].spec.name

    namer = Namer(["package"])  # `ops._package` is taken
    named = {namer.claim(_module_name(s.name)): files[s] for s in sorted(files, key=order)}
    return dict(sorted(named.items()))


def _module_name(file: str) -> str:
    """In lower-case ASCII, since file systems differ in what else they tell apart."""
    name = re.sub(r"[^a-z0-9]+", "_", PurePath(file).stem.lower()).strip("_")[:_LONGEST_NAME]
    return name if name[:1].isalpha() else f"ops_{name}".rstrip("_")


def _function_of(op: OpPlan, plan: PackagePlan, namer: Namer, is_standard: bool) -> FunctionView:
    node: NodeView | None = None
    if op.link:
        node = EntryNodeView(op, op.link, plan.ops[op.link.entry.name], is_standard)
    if op.formula:
        portable = portable_form(op.spec, op.formula, namer)
        return FunctionView(
            op, FormulaNodeView(op, portable) if portable.gradients else node, portable
        )
    functions = indexed_portable_form(op.spec, op.indexed, namer) if op.indexed else []
    if len(functions) > 1:
        node = IndexedNodeView(op, functions, namer)
    return FunctionView(op, node, functions)


def _calls(op: OpPlan) -> Iterator[str]:
    """The functions of the package that an `invoke` body calls."""
    for assignment in op.assignments:
        for node in ast.walk(assignment.value):
            if isinstance(node, OpName) and not node.callee.is_standard:
                yield python_name(node.id)


def _needs(op: OpPlan, plan: PackagePlan) -> Iterator[str]:
    """The functions of the package that an op and its node call."""
    yield from _calls(op)
    if op.link:
        entry = plan.ops[op.link.entry.name]
        yield from _calls(entry) if entry.is_inlined else [python_name(entry.spec.name)]
