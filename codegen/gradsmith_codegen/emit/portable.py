"""The portable form of a formula: its values and its gradients, as calls on an array namespace.

That namespace, `xp`, is a `Domain` of the runtime. One text serves our tensors, PyTorch and JAX.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..definitions.spec import OpSpec, python_name
from ..formulas import ir
from ..formulas.authored import AUTHORED, AuthoredGradient, plain_value
from ..formulas.draws import ANY_DRAW, DRAWS, draws_in
from ..formulas.expressions import leaf_of
from ..formulas.ir import PER_SLICE, Expr, Role
from ..formulas.model import identifier
from ..formulas.plan import BackwardPlan, FormulaPlan, as_recorded
from ..formulas.primitives import PRIMITIVES, expand_power
from ..naming import MODULE_ALIASES, Namer
from . import signatures
from .nodes import Block, in_blocks
from .printer import ATOM, UNARY, Code, Printer, with_operator
from .text import python_literal


class _Printer(Printer):
    def __init__(
        self, namer: Namer, names: Mapping[Expr, str], roots: Sequence[Expr], rules: Rules
    ) -> None:
        super().__init__(namer, names)
        self._rules = rules
        order = ir.walk(roots)
        readers = Counter(operand for node in order for operand in node.operands)
        extremes = [node.operands[0] for node in order if node.op in ("max", "min")]
        # These are compared with their extreme, so they must round the same way each time.
        self._compared = {node for node in extremes if readers[node] > 1}

    def operation(self, node: Expr, operands: Sequence[Code]) -> Code:
        if node.op == ir.CONSTANT:
            text = python_literal(node.value)
            return Code(text, UNARY if text.startswith("-") else ATOM)
        if node.op == ir.COUNT:
            return Code("xp.count")
        if node.op == AUTHORED:
            return Code(authored_call(node, [x.text for x in operands], self._rules, self._namer))
        # The frameworks' own slopes of a division overflow sooner than ours.
        is_call = node.op == "divide" and not _is_literal(node.operands[1])
        if is_call or not PRIMITIVES[node.op].symbol:
            code = Code(f"xp.{node.op}({', '.join(operand.text for operand in operands)})")
        else:
            code = with_constant_last(node, self._converted(node, operands))
        return Code(f"xp.materialize({code.text})") if node in self._compared else code

    def _converted(self, node: Expr, operands: Sequence[Code]) -> Sequence[Code]:
        """Python numbers take the dtype of the arithmetic where an operator would not give it."""
        if node in self.plain:
            return operands
        converts = [x in self.plain and not _is_literal(x) for x in node.operands]
        converts[0] |= all(map(_is_literal, node.operands))
        pairs = zip(operands, converts, strict=True)
        return [Code(f"xp.number({code.text})") if is_due else code for code, is_due in pairs]


def with_constant_last(node: Expr, operands: Sequence[Code]) -> Code:
    """Writes x > 0, not 0 < x."""
    if node.is_condition and node.operands[0].op == ir.CONSTANT:
        symbol = PRIMITIVES[node.op].symbol.replace("<", ">")
        return Code(f"{operands[1].text} {symbol} {operands[0].text}", 0)
    return with_operator(node, operands)


def _is_literal(node: Expr) -> bool:
    """Whether it is safe as it is beside a tensor of any dtype, in every framework.

    A large one may not fit, and XLA joins constant factors, whose product can leave the range.
    """
    if node.op == ir.CONSTANT:
        size = abs(node.value)
        return not (0 < size < 2**-31 or 2**31 <= size < float("inf"))
    return node.op == ir.COUNT


@dataclass
class Function:
    name: str
    parameters: list[str]
    conversions: list[str] = field(default_factory=list)
    rules: Rules = field(default_factory=dict)
    steps: list[Function] = field(default_factory=list)  # of its scans
    blocks: list[Block] = field(default_factory=list)
    guarded: list[str] = field(default_factory=list)  # what a block may leave as None
    results: list[str] = field(default_factory=list)


# The gradients of the inlined ops that have a `grad`, as functions within the one that needs them.
Rules = dict[AuthoredGradient, Function]


def authored_call(node: Expr, operands: Sequence[str], rules: Rules, namer: Namer) -> str:
    """The text of such a call. Its rule is added to `rules`, if that lacks it."""
    gradient = node.value.gradient
    if gradient not in rules:
        rules[gradient] = _rule(gradient, namer.claim(f"{gradient.op}_rule"))
    value, *arguments = operands
    for k, parameter in enumerate(gradient.parameters):
        if parameter.is_condition:
            arguments[k] = f"xp.condition({arguments[k]})"
    texts = [python_literal(gradient.op), rules[gradient].name, value, *arguments]
    return f"xp.authored({', '.join(texts)})"


def _rule(gradient: AuthoredGradient, name: str) -> Function:
    namer = Namer((*MODULE_ALIASES, "xp", "wanted", "Any"))
    takes = (gradient.output.adjoint, gradient.output.leaf, *gradient.parameters)
    known = {x: namer.claim(x.op if x.op in DRAWS else python_name(identifier(x))) for x in takes}
    function = Function(name, ["xp", "wanted", *known.values()])
    gated, _ = as_recorded(list(gradient.gradients.values()), {})
    positions = {x: k for k, x in enumerate(gradient.parameters)}
    roots = {positions[x]: gated[adjoint] for x, adjoint in gradient.gradients.items()}
    statements, codes = _Printer(namer, {}, [*roots.values()], function.rules).print(roots, known)
    lines = [(item.serves, f"{item.name} = {item.text}") for item in statements]
    grads = {k: namer.claim(f"{gradient.parameters[k].value}_grad") for k in roots}
    lines += [(frozenset({k}), f"{grads[k]} = xp.gradient({k}, {codes[k].text})") for k in roots]
    function.blocks = in_blocks(lines, {k: f"wanted[{k}]" for k in positions.values()})
    function.guarded = list(grads.values())
    function.results = [
        grads.get(k, f"xp.zero_gradient({k}) if wanted[{k}] else None") for k in positions.values()
    ]
    return function


@dataclass(frozen=True)
class PortableForm:
    values: Function  # takes the tensor arguments and then the attributes
    gradients: Function | None
    takes: Sequence[Expr]  # what that takes after `wanted`


def portable_form(spec: OpSpec, plan: FormulaPlan, module: Namer) -> PortableForm:
    values = _Writer(spec, plan).values(module.claim(f"{spec.name}_values"))
    if plan.backward is None:
        return PortableForm(values, None, ())
    leaves = [x for x in ir.walk(plan.backward.recorded.values()) if x.role]
    takes = sorted(leaves, key=lambda leaf: leaf.op != ir.TENSOR)
    name = module.claim(f"{spec.name}_gradients")
    return PortableForm(values, _Writer(spec, plan).gradients(name, plan.backward, takes), takes)


class _Writer:
    """Writes one function."""

    def __init__(self, spec: OpSpec, plan: FormulaPlan) -> None:
        self._spec, self._plan, self._formula = spec, plan, plan.formula
        self._namer = Namer((*MODULE_ALIASES, "xp", "wanted", "Any"))
        self._known: dict[Expr, str] = {}
        self._rules: Rules = {}

    def _local(self, leaf: Expr) -> str:
        if leaf not in self._known:
            self._known[leaf] = self._namer.claim(python_name(identifier(leaf)))
        return self._known[leaf]

    def values(self, name: str) -> Function:
        spec, formula = self._spec, self._formula
        arguments = {
            arg.name: self._local(leaf_of(arg)) for arg in (*spec.tensors, *spec.attributes)
        }
        function = Function(name, ["xp", *arguments.values()])
        given = [output.expression for output in formula.outputs]
        expanded = ir.rewrite(given, lambda x: expand_power(plain_value(x)))
        names, roots = ir.moved(formula.names, expanded), [expanded[x] for x in given]
        leaves = [x for x in ir.walk(roots, stop_at=ANY_DRAW) if x.role is Role.ARGUMENT]
        function.conversions = [
            f"{self._local(leaf)} = {arguments[leaf.value]} is not None"
            for leaf in leaves
            if leaf.op == ir.GIVEN
        ]
        is_widened = any(formula.computes_in(dtype) != dtype for dtype in formula.dtypes)
        function.conversions += [*self._draws(roots), *self._conversions(leaves, is_widened)]
        lines, texts = self._print(dict(enumerate(roots)), names)
        function.blocks = [Block("", [text for _, text in lines])]
        keepdims = arguments[formula.keepdims] if formula.keepdims else "False"
        for k, output in enumerate(formula.outputs):
            if output.indices == PER_SLICE:
                call = f"xp.reduced_output({texts[k]}, {keepdims}{dtype_argument(output.dtype)})"
            else:
                call = f"xp.output({texts[k]}{dtype_argument(output.dtype)})"
            function.results.append(call)
        return function

    def gradients(self, name: str, backward: BackwardPlan, takes: Sequence[Expr]) -> Function:
        tensors, recorded = self._spec.tensors, backward.recorded
        function = Function(name, ["xp", "wanted", *map(self._local, takes)], rules=self._rules)
        roots = list(recorded.values())
        numbers = set(ir.walk(roots, stop_at=ANY_DRAW))
        leaves, is_widened = [x for x in takes if x in numbers], not self._formula.outputs_are_exact
        function.conversions = [*self._draws(roots), *self._conversions(leaves, is_widened)]
        function.results = ["None"] * len(tensors)
        grads = {k: self._namer.claim(f"{tensors[k].name}_grad") for k in recorded}
        lines, adjoints = self._print(recorded, backward.names)
        for k in backward.gradients:
            dtype = dtype_argument(tensors[k].dtype)
            if k in recorded:
                lines.append(
                    (frozenset({k}), f"{grads[k]} = xp.gradient({k}, {adjoints[k]}{dtype})")
                )
                function.results[k] = grads[k]
            else:
                function.results[k] = f"xp.zero_gradient({k}{dtype}) if wanted[{k}] else None"
        function.blocks = in_blocks(lines, {k: f"wanted[{k}]" for k in backward.gradients})
        function.guarded = list(grads.values())
        return function

    def _draws(self, roots: Sequence[Expr]) -> list[str]:
        """They come first, while their seeds are still integers."""
        statements = []
        for node in draws_in(roots):
            operands = (x for x in node.operands if x is not ir.POSITION)
            texts = [self._local(x) if x.role else str(x.value) for x in operands]
            name = self._known[node] = self._namer.numbered(node.op)
            statements.append(f"{name} = xp.{node.op}({', '.join(texts)})")
        return statements

    def _conversions(self, leaves: Sequence[Expr], is_widened: bool) -> list[str]:
        """Statements after which no value is None, and each tensor has the arithmetic's dtype."""
        statements = []
        has_several_results = len(self._formula.outputs) > 1
        for leaf in (leaf for leaf in leaves if leaf.op != ir.GIVEN):
            name = self._local(leaf)
            arg = self._spec.argument(leaf.value) if leaf.role is Role.ARGUMENT else None
            is_adjoint = leaf.role is Role.OUTPUT_ADJOINT
            may_be_absent = arg.optional if arg else is_adjoint and has_several_results
            has_other_dtype = is_widened or bool(self._formula.fixed_dtypes - {"bool"})
            if leaf.op == ir.ATTRIBUTE:
                absent = "False" if leaf.is_condition else "0"
                text = f"{absent} if {name} is None else {name}" if may_be_absent else ""
            elif leaf.is_condition:
                text = f"xp.condition({name})" if may_be_absent else ""
            elif leaf.indices == PER_SLICE:
                text = f"xp.per_slice({name})"
            else:
                text = f"xp.number({name})" if may_be_absent or has_other_dtype else ""
            if text:
                statements.append(f"{name} = {text}")
        return statements

    def _print(
        self, results: Mapping[int, Expr], names: Mapping[Expr, str]
    ) -> tuple[list[tuple[frozenset[int], str]], dict[int, str]]:
        """Statements, each with the keys of the results that need it; and the results."""
        printer = _Printer(self._namer, names, list(results.values()), self._rules)
        statements, codes = printer.print(results, self._known)
        lines = [(item.serves, f"{item.name} = {item.text}") for item in statements]
        return lines, {key: code.text for key, code in codes.items()}


def dtype_argument(fixed: str | None) -> str:
    """The last argument of a call that casts to T by default."""
    return f", {signatures.dtype_constant(fixed)}" if fixed else ""
