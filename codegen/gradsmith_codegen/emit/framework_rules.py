"""What a rules module shows of each op: the facts that every framework's module works from."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ..definitions.link import BackwardLink, Origin
from ..definitions.spec import CBody, Kind, Value, python_name
from ..formulas import ir
from ..formulas.ir import PER_SLICE, Expr
from ..formulas.model import identifier
from ..formulas.plan import BackwardPlan, FormulaPlan
from ..formulas.recurrence import IS_FIRST, start_names
from ..naming import MODULE_ALIASES, Namer
from . import signatures
from .formula_nodes import OpsPrinter
from .functions import FunctionView
from .nodes import Block, in_blocks
from .printer import Code
from .signatures import key_of
from .text import python_literal, python_tuple


class _DomainPrinter(OpsPrinter):
    """Prints calls of a `Domain`, which knows the framework."""

    def spell(self, node: Expr, operands: Sequence[Code]) -> Code:
        if node.op == "detach":
            return Code(f"domain.detach(domain.number({operands[0].text}))")
        code = super().spell(node, operands)
        return code._replace(text=re.sub(r"^_std\.", "domain.", code.text))


@dataclass(frozen=True)
class Spelled:
    """The function that gives each gradient's share at each element."""

    name: str
    parameters: list[str]
    blocks: list[Block]
    results: list[str]


class RuleView:
    def __init__(self, function: FunctionView, is_standard: bool) -> None:
        self._function, self._spec, op = function, function.spec, function.op
        spec = self._spec
        self.name, self.comment = function.kernel, function.comment
        self.kind = "Formula" if op.formula else "Body" if isinstance(spec.body, CBody) else "Rule"
        self.spelled: Spelled | None = None
        self._tensors = [tensor.name for tensor in spec.tensors]
        self._fixed = {v.name: v.dtype for v in (*spec.tensors, *spec.outputs) if v.dtype}
        own = self._formula_fields(op.formula) if op.formula else self._body_fields()
        self.arguments = _keywords(
            op=function.label,
            tensors=_names(self._tensors) or "()",
            attributes=_mapping({a.name: python_literal(_type_of(a)) for a in spec.attributes}),
            outputs=_names(o.name for o in spec.outputs).removeprefix('("out",)'),
            intermediate=_names(sorted(spec.intermediate)),
            constants=_names(self._constants()),
            **(self._compiled_fields() if self.kind != "Rule" else {}),
            **own,
            entry=self._entry(op.link) if op.link else "",
            is_authored="True" if spec.has_authored_gradient and not is_standard else "",
        )

    def _constants(self) -> list[str]:
        op = self._function.op
        owed = {value.name for value in self._function.differentiable}
        is_derived = op.formula is not None and op.formula.backward is not None
        floats = [tensor.name for tensor in self._spec.tensors if tensor.may_be_float]
        return [] if is_derived else [name for name in floats if name not in owed]

    def _compiled_fields(self) -> dict[str, str]:
        dtypes = self._function.op.dtypes or ()
        is_usual = dtypes == ("float32", "float64")
        return {
            "dtypes": "" if is_usual else python_tuple(map(signatures.dtype_constant, dtypes)),
            "fixed": _mapping({k: signatures.dtype_constant(v) for k, v in self._fixed.items()}),
            "kernel": f"_kernels.{self._function.kernel}",
        }

    def _body_fields(self) -> dict[str, str]:
        if self.kind != "Body" or not self._spec.attributes:
            return {}
        passed = python_tuple(self._function.body_attributes)
        parameters = ", ".join(self._function.variables(self._spec.attributes))
        return {"settings": f"lambda {parameters}: {passed}"}

    def _formula_fields(self, plan: FormulaPlan) -> dict[str, str]:
        formula, kept = plan.formula, list(plan.statistics.values())
        self._fixed |= {o.value.name: o.dtype for o in formula.outputs if o.dtype}
        if IS_FIRST in plan.forward.inputs:
            self._tensors.append(key_of(IS_FIRST))
            self._fixed[key_of(IS_FIRST)] = "bool"
        results = [*(output.leaf for output in formula.outputs), *kept]
        widened = [
            f"{signatures.dtype_constant(dtype)}: {signatures.dtype_constant(wide)}"
            for dtype in formula.dtypes
            if (wide := formula.computes_in(dtype)) != dtype
        ]
        settings = {"axis": formula.axis, "keepdims": formula.keepdims}
        aliases = {key: name for key, name in settings.items() if name not in (None, key)}
        return {
            "aliases": _mapping({key: python_literal(name) for key, name in aliases.items()}),
            "scalars": _names(map(key_of, plan.forward.attributes)),
            "reduces": "True" * formula.reduces,
            "states": str(len(formula.states) or ""),
            "starts": _names(start_names(formula)),
            "kept": _names(key_of(leaf) for leaf in kept),
            "per_slice": _names(key_of(leaf) for leaf in results if leaf.indices == PER_SLICE),
            "widened": f"{{{', '.join(widened)}}}" if widened else "",
            "derivative": self._derivative(plan, plan.backward) if plan.backward else "",
        }

    def _derivative(self, plan: FormulaPlan, backward: BackwardPlan) -> str:
        recorded, recurs = backward.recorded, bool(plan.formula.states)
        if recurs:
            recorded = dict(enumerate([*recorded.values(), *backward.recorded_states]))
        carried = [state.adjoint for state in plan.formula.states]
        numbers = [x for x in ir.walk(recorded.values()) if x.op in (ir.ATTRIBUTE, ir.GIVEN)]
        leaves = [*(x for x in ir.tensors_in(recorded.values()) if x not in carried), *numbers]
        namer = Namer((*MODULE_ALIASES, "domain", "wanted", "Any"))
        known = {
            leaf: namer.claim(python_name("has_" * (leaf.op == ir.GIVEN) + identifier(leaf)))
            for leaf in (*leaves, *carried)
        }
        parameters = ["domain", *["wanted"] * (not recurs), *known.values()]
        printer = _DomainPrinter(namer, backward.names)
        statements, values = printer.print(recorded, known | {ir.SLICE_SIZE: "domain.count"})
        lines = [(item.serves, f"{item.name} = {item.text}") for item in statements]
        results = [value.text for value in values.values()]
        blocks = [Block("", [text for _, text in lines])]
        if len(values) > 1 and not recurs:
            results = [namer.claim(f"{self._tensors[k]}_grad") for k in values]
            for name, (k, value) in zip(results, values.items(), strict=True):
                lines.append((frozenset({k}), f"{name} = {value.text}"))
            blocks = in_blocks(lines, {k: f"wanted[{k}]" for k in values})
        self.spelled = Spelled(f"{self._spec.name}_gradients", parameters, blocks, results)
        kernel = backward.kernel
        fields = _keywords(
            of=_names(self._tensors[k] for k in backward.recorded) or "()",
            spelled=self.spelled.name,
            takes=_names(map(key_of, leaves)) or "()",
            saved=_mapping(self._saved(backward)),
            kernel=f"_kernels.{self._spec.name}_backward" if kernel else "",
            reads=_names(key_of(leaf) for leaf in kernel.inputs) if kernel else "",
            scalars=_names(map(key_of, kernel.attributes)) if kernel else "",
        )
        return f"_rt.Derivative({', '.join(fields)})"

    def _saved(self, backward: BackwardPlan) -> dict[str, str]:
        saved = {key_of(item.leaf): item.needed_by for item in backward.saved}
        if key_of(IS_FIRST) in self._tensors:
            saved[key_of(IS_FIRST)] = tuple(backward.gradients)
        return {name: python_literal(readers) for name, readers in saved.items()}

    def _entry(self, link: BackwardLink) -> str:
        spec, entry = self._spec, link.entry
        takes, shape_only, optional = [], [], []
        for binding in link.bindings:
            arg, origin = binding.arg, binding.origin
            if origin is Origin.DEFAULT:
                takes.append(f"_rt.Default({python_literal(arg.default)})")
                continue
            name = (spec.args if origin is Origin.ARGUMENT else spec.outputs)[binding.position].name
            takes.append(python_literal(name + "@grad" * (origin is Origin.GRADIENT)))
            if origin is not Origin.GRADIENT:
                shape_only += [name] * (arg.name in entry.no_need_buffer)
            elif arg.optional and not arg.is_list:
                optional.append(name)
        owners = {output.name: spec.args[k].name for k, output in link.gradients.items()}
        outputs = [output.name for output in entry.visible_outputs]
        values = [*(arg.name for arg in entry.args), *outputs]
        fields = _keywords(
            function=python_literal(python_name(entry.name)),
            takes=python_tuple(takes),
            gives=python_literal(tuple(map(owners.get, outputs))),
            shape_only=_names(shape_only),
            optional=_names(optional),
            rows=_mapping({owners[g]: str(values.index(rows)) for rows, g in entry.selected_rows}),
        )
        return f"_rt.Entry({', '.join(fields)})"


def _type_of(attribute: Value) -> str:
    kind = Kind.STR if attribute.kind is Kind.PLACE else attribute.kind
    return f"{kind.value}{'[]' * attribute.is_list}{'?' * attribute.optional}"


def _names(names: Iterable[str]) -> str:
    listed = tuple(names)
    return python_literal(listed) if listed else ""


def _mapping(items: Mapping[str, str]) -> str:
    pairs = ", ".join(f"{python_literal(key)}: {text}" for key, text in items.items())
    return f"{{{pairs}}}" if items else ""


def _keywords(**fields: str) -> list[str]:
    """Those that do not have their default, which is given as no text."""
    return [f"{name}={text}" for name, text in fields.items() if text]
