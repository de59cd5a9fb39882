"""The loop IR in CUDA, and what the templates show of an indexed kernel there."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..definitions.spec import python_name
from ..formulas import ir
from ..formulas.ir import Expr, Role
from ..indexed import bounds
from ..indexed.linear import minus
from ..indexed.model import COUNTER, Array
from ..indexed.plan import Order
from ..indexed.terms import TRUE
from ..indexed.traits import is_integer
from ..loops import statements as loops
from ..loops.kernels import Kernel
from ..naming import Namer
from .c_names import RESERVED_IN_CUDA, local_name
from .c_stages import attribute_kind
from .c_values import PLAIN_ARITHMETIC, REAL, SCALAR, TILES, Values, element_type
from .printer import ATOM, Code, with_operator
from .statement_writer import StatementWriter
from .text import python_literal

_ATTRIBUTES = {
    "i": "const int64_t {} = {}.integer;",
    "r": "const double {} = {}.real;",
    "e": "const auto {} = {}.GS_LIKE_T;",
}
_IN_PYTHON = {"maximum": "max", "minimum": "min", "tile_length": "_rt.tile_length"}


@dataclass(frozen=True)
class StageView:
    function: str
    title: str
    lines: list[str]


class StagesView:
    """One order of an op. Its plan is Python, which tells the launcher the size of each stage."""

    def __init__(
        self, name: str, order: Order, kernel: Kernel, below: Sequence[Array], recurs: bool
    ) -> None:
        self.name, self._order, self._kernel, self._recurs = name, order, kernel, recurs
        self._positions = {x.name: below.index(tensor) for x, tensor in order.gradient_of.items()}
        self._arrays = [*kernel.program.inputs, *kernel.program.outputs, *kernel.stored]
        self.launch_type = f"gs_stage<{len(self._arrays)}, {len(order.attributes)}>"
        self.attribute_kinds = "".join(attribute_kind(x, recurs) for x in order.attributes)
        namer = Namer(["plan", "_rt", "max", "min", "Any"], python_name)
        self._names = {x: namer.claim(_stem(x)) for x in order.attributes}
        self.parameters = list(self._names.values())
        self.stages: list[StageView] = []
        self.plan = [self._store(array) for array in kernel.stored]
        self.sorts, self.tiles = False, [(0, 0)]
        for stage in kernel.stages:
            self._add(stage)

    def _python(self, node: Expr) -> str:
        """An integer of lengths and attributes."""
        if node in self._names:
            return self._names[node]
        if node.op == ir.CONSTANT:
            return python_literal(node.value)
        if node.op in ("real", "detach"):
            return self._python(node.operands[0])
        operands = [self._python(operand) for operand in node.operands]
        if node.op in PLAIN_ARITHMETIC:
            return with_operator(node, [*map(_enclosed, node.operands, operands)]).text
        if node.op in _IN_PYTHON and all(map(is_integer, node.operands)):
            return f"{_IN_PYTHON[node.op]}({', '.join(operands)})"
        return f"_rt.evaluate({', '.join([python_literal(node.op), *operands])})"

    def _mask(self, outputs: Iterable[Array]) -> str:
        return hex(sum(1 << self._positions[x.name] for x in outputs if x.name in self._positions))

    def _store(self, array: Array) -> str:
        lengths = ", ".join(map(self._python, array.shape))
        serves, dtype = self._mask(self._kernel.serves.get(array, ())), array.type.dtype
        return f"plan.store({serves}, {python_literal(dtype)}, [{lengths}])  # {array.name}"

    def _add(self, stage: loops.Stage) -> None:
        serves, first = self._mask(stage.serves), stage.body[0]
        if isinstance(first, loops.Segment):
            numbers = [self._arrays.index(x) for x in (first.keys, first.sorted_keys, first.starts)]
            self.plan.append(f"plan.sort({serves}, {', '.join(map(str, numbers))})")
            self.sorts = True
            return
        function = f"{self.name}_{len(self.stages) + 1}"
        is_plain = len(stage.body) == 1 and isinstance(first, loops.Spread) and not stage.cuts
        writer = _Writer(self._values(stage), has_barriers=not (is_plain or stage.is_serial))
        writer.stage(stage)
        title = ", ".join(array.name for array in stage.writes)
        self.stages.append(StageView(function, title, writer.values.blocks[0].lines))
        given = [serves, python_literal(function)]
        if is_plain and isinstance(first, loops.Spread):
            lengths = ", ".join(self._python(x.stop) for x in first.box.values())
            given += [f"[{lengths}]", self._python(first.terms), str(first.are_along)]
            self.plan.append(f"plan.spread({', '.join(given)})")
        elif stage.is_serial:
            self.plan.append(f"plan.in_threads({', '.join(given)})")
        else:
            cuts = (f"({self._python(x.length)}, {self._python(x.granule)})" for x in stage.cuts)
            given += [f"[{', '.join(cuts)}]", str(sorted(writer.tiles))]
            self.plan.append(f"plan.in_blocks({', '.join(given)})")
            self.tiles += writer.tiles

    def _values(self, stage: loops.Stage) -> Values:
        arrays, tensors = {}, len(self._arrays) - len(self._kernel.stored)
        for number, array in enumerate(self._arrays):
            # A restricted pointer would let the compiler move a read across a barrier.
            element = f"{'' if array in stage.writes else 'const '}{element_type(array)}"
            source = f"<{element}>(launch.arrays[{number}]);"
            if self._recurs and number < tensors:
                arrays[array] = f"const gs_stepped<{element}> {{}} = crew.stepped{source}"
            else:
                qualifier = "const" if array in stage.writes else "__restrict__"
                arrays[array] = f"{element} *{qualifier} {{}} = crew.array{source}"
        attributes = {
            node: _ATTRIBUTES[kind].format("{}", f"launch.attributes[{number}]")
            for number, (node, kind) in enumerate(
                zip(self._order.attributes, self.attribute_kinds, strict=True)
            )
        }
        roots = [x for statement in loops.flattened(stage.body) for x in loops.values_of(statement)]
        namer = Namer([*RESERVED_IN_CUDA, "crew"], local_name)
        return _Values(namer, arrays, attributes, roots)


def _enclosed(node: Expr, text: str) -> Code:
    return Code(text, 0 if node.op in ("add", "subtract") or text.startswith("-") else ATOM)


def _stem(attribute: Expr) -> str:
    if attribute.operands or not str(attribute.value).isidentifier():
        return "length"
    return f"has_{attribute.value}" if attribute.op == ir.GIVEN else str(attribute.value)


def _may_wrap(node: Expr) -> bool:
    """Lengths, indices and small numbers stay far from the ends of int64."""
    if node.op == ir.CONSTANT:
        return bool(abs(node.value) >= 2**16)
    if not node.operands:
        return node.op not in (ir.VARIABLE, COUNTER) and node.role is not Role.LENGTH
    is_tame = node.op in (*PLAIN_ARITHMETIC, "minimum", "maximum", "floor_divide", "tile_length")
    return not is_tame or any(map(_may_wrap, node.operands))


class _Values(Values):
    def _scalar(self, node: Expr) -> Code:
        # In CUDA, signed overflow is undefined.
        if node.op in PLAIN_ARITHMETIC and is_integer(node) and _may_wrap(node):
            return self._call(f"gs_{node.op}_int", SCALAR, node.operands)
        return super()._scalar(node)


class _Writer(StatementWriter):
    def __init__(self, values: Values, has_barriers: bool) -> None:
        super().__init__(values)
        self._has_barriers, self._each = has_barriers, ""
        self._held = (0, 0)  # how many tiles of T are in use, and how many of 8-byte items
        self.tiles: set[tuple[int, int]] = set()

    def stage(self, stage: loops.Stage) -> None:
        values = self.values
        self._start(stage)
        for cut in reversed(stage.cuts):
            length, granule = (values.text(x, SCALAR) for x in (cut.length, cut.granule))
            start = self._variable(cut.start)
            values.line(f"const int64_t {start} = crew.part({length}, {granule});")
            if cut.stop:
                stop = f"gs_minimum_int({start} + {granule}, {length})"
                values.line(f"const int64_t {self._variable(cut.stop)} = {stop};")
        self._statements(stage.body)

    def _statements(self, statements: Sequence[loops.Statement]) -> None:
        held = self._held
        super()._statements(statements)
        self._held = held

    def _spread(self, spread: loops.Spread) -> None:
        values = self.values
        lengths = [bounds.maximum(minus(x.stop, x.start), ir.ZERO) for x in spread.box.values()]
        sizes = [values.text(x, SCALAR) for x in (bounds.product(lengths), spread.terms)]
        texts = [values.text(x, SCALAR) for x in lengths]
        starts = [values.text(x.start, SCALAR) for x in spread.box.values()]
        each = self._each = values.namer.numbered("each")
        with self._block() as block:
            block.binds.add(TILES)
            for k, index in reversed(list(enumerate(spread.box))):
                place = f"{each}.along({texts[k]})" if k else f"{each}.left"
                place = place if starts[k] == "0" else f"{starts[k]} + {place}"
                values.line(f"const int64_t {self._variable(index)} = {place};")
            self._statements(spread.body)
        are_along = str(spread.are_along).lower()
        self._braced(f"GS_SPREAD({each}, {', '.join(sizes)}, {are_along})", block)
        if self._has_barriers:
            values.line("gs_barrier();")

    def _loop(self, loop: loops.Loop) -> None:
        values = self.values
        start, stop, step = (values.text(x, SCALAR) for x in (*loop.span, loop.step))
        if loop.is_vector:
            lane, step = f"{self._each}.team.lane", f"{self._each}.team.size"
            start = lane if start == "0" else f"{start} + {lane}"
        with self._block() as block:
            name = self._variable(loop.index)
            if loop.step is not ir.ONE:
                block.binds.add(TILES)
            is_selective = loop.selection is not TRUE
            self._statements(
                [loops.Branch(loop.selection, loop.body)] if is_selective else loop.body
            )
        advance = f"{name}++" if step == "1" else f"{name} += {step}"
        self._braced(f"for (int64_t {name} = {start}; {name} < {stop}; {advance})", block)

    def _reduce(self, reduce: loops.Reduce) -> None:
        values = self.values
        name = self._totals[reduce] = values.namer.numbered("total")
        kind = "place_total" if len(reduce.results) > 1 else reduce.kind
        kind = {"min": "max", "any": "any_total"}.get(kind, kind)
        values.line(f"gs_{kind}{'_int' if _is_of_integers(reduce) else ''} {name};")
        self._statements(reduce.body)
        if reduce.vector:
            values.line(f"{name}.merge({self._each}.team);")
        for kind, result in reduce.results.items():
            text = _flipped(reduce, f"{name}.result()")
            if "arg" in kind:
                text = f"{name}.{'last' if kind.startswith('last') else 'first'}"
            form, own = values.form_of(result), values.namer.numbered(kind)
            values.line(f"const {form} {own} = {text};")
            values.bind(result, form, own)

    def _add(self, add: loops.Add) -> None:
        values, reduce, given = self.values, add.to, []
        if reduce.kind != "any":
            term = values.text(add.term, SCALAR if _is_of_integers(reduce) else REAL)
            given.append(_flipped(reduce, term))
        if len(reduce.results) > 1:
            given.append(values.text(ir.variable(reduce.first), SCALAR))
        test = "" if add.condition is TRUE else f"if ({values.text(add.condition, SCALAR)}) "
        values.line(f"{test}{self._totals[reduce]}.add({', '.join(given)});")

    def _write(self, write: loops.Write) -> None:
        values, lines = self.values, []
        for place, value, merge in write.stores:
            form = REAL if place.type.kind == "real" else SCALAR
            text = values.text(value, form)
            if not text.isidentifier():
                name = values.namer.numbered("result")
                values.line(f"const {form} {name} = {text};")
                text = name
            element, text = self._element(place), f"{text}[0]" if form == REAL else text
            lines.append(
                f"{element} = {f'gs_merged_{merge}({element}, {text})' if merge else text};"
            )
        for line in lines:
            values.line(f"if ({self._each}.team.lane == 0) {line}")

    def _allocate(self, allocate: loops.Allocate) -> None:
        values, array, (reals, wides) = self.values, allocate.array, self._held
        element, name = element_type(array), values.namer.claim(array.name)
        size = values.text(bounds.product(array.shape), SCALAR)
        values.line(
            f"{element} *const {name} = gs_tile_memory<{element}>({reals}, {wides}, {size});"
        )
        self._held = (reals + 1, wides) if element == "T" else (reals, wides + 1)
        self.tiles.add(self._held)
        values.blocks[-1].known["array", array] = name
        values.blocks[-1].binds.add(TILES)

    def _contract(self, contract: loops.Contract) -> None:
        values = self.values
        sizes = [values.text(x, SCALAR) for x in (contract.rows, contract.columns)]
        given = ", ".join([self._address(contract.first), *sizes])
        name = self._totals[contract] = values.namer.numbered("contraction")
        values.line(f"gs_contraction {name}({given});")
        self._statements(contract.body)
        values.line(f"{name}.close();")

    def _multiply(self, multiply: loops.Multiply) -> None:
        values, given = self.values, []
        for matrix in (multiply.left, multiply.right):
            *strides, flag = (values.text(x, SCALAR) for x in matrix[1:])
            given.append(f"{{{self._address(matrix.first)}, {', '.join(strides)}, bool({flag})}}")
        given.append(values.text(multiply.depth, SCALAR))
        values.line(f"{self._totals[multiply.to]}.multiply({', '.join(given)});")


def _is_of_integers(reduce: loops.Reduce) -> bool:
    return reduce.kind != "any" and reduce.term_type.kind != "real"


def _flipped(reduce: loops.Reduce, text: str) -> str:
    """The least term is the greatest of the negated ones. The lowest integer has no negative."""
    return f"{'~' if _is_of_integers(reduce) else '-'}({text})" if reduce.kind == "min" else text
