"""What a rules module shows of each op: the facts that every framework's module works from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ..definitions.link import BackwardLink, Origin
from ..definitions.spec import CBody, Kind, Value, python_name
from ..formulas import ir
from ..formulas.ir import Expr, Role
from ..formulas.model import identifier
from ..formulas.plan import BackwardPlan, FormulaPlan
from ..indexed.plan import IndexedPlan
from ..naming import Namer
from . import signatures
from .functions import FunctionView
from .indexed_nodes import KERNEL_SUFFIXES, axis_counts, saved_inputs
from .lengths import LengthsView
from .portable import PortableForm
from .text import python_literal, python_tuple


class RuleView:
    def __init__(self, function: FunctionView, is_standard: bool) -> None:
        spec, op = function.spec, function.op
        self._function, self._spec = function, spec
        self.name = function.kernel
        self.kind = "Formula" if op.formula else "Body" if isinstance(spec.body, CBody) else "Rule"
        attributes = {a.name: _type_of(a) for a in spec.attributes}
        namer = Namer(value.name for value in (*spec.args, *spec.outputs))
        self._hidden = {leaf: namer.claim(identifier(leaf)) for leaf in op.statistics}
        self._tensors = [tensor.name for tensor in spec.tensors]
        self._fixed = {v.name: v.dtype for v in spec.tensors if v.dtype}
        if op.formula and isinstance(function.portable, PortableForm):
            fields = self._formula_fields(op.formula, function.portable)
        elif op.indexed and function.lengths:
            self.kind, fields = "Indexed", self._indexed_fields(op.indexed, function.lengths)
            for array in op.indexed.formula.program.inputs[len(spec.tensors) :]:
                self._tensors.append(array.name)
                self._fixed[array.name], fields["position"] = "int64", python_literal(array.name)
            attributes |= dict.fromkeys(function.lengths.variables.values(), "int")
        else:
            fields = self._body_fields()
        self.arguments = _keywords(
            op=function.label,
            tensors=_names(self._tensors) or "()",
            attributes=_mapping({name: python_literal(kind) for name, kind in attributes.items()}),
            outputs=_names(o.name for o in spec.outputs).removeprefix('("out",)'),
            intermediate=_names(sorted(spec.intermediate)),
            constants=_names(self._constants()),
            **(self._compiled_fields() if self.kind != "Rule" else {}),
            **fields,
            entry=self._entry(op.link) if op.link else "",
            is_authored=_flag(op.has_authored_gradient and not is_standard),
        )

    def _name(self, leaf: Expr) -> str:
        """That of the tensor or attribute that a leaf is, or is the adjoint of."""
        return self._hidden.get(leaf, str(leaf.value))

    def _operands(self, leaves: Iterable[Expr]) -> str:
        texts = []
        for leaf in leaves:
            text = python_literal(self._name(leaf))
            if leaf.role is Role.OUTPUT_ADJOINT:
                text = f"_rt.Gradient({text})"
            texts.append(f"_rt.Given({text})" if leaf.op == ir.GIVEN else text)
        return python_tuple(texts) if texts else ""

    def _constants(self) -> list[str]:
        op = self._function.op
        owed = {value.name for value in self._function.differentiable}
        is_derived = op.has_node and op.link is None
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

    def _formula_fields(self, plan: FormulaPlan, portable: PortableForm) -> dict[str, str]:
        formula, kept = plan.formula, list(plan.statistics.values())
        widened = [
            f"{signatures.dtype_constant(dtype)}: {signatures.dtype_constant(wide)}"
            for dtype in formula.dtypes
            if (wide := formula.computes_in(dtype)) != dtype
        ]
        settings = {"axis": formula.axis, "keepdims": formula.keepdims}
        aliases = {key: name for key, name in settings.items() if name not in (None, key)}
        return {
            "portable": f"_ops.{portable.values.name}",
            "aliases": _mapping({key: python_literal(name) for key, name in aliases.items()}),
            "scalars": self._operands(plan.forward.attributes),
            "draws": _flag(plan.forward.draws),
            "reduces": _flag(formula.reduces),
            "kept": self._operands(kept),
            "widened": f"{{{', '.join(widened)}}}" if widened else "",
            "derivative": self._derivative(plan.backward, portable) if plan.backward else "",
        }

    def _derivative(self, backward: BackwardPlan, portable: PortableForm) -> str:
        assert portable.gradients
        kernel = backward.kernel
        saved = {self._name(item.leaf): item.needed_by for item in backward.saved}
        fields = _keywords(
            of=_names(self._tensors[k] for k in backward.recorded) or "()",
            portable=f"_ops.{portable.gradients.name}",
            takes=self._operands(portable.takes) or "()",
            saved=_mapping({name: python_literal(readers) for name, readers in saved.items()}),
            kernel=f"_kernels.{self._spec.name}_backward" if kernel else "",
            reads=self._operands(kernel.inputs) if kernel else "",
            scalars=self._operands(kernel.attributes) if kernel else "",
            draws=_flag(bool(kernel and kernel.draws)),
        )
        return f"_rt.Derivative({', '.join(fields)})"

    def _indexed_fields(self, plan: IndexedPlan, lengths: LengthsView) -> dict[str, str]:
        def scalar(number: Expr) -> str:
            text = python_literal(lengths.variables.get(number, number.value))
            return f"_rt.Given({text})" if number.op == ir.GIVEN else text

        orders, below = [], plan.orders[0].portable.inputs
        for order, portable, suffix in zip(
            plan.orders, self._function.portable_functions, KERNEL_SUFFIXES, strict=False
        ):
            tensors = order.portable.inputs
            places = {grad: below.index(x) for grad, x in order.gradient_of.items()}
            saved = {
                x.name: python_literal(tuple(sorted(places[grad] for grad in order.needed_by[x])))
                for x in saved_inputs(order)
            }
            fields = _keywords(
                kernel=f"_kernels.{self._spec.name}_{suffix}",
                portable=f"_ops.{portable.name}",
                tensors=python_literal(tuple(x.name for x in tensors)),
                axis_counts=python_literal(axis_counts(plan, tensors)),
                statistics=_names(x.name for x in order.kernel.inputs[len(tensors) :]),
                scalars=python_tuple(map(scalar, order.attributes)),
                adjoint_of=_mapping(
                    {x.name: python_literal(y.name) for x, y in order.adjoint_of.items()}
                ),
                gradient_of=_mapping(
                    {x.name: str(places[x]) for x in order.kernel.outputs if x in places}
                ),
                saved=_mapping(saved),
            )
            orders.append(f"_rt.Order({', '.join(fields)})")
            below = tensors
        return {
            "orders": python_tuple(orders),
            "kept": _names(x.name for x in plan.orders[0].statistics),
            "has_checks": _flag(bool(plan.orders[0].kernel.checks)),
            "requires": _flag(any(x.subscript is None for x in plan.orders[0].kernel.checks)),
        }

    def _entry(self, link: BackwardLink) -> str:
        spec, entry = self._spec, link.entry
        takes, shape_only, optional = [], [], []
        for binding in link.bindings:
            arg, origin = binding.arg, binding.origin
            if origin is Origin.DEFAULT:
                takes.append(f"_rt.Default({python_literal(arg.default)})")
                continue
            name = binding.source.name
            text = python_literal(name)
            takes.append(f"_rt.Gradient({text})" if origin is Origin.GRADIENT else text)
            if origin is not Origin.GRADIENT:
                if arg.name in entry.no_need_buffer:
                    shape_only.append(name)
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
    return signatures.marked(kind.value, attribute)


def _flag(is_set: bool) -> str:
    return "True" if is_set else ""


def _names(names: Iterable[str]) -> str:
    listed = tuple(names)
    return python_literal(listed) if listed else ""


def _mapping(items: Mapping[str, str]) -> str:
    pairs = ", ".join(f"{python_literal(key)}: {text}" for key, text in items.items())
    return f"{{{pairs}}}" if items else ""


def _keywords(**fields: str) -> list[str]:
    """Those that do not have their default, which is given as no text."""
    return [f"{name}={text}" for name, text in fields.items() if text]
