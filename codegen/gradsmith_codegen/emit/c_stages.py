"""The statements of the loop IR in C, and what the template shows of an indexed kernel."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..formulas import ir
from ..formulas.ir import Expr, Role
from ..indexed.linear import minus
from ..indexed.model import Array, Check
from ..indexed.plan import Order
from ..indexed.terms import TRUE, conjuncts
from ..loops import statements as loops
from ..loops.kernels import Kernel, reads_of
from ..loops.tiles import offset_of
from ..naming import Namer
from .c_names import RESERVED, local_name
from .c_values import INTEGERS, MASK, NUMBER, REAL, SCALAR, TILES, Values, element_type
from .printer import UNARY
from .statement_writer import StatementWriter

DIRECTIONS = ("forward", "backward", "double_backward")
_ATTRIBUTES = {
    "i": "const int64_t {} = {}.integer;",
    "r": "const double {} = {}.real;",
    "e": "const __auto_type {} = {}.GS_LIKE_T;",
}
_TEMPLATE_NAMES = (
    "V",
    "M",
    "I",
    "frame",
    "part",
    "parts",
    "cuts",
    "attributes",
    "bytes",
    "efforts",
)


@dataclass(frozen=True)
class StageView:
    function: str
    title: str
    lines: list[str]
    serves: str
    is_check: bool
    reads_no_array: bool
    is_banded: bool


@dataclass(frozen=True)
class SlotView:
    array: Array
    role: str
    argument: int
    core: list[int]


class ProgramView:
    def __init__(
        self, direction: str, order: Order, kernel: Kernel, below: Sequence[Array], recurs: bool
    ) -> None:
        """`below` has the tensors whose gradients the order gives.

        If it `recurs`, the one axis of each array is an axis of the launch, and no core axis.
        """
        self.recurs = recurs
        self.direction, self.order, self._kernel = direction, order, kernel
        program = order.kernel
        self._positions = {x.name: below.index(tensor) for x, tensor in order.gradient_of.items()}
        self._arrays = [*kernel.program.inputs, *kernel.program.outputs, *kernel.stored]
        self.has_lanes = bool(kernel.lane_attributes)
        self.faults: list[Check] = []
        self.scratch_count = 0
        axes = [length for array in (*program.inputs, *program.outputs) for length in array.shape]
        self._lengths = [] if recurs else list(dict.fromkeys(axes))
        self.stages = [self._stage(number, stage) for number, stage in enumerate(kernel.stages, 1)]
        self.stored_serves = [self._mask(kernel.serves.get(x, ())) for x in kernel.stored]

    def _mask(self, outputs: Iterable[Array]) -> str:
        return hex(sum(1 << self._positions[x.name] for x in outputs if x.name in self._positions))

    def _values(self, source: str, writes: Sequence[Array], roots: Sequence[Expr]) -> Values:
        arrays = {
            array: f"{'' if array in writes else 'const '}{element_type(array)} *restrict {{}} = "
            f"(void *)frame->arrays[{number}];"
            for number, array in enumerate(self._arrays)
        }
        attributes = {
            node: _ATTRIBUTES[self._kind(node)].format("{}", f"{source}[{number}]")
            for number, node in enumerate((*self.order.attributes, *self._kernel.lane_attributes))
        }
        return Values(Namer([*RESERVED, *_TEMPLATE_NAMES], local_name), arrays, attributes, roots)

    def _stage(self, number: int, stage: loops.Stage) -> StageView:
        roots = [x for statement in loops.flattened(stage.body) for x in loops.values_of(statement)]
        writer = _Writer(self._values("frame->attributes", stage.writes, roots), self.faults)
        writer.stage(stage)
        self.scratch_count = max(self.scratch_count, writer.scratch_count)
        title = ", ".join(array.name for array in stage.writes) or "Checks"
        # A requirement is tested even where subscripts are not.
        is_check = not stage.writes and bool(self.faults and self.faults[-1].subscript)
        lines, reads_none = writer.values.blocks[0].lines, is_check and not reads_of(stage)
        return StageView(
            f"{self.direction}_{number}",
            title,
            lines,
            self._mask(stage.serves),
            is_check,
            reads_none,
            stage.band is not None,
        )

    @property
    def plan_lines(self) -> list[str]:
        values = self._values("attributes", (), [stage.work for stage in self._kernel.stages])
        for number, array in enumerate(self._kernel.stored):
            values.line(f"bytes[{number}] = {_bytes(values, array)};")
        for number, stage in enumerate(self._kernel.stages):
            given = [values.text(stage.work, NUMBER), _cuts(values, stage), str(len(stage.cuts))]
            if stage.scattered:
                given += [values.text(stage.scattered, SCALAR), str(stage.repeats_terms).lower()]
            function = "gs_scatter_effort" if stage.scattered else "gs_effort_of"
            values.line(f"efforts[{number}] = {function}({', '.join(given)});")
        return values.blocks[0].lines

    @property
    def band_count_lines(self) -> list[str]:
        """Empty for a kernel without bands."""
        values = self._values("attributes", (), ())
        for band in {stage.band for stage in self._kernel.stages if stage.band}:
            values.line(f"return {values.text(band.value.stop, SCALAR)};")
        return values.blocks[0].lines

    @property
    def slots(self) -> list[SlotView]:
        program, roles = self.order.kernel, {Role.STATISTIC: "STATISTIC", Role.GRADIENT: "GRADIENT"}
        return [
            SlotView(
                array,
                "INPUT" if number < len(program.inputs) else roles.get(array.role, "OUTPUT"),
                self._positions.get(array.name, 0),
                [self._lengths.index(length) for length in array.shape if not self.recurs],
            )
            for number, array in enumerate((*program.inputs, *program.outputs))
        ]

    @property
    def lengths(self) -> list[tuple[str, int, int]]:
        """With the fields of `gs_length`."""
        return [
            (str(x), x.value, -1)
            if x.op == ir.CONSTANT
            else (str(x) if not x.operands else "?", -1, self.order.attributes.index(x))
            for x in self._lengths
        ]

    @property
    def attribute_kinds(self) -> str:
        return "".join(map(self._kind, self.order.attributes))

    def _kind(self, attribute: Expr) -> str:
        return attribute_kind(attribute, self.recurs)

    @staticmethod
    def message(check: Check) -> str:
        return check.message.replace("{}", "%lld") if check.subscript else check.message


def attribute_kind(attribute: Expr, recurs: bool) -> str:
    """Its letter in `gs_kernel.attributes`."""
    return "i" if not _is_real(attribute) else "e" if recurs else "r"


def _is_real(node: Expr) -> bool:
    return node.type.kind == "real"


def _bytes(values: Values, array: Array) -> str:
    lengths = [values.text(length, SCALAR) for length in array.shape]
    return f"GS_BYTES({', '.join([element_type(array), *(lengths or ['1'])])})"


def _cuts(values: Values, stage: loops.Stage) -> str:
    cuts = ", ".join(
        f"{{{values.text(x.length, SCALAR)}, {values.text(x.granule, SCALAR)}}}" for x in stage.cuts
    )
    return f"(const gs_cut[]){{{cuts}}}" if cuts else "0"


class _Writer(StatementWriter):
    def __init__(self, values: Values, faults: list[Check]) -> None:
        super().__init__(values)
        self._faults = faults
        self._origins: dict[loops.Reduce, str] = {}
        self._is_interior = False
        self.scratch_count = 0

    def stage(self, stage: loops.Stage) -> None:
        values = self.values
        self._start(stage)
        if stage.band:
            values.bind(stage.band, SCALAR, "frame->band")
        if stage.cuts:
            cuts, count = _cuts(values, stage), len(stage.cuts)
            values.line(f"gs_range cuts[{count}];")
            values.line(f"gs_cut_part({cuts}, {count}, part, parts, cuts);")
        for number, cut in enumerate(stage.cuts):
            start, stop = (self._variable(index) for index in (cut.start, cut.stop) if index)
            values.line(
                f"const int64_t {start} = cuts[{number}].start, {stop} = cuts[{number}].stop;"
            )
        self._statements(stage.body)

    def _loop(self, loop: loops.Loop) -> None:
        values = self.values
        start, stop, step = (values.text(x, SCALAR) for x in (*loop.span, loop.step))
        if loop.selection is not TRUE or loop.rows:
            self._selective_loop(loop, start, stop)
            return
        with self._block() as block:
            name = self._variable(loop.index)
            step = "GS_LANES" if loop.is_vector else step
            advance = f"{name}++" if step == "1" else f"{name} += {step}"
            if loop.step is not ir.ONE:
                block.binds.add(TILES)
            if loop.is_vector:
                block.vector, block.count = loop.index, values.namer.claim("lanes")
                lanes = f"GS_LANES_AT({name})" if loop.is_hot else f"gs_lanes_left({name}, {stop})"
                values.line(f"const int64_t {block.count} = {lanes};")
            self._statements(loop.body)
        if loop.is_hot:
            self._braced(f"GS_FOR_WHOLE_VECTORS_FIRST({name}, {start}, {stop})", block)
        else:
            self._braced(f"for (int64_t {name} = {start}; {name} < {stop}; {advance})", block)

    def _open_outermost_step(self, name: str, is_nested: bool) -> None:
        self.values.line(f"if (gs_must_return(frame, {0 if is_nested else name})) return;")

    def _selective_loop(self, loop: loops.Loop, start: str, stop: str) -> None:
        """It lists the iterations first. No jump then hangs on the data, so their reads overlap."""
        values, chosen = self.values, self.values.namer.claim("chosen")
        with self._block() as batch:
            with self._block() as choosing:
                name = self._variable(loop.index)
                tests = [values.code(values.lowered(x), SCALAR) for x in conjuncts(loop.selection)]
                test = " & ".join(code.at_least(UNARY) for code in tests) or "true"
                values.line(f"gs_select(&{chosen}, {name}, {test});")
            self._braced(f"GS_FOR_CANDIDATES({name}, {chosen})", choosing)
            if loop.rows:
                with self._block() as fetching:
                    name = self._variable(loop.index)
                    for row in map(values.lowered, loop.rows):
                        place = (offset_of(row), row.value.array.shape[-1])
                        given = ", ".join(values.text(x, SCALAR) for x in place)
                        values.line(f"gs_prefetch({values.pointer(row.value.array)}, {given});")
                self._braced(f"GS_FOR_SELECTED({name}, {chosen})", fetching)
            with self._block() as block:
                name = self._variable(loop.index)
                self._statements(loop.body)
            self._braced(f"GS_FOR_SELECTED({name}, {chosen})", block)
        self._braced(f"GS_FOR_SELECTIONS({chosen}, {start}, {stop})", batch)

    def _test(self, condition: Expr) -> str:
        if not self.values.varies(condition):
            return super()._test(condition)
        return f"gs_any({self._live(condition)})"

    def _live(self, condition: Expr, is_limited: bool = True) -> str:
        """The lanes in which it holds."""
        masks = [f"gs_first_lanes({self.values.blocks[-1].count})"] if is_limited else []
        if condition is not TRUE:
            mask = self.values.text(condition, MASK)
            masks.append(f"({mask})" if masks and not mask.isidentifier() else mask)
        return " & ".join(masks) or "gs_splat_mask(1)"

    def _interior(self, interior: loops.Interior) -> None:
        values = self.values
        tests = [values.text(x, SCALAR) for x in conjuncts(interior.condition)]
        with self._block() as inside:
            inside.count, self._is_interior = "GS_LANES", True
            self._statements(interior.body)
            self._is_interior = False
        with self._block() as border:
            self._statements(interior.otherwise)
        test = " && ".join([f"{border.count} == GS_LANES", *tests])
        self._braced(f"if (GS_LIKELY({test}))", inside, border)

    def _scratch(self) -> int:
        self.scratch_count += 1
        return self.scratch_count - 1

    def _reduce(self, reduce: loops.Reduce) -> None:
        values, family = self.values, _family(reduce)
        start = self._origins[reduce] = values.text(reduce.span.start, SCALAR)
        name = self._totals[reduce] = values.namer.numbered(
            "terms" if family == "sort" else "total"
        )
        if family == "sort":
            most = values.text(minus(reduce.span.stop, reduce.span.start), SCALAR)
            values.line(f"gs_terms {name} = gs_open_sort(frame, {self._scratch()}, {most});")
            values.line(f"if (!{name}.items) return;")
        else:
            values.line(f"gs_{family}_total {name} = gs_open_{family}();")
        self._statements(reduce.body)
        if family == "sort":
            is_integer = str(reduce.term_type.kind != "real").lower()
            needed = values.text(reduce.needed, SCALAR)
            values.line(f"gs_close_sort(frame, {name}, {needed}, {is_integer});")
            values.bind(reduce.results["sort"], SCALAR, name)
            return
        if reduce.vector:
            along = f", {str(reduce.vector == reduce.first).lower()}" if "place" in family else ""
            values.line(f"gs_merge_{family}(&{name}{along});")
        for kind, result in reduce.results.items():
            if "arg" in kind:
                text = (
                    f"gs_places({name}.{'last' if kind.startswith('last') else 'first'}, {start})"
                )
            else:
                text = _flipped(reduce, f"gs_close_{family}(&{name})")
            form = values.form_of(result)
            if form == SCALAR:
                text = f"{text}[0] != 0" if result.is_condition else f"gs_lane({text}, 0)"
            own = values.namer.numbered(kind)
            values.line(f"const {form} {own} = {text};")
            values.bind(result, form, own)

    def _add(self, add: loops.Add) -> None:
        values, reduce = self.values, add.to
        family, is_real = _family(reduce), reduce.term_type.kind == "real"
        given = [f"&{self._totals[reduce]}", self._live(add.condition, bool(reduce.vector))]
        if family != "any":
            given.append(_flipped(reduce, values.text(add.term, REAL if is_real else INTEGERS)))
        position = values.text(ir.variable(reduce.first), SCALAR)
        if family == "sort":
            given += [position, "GS_LANES" if reduce.vector else "1"]
            family += "" if is_real else "_int"
        elif "place" in family:
            origin = self._origins[reduce]
            given.append(position if origin == "0" else f"{position} - ({origin})")
        elif family == "sum" and self._is_interior:
            family = "to_run"
        values.line(f"gs_add_{family}({', '.join(given)});")

    def _write(self, write: loops.Write) -> None:
        values, is_vector = self.values, bool(self.values.blocks[-1].vector)
        texts = []
        for store in write.stores:
            value = values.lowered(store.value)
            value = ir.as_number(value) if is_vector else value
            form = REAL if _is_real(store.place) else INTEGERS if is_vector else SCALAR
            text = values.text(value, form)
            if len(write.stores) > 1 or (
                form == REAL and not is_vector and not text.isidentifier()
            ):
                name = values.namer.numbered("result")
                values.line(f"const {form} {name} = {text};")
                text = name
            texts.append(f"{text}[0]" if form == REAL and not is_vector else text)
        for (place, _, merge), text in zip(write.stores, texts, strict=True):
            kind = f"GS_MERGE_{(merge or '').upper()}"
            suffix = "" if _is_real(place) else "_each"
            if is_vector:
                offset, pointer = (
                    offset_of(values.lowered(place)),
                    values.pointer(place.value.array),
                )
                spacing = values.spacing(offset)
                given = [pointer, *(spacing or [values.text(offset, INTEGERS)])]
                if merge:
                    given += [self._live(write.condition), text, kind]
                    values.line(f"gs_merge{suffix}{'' if spacing else '_at'}({', '.join(given)});")
                else:
                    values.line(
                        f"gs_put{suffix}({', '.join([*given, values.blocks[-1].count, text])});"
                    )
                continue
            element = self._element(place)
            if merge:
                text = f"gs_merged{'_int' if suffix else ''}({kind}, {element}, {text})"
            values.line(f"{element} = {text};")

    def _allocate(self, allocate: loops.Allocate) -> None:
        values, array = self.values, allocate.array
        size, name = _bytes(values, array), values.namer.claim(array.name)
        memory = f"gs_tile_memory(frame, {self._scratch()}, {size})"
        values.line(f"{element_type(array)} *const {name} = {memory};")
        values.line(f"if (!{name}) return;")
        values.blocks[-1].known["array", array] = name
        values.blocks[-1].binds.add(TILES)

    def _contract(self, contract: loops.Contract) -> None:
        values = self.values
        sizes = [values.text(x, SCALAR) for x in (contract.rows, contract.columns)]
        given = ", ".join([str(self._scratch()), self._address(contract.first), *sizes])
        name = self._totals[contract] = values.namer.numbered("contraction")
        values.line(f"gs_contraction {name} = {{{given}}};")
        self._statements(contract.body)
        values.line(f"gs_close_contraction(&{name});")

    def _multiply(self, multiply: loops.Multiply) -> None:
        values, matrices = self.values, []
        for matrix in (multiply.left, multiply.right):
            strides = [values.text(x, SCALAR) for x in (matrix.row_stride, matrix.column_stride)]
            matrices.append(f"(gs_matrix){{{self._address(matrix.first)}, {', '.join(strides)}}}")
        flags = [
            values.text(matrix.is_masked, SCALAR) for matrix in (multiply.left, multiply.right)
        ]
        given = [
            f"&{self._totals[multiply.to]}",
            *matrices,
            values.text(multiply.depth, SCALAR),
            *flags,
        ]
        values.line(f"if (!gs_multiply(frame, {', '.join(given)})) return;")

    def _fail(self, fail: loops.Fail) -> None:
        shown = [self.values.text(x, SCALAR) for x in (fail.subscript, fail.length)]
        self.values.line(f"frame->services->fail(frame, {len(self._faults)}, {', '.join(shown)});")
        self.values.line("return;")
        self._faults.append(fail.check)


def _family(reduce: loops.Reduce) -> str:
    """Which total of gs_totals.h it needs. The least term is the greatest of the negated ones."""
    if reduce.kind in ("any", "sort"):
        return reduce.kind
    family = "place" if len(reduce.results) > 1 else "max" if reduce.kind == "min" else reduce.kind
    return family if reduce.term_type.kind == "real" else f"{family}_int"


def _flipped(reduce: loops.Reduce, text: str) -> str:
    if reduce.kind != "min":
        return text
    return f"-({text})" if reduce.term_type.kind == "real" else f"gs_invert_each({text})"
