"""The expressions of the loop IR in C. Each is computed in the outermost block that can hold it.

A real is always a vector, `V`. An integer or a condition is a scalar unless it differs from lane to
lane; it is then an `I` or a mask, `M`. An integer that grows evenly along the lanes is kept as the
scalar of the first lane for as long as it can be.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from ..formulas import ir
from ..formulas.draws import DRAWS
from ..formulas.ir import Expr, Index, Role
from ..formulas.primitives import noun_for
from ..indexed import bounds
from ..indexed.linear import slope
from ..indexed.model import COUNTER, NAN, READ, Array
from ..indexed.traits import is_integer, is_static
from ..loops.statements import LANES, LOCAL, Builtin
from ..loops.tiles import offset_of
from ..naming import Namer
from ..targets import c
from .c_passes import c_constant
from .printer import ATOM, UNARY, Code, with_operator

NUMBER, REAL, SCALAR, INTEGERS, MASK = "double", "V", "int64_t", "I", "M"
_BITS = "gs_word_pair"  # of a draw
TILES = "tiles"  # what a block binds if a tile may have changed since the block around it began

_LONGEST_INLINE = 48
_LOWEST = ir.integer(-(2**63))
PLAIN_ARITHMETIC = ("add", "subtract", "multiply", "negative")
_CONNECTIVES = {"logical_and": "({} && {})", "logical_or": "({} || {})", "logical_not": "!{}"}
_ELEMENT_TYPES = {"float32": "float", "float64": "double", "int32": "int32_t", "int64": "int64_t"}


def element_type(array: Array) -> str:
    dtype = array.type.dtype
    return _ELEMENT_TYPES.get(dtype or "", "uint8_t" if dtype else "T")


@dataclass
class Block:
    binds: set[object] = field(default_factory=set)  # indices, locals, and TILES
    vector: Index | None = None
    count: str = ""  # how many lanes lie within the vector loop's range
    lines: list[str] = field(default_factory=list)
    known: dict[tuple[str, object], str] = field(default_factory=dict)


class Values:
    def __init__(
        self,
        namer: Namer,
        arrays: Mapping[Array, str],
        attributes: Mapping[Expr, str],
        roots: Iterable[Expr],
    ) -> None:
        """The mappings give the declaration of each, with {} for its name."""
        self.namer, self._arrays, self._attributes = namer, arrays, attributes
        self.blocks = [Block({TILES})]
        roots = list(roots)
        self._lowered = ir.rewrite(roots, c.lower)
        nodes = ir.walk(self._lowered[root] for root in roots)
        self._readers = Counter(operand for node in nodes for operand in node.operands)
        self._readers.update(self._lowered[root] for root in roots)
        self.labels: Mapping[Expr, str] = {}
        self.changing: Container[Array] = ()  # arrays that count as tiles
        self._needs: dict[Expr, frozenset[object]] = {}

    def line(self, text: str) -> None:
        self.blocks[-1].lines.append(text)

    def bind(self, node: Expr, form: str, text: str) -> None:
        self.blocks[-1].binds.add(node.value)
        self.blocks[-1].known[form, node] = text

    def varies(self, node: Expr) -> bool:
        return self.blocks[-1].vector in node.indices

    def form_of(self, node: Expr) -> str:
        if node.type.kind == "real":
            return REAL
        return SCALAR if not self.varies(node) else MASK if node.is_condition else INTEGERS

    def lowered(self, root: Expr) -> Expr:
        return self._lowered.get(root, root)

    def text(self, root: Expr, form: str) -> str:
        """For the expression of a statement."""
        root = self.lowered(root)
        # Those that get a name come first, which keeps a long formula off the stack.
        for node in ir.walk([root])[:-1:64]:
            if node.type.kind == "real" and not self._is_number(node):
                self._readers[node] += 1
                self.code(node, REAL)
        return self.code(root, form).text

    def pointer(self, array: Array) -> str:
        return self._recalled(("array", array)) or self._declared(
            ("array", array), array.name, self._arrays[array]
        )

    def _declared(self, key: tuple[str, object], stem: str, declaration: str) -> str:
        name = self.blocks[0].known[key] = self.namer.claim(stem)
        self.blocks[0].lines.append(declaration.format(name))
        return name

    def _recalled(self, key: tuple[str, object]) -> str | None:
        return next((x.known[key] for x in reversed(self.blocks) if key in x.known), None)

    def _needed(self, root: Expr) -> frozenset[object]:
        for node in ir.walk([root], stop_at=self._needs):
            if node not in self._needs:
                own = {node.value} if node.op in (LOCAL, COUNTER, ir.VARIABLE) else set()
                if node.op == READ and (not node.value.fill or node.value.array in self.changing):
                    own = {TILES}
                self._needs[node] = frozenset(own).union(
                    *map(self._needs.__getitem__, node.operands)
                )
        return self._needs[root]

    @contextmanager
    def _hoisted(self, node: Expr) -> Iterator[bool]:
        blocks, needs = self.blocks, self._needed(node)
        depth = max((k for k, block in enumerate(blocks) if block.binds & needs), default=0)
        self.blocks = blocks[: depth + 1]
        yield depth + 1 < len(blocks)
        self.blocks = blocks

    def code(self, node: Expr, form: str) -> Code:
        if name := self._recalled((form, node)):
            return Code(name)
        writers: dict[str, Callable[[Expr], Code]] = {
            NUMBER: self._number,
            REAL: self._real,
            SCALAR: self._scalar,
            INTEGERS: self._integers,
            MASK: self._mask,
            _BITS: self._bits,
        }
        with self._hoisted(node) as is_hoisted:
            code = writers[form](node)
            is_shared = is_hoisted or self._readers[node] > 1 or len(code.text) > _LONGEST_INLINE
            is_trivial = not node.operands and node.op != READ
            # The compiler hoists plain integer arithmetic by itself, and it reads better in place.
            is_trivial |= (
                form == SCALAR and node.op in PLAIN_ARITHMETIC and len(code.text) < _LONGEST_INLINE
            )
            is_shared |= node in self.labels or (form == SCALAR and node.op == "floor_divide")
            if is_trivial or not is_shared or code.text.isidentifier():
                return code
            stem = f"{node.value.array.name}_at" if node.op == READ else noun_for(node)
            label = self.labels.get(node)
            name = self.namer.claim(label) if label else self.namer.numbered(stem)
            self.blocks[-1].known[form, node] = name
            kind = "bool" if form == SCALAR and node.is_condition else form
            self.line(f"const {kind} {name} = {code.text};")
        return Code(name)

    def _call(self, function: str, form: str, operands: Iterable[Expr]) -> Code:
        return Code(f"{function}({', '.join(self.code(x, form).text for x in operands)})")

    def _leaf(self, node: Expr) -> Code:
        if node.op == ir.CONSTANT:
            if node.is_condition:
                return Code("true" if node.value else "false")
            return Code("INT64_MIN") if node is _LOWEST else c_constant(node.value)
        if node is LANES:
            return Code("GS_LANES")
        stem = f"has_{node.value}" if node.op == ir.GIVEN else node.value.replace(" ", "_")
        key = "attribute", node
        return Code(self._recalled(key) or self._declared(key, stem, self._attributes[node]))

    def _is_number(self, node: Expr) -> bool:
        """Sums and products of attributes and constants stay in double precision."""
        if self._needed(node) or not is_static(node):
            return False
        if not node.operands or node.op == "real" or is_integer(node):
            return True
        return node.op in PLAIN_ARITHMETIC and all(map(self._is_number, node.operands))

    def _number(self, node: Expr) -> Code:
        if node.op == "real" or (is_integer(node) and node.op != ir.CONSTANT):
            value = node.operands[0] if node.op == "real" else node
            return Code(f"(double){self.code(value, SCALAR).at_least(UNARY)}", UNARY)
        if not node.operands:
            return self._leaf(node)
        return with_operator(node, [self.code(operand, NUMBER) for operand in node.operands])

    def _real(self, node: Expr) -> Code:
        if node.op == "real" and not node.operands[0].operands and is_static(node):
            return self._call("gs_const", SCALAR, node.operands)  # a double would round it
        if self._is_number(node):
            return self._call("gs_const", NUMBER, [node])
        if node.op == "real":
            return self.code(node.operands[0], REAL)
        if node.op == "where":
            return self._choice(node, REAL)
        if node.op == "int":
            return self._call("gs_whole", REAL, node.operands)
        if is_integer(node):
            if not self.varies(node):
                return self._call("gs_const", SCALAR, [node])
            return self._call("gs_as_reals", INTEGERS, [node])
        if node.op == READ:
            return self._read(node, REAL)
        if node.op in DRAWS:
            seed, call, *counters = node.operands
            bits = ir.call("key", seed, call)
            for counter in counters:  # each step is a node, so that it leaves the loops that it can
                bits = ir.call("threefry", bits, counter)
            return self._call(c.function_name(node), _BITS, [bits])
        operands = [self.code(operand, REAL) for operand in node.operands]
        if node.op in c.OPERATORS:
            return with_operator(node, operands)
        return Code(f"{c.function_name(node)}({', '.join(code.text for code in operands)})")

    def _bits(self, node: Expr) -> Code:
        if node.op == "key":
            return Code(f"gs_key({self.code(node.operands[0], _BITS).text}, {node.operands[1]})")
        if node.op == "threefry":
            return self._call("gs_threefry", _BITS, node.operands)
        if self.varies(node):
            return self._call("gs_word_pair_each", INTEGERS, [node])
        return self._call("gs_splat_word_pair", SCALAR, [node])

    def _skipping_draw(self, node: Expr) -> Code:
        """A choice by attributes, such as whether to drop out, must not pay for its other side."""
        test, name = self.code(node.operands[0], SCALAR).text, self.namer.numbered("choice")
        sides = []
        for side in node.operands[1:]:
            outer = self.blocks[-1]
            self.blocks.append(Block(set(outer.binds), outer.vector, outer.count))
            self.line(f"{name} = {self.code(side, REAL).text};")
            sides.append([f"    {line}" for line in self.blocks.pop().lines])
        lines = [f"{REAL} {name};", f"if ({test}) {{", *sides[0], "} else {", *sides[1], "}"]
        self.blocks[-1].lines += lines
        self.blocks[-1].known[REAL, node] = name
        return Code(name)

    def _choice(self, node: Expr, form: str) -> Code:
        is_fixed = form == REAL and not self._needed(node.operands[0])
        if is_fixed and any(x.op in DRAWS for x in ir.walk(node.operands[1:])):
            return self._skipping_draw(node)
        test, (a, b) = node.operands[0], (self.code(x, form).text for x in node.operands[1:])
        if form == SCALAR or not self.varies(test):
            return Code(f"({self.code(test, SCALAR).text} ? {a} : {b})")
        function = "gs_where" if form == REAL else "gs_where_each"
        return Code(f"{function}({self.code(test, MASK).text}, {a}, {b})")

    def _scalar(self, node: Expr) -> Code:
        if not node.operands and node.op != READ:
            return self._leaf(node)
        if node.op == READ:
            return self._read(node, SCALAR)
        if node.op == "where":
            return self._choice(node, SCALAR)
        if node.op == "int":
            return Code(f"gs_int({self.code(node.operands[0], REAL).at_least(ATOM)}[0])")
        if node.op in ir.COMPARISONS and not all(map(is_integer, node.operands)):
            sides = [Code(f"{self.code(x, REAL).at_least(ATOM)}[0]") for x in node.operands]
            return with_operator(node, sides)
        operands = [self.code(operand, SCALAR) for operand in node.operands]
        if node.op in _CONNECTIVES:
            binding = UNARY if node.op == "logical_not" else 0
            return Code(_CONNECTIVES[node.op].format(*(x.at_least(binding) for x in operands)))
        if node.op in (*PLAIN_ARITHMETIC, *ir.COMPARISONS):
            return with_operator(node, operands)
        suffix = "" if isinstance(node.value, Builtin) else "_int"
        return Code(f"gs_{node.op}{suffix}({', '.join(code.text for code in operands)})")

    def _stride(self, node: Expr) -> Expr | None:
        vector = self.blocks[-1].vector
        return slope(node, vector) if vector else ir.ZERO

    def _integers(self, node: Expr) -> Code:
        if (stride := self._stride(node)) is not None:
            return self._call("gs_ramp", SCALAR, [node, stride])
        if node.op == READ:
            return self._read(node, INTEGERS)
        if node.op == "where":
            return self._choice(node, INTEGERS)
        if node.op == "int":
            return self._call("gs_int_each", REAL, node.operands)
        return self._call(f"gs_{node.op}_each", INTEGERS, node.operands)

    def _mask(self, node: Expr) -> Code:
        if not self.varies(node):
            return self._call("gs_splat_mask", SCALAR, [node])
        if node.op == READ:
            return Code(f"gs_not_equal_each({self._read(node, INTEGERS).text}, gs_ramp(0, 0))")
        if pattern := c.MASK_OPERATORS.get(node.op):
            return Code(
                pattern.format(*(self.code(x, MASK).at_least(UNARY) for x in node.operands))
            )
        if not all(map(is_integer, node.operands)):
            return with_operator(node, [self.code(operand, REAL) for operand in node.operands])
        a, b = node.operands
        strides = self._stride(a), self._stride(b)
        if node.op in ("less", "less_equal") and set(strides) == {ir.ZERO, ir.ONE}:
            if strides[0] is ir.ONE:
                return self._call(f"gs_lanes_{node.op}", SCALAR, [a, b])
            opposite = "less" if node.op == "less_equal" else "less_equal"
            return Code(f"~{self._call(f'gs_lanes_{opposite}', SCALAR, [b, a]).text}", UNARY)
        if node.op in ("less", "less_equal") and None not in strides and ir.ZERO in strides:
            function = f"gs_ramp_{node.op}"
            return self._call(function, SCALAR, filter(None, [a, strides[0], b, strides[1]]))
        return self._call(f"gs_{node.op}_each", INTEGERS, node.operands)

    def _read(self, node: Expr, form: str) -> Code:
        """Only where a subscript cannot be shown to be in range is it tested."""
        array, fill = node.value.array, node.value.fill
        pairs = zip(node.operands, array.shape, strict=True) if fill else ()
        unsure = [pair for pair in pairs if not bounds.is_within(*pair)]
        if fill is NAN and (form != REAL or array.role in (Role.STORED, Role.STATISTIC)):
            fill = ir.ZERO
        tests = [
            self._call("gs_is_within", SCALAR, x).text for x in unsure if not self.varies(x[0])
        ]
        if not self.varies(node):
            element = f"{self.pointer(array)}[{self.code(offset_of(node), SCALAR).text}]"
            if tests and fill:
                element = f"({' && '.join(tests)} ? {element} : {self._leaf(fill).text})"
            if form == REAL:
                return Code(f"gs_const({element})")
            return (
                Code(f"(int64_t){element}", UNARY) if array.type.dtype == "int32" else Code(element)
            )
        varying = [pair for pair in unsure if self.varies(pair[0])]
        return self._fetch(node, form, tests, varying, fill or ir.ZERO)

    def _fetch(
        self, node: Expr, form: str, tests: list[str], unsure: list[tuple[Expr, Expr]], fill: Expr
    ) -> Code:
        """`tests` are those of the subscripts that are the same in every lane."""
        pointer, count = self.pointer(node.value.array), self.blocks[-1].count
        strides = [self._stride(x) for x in (offset_of(node), *(pair[0] for pair in unsure))]
        if form == REAL and None not in strides and len(unsure) < 2:
            given = [pointer, *self.spacing(offset_of(node)), count]
            for subscript, length in unsure:
                given += [*self.spacing(subscript), self.code(length, SCALAR).text]
                given.append(self.code(fill, REAL).text)
            text = f"gs_fetch{'_padded' if unsure else ''}({', '.join(given)})"
            otherwise = self.code(fill, REAL).text if tests else ""
            return Code(f"({' && '.join(tests)} ? {text} : {otherwise})" if tests else text)
        masks = [f"gs_splat_mask({' && '.join(tests)})"] if tests else []
        for subscript, length in unsure:
            lanes = self.code(subscript, INTEGERS).text
            masks.append(f"gs_within_each({lanes}, {self.code(length, SCALAR).text})")
        mask = " & ".join([f"gs_first_lanes({count})", *masks])
        suffix = "" if form == REAL else "_each"
        if strides[0] is not None and form != REAL and not masks:
            return Code(
                f"gs_fetch_each({pointer}, {', '.join(self.spacing(offset_of(node)))}, {count})"
            )
        # What is the same in every lane moves the pointer, so the rest may leave a loop.
        shared, own = (
            offset_of(
                ir.with_operands(
                    node, [x if self.varies(x) == side else ir.ZERO for x in node.operands]
                )
            )
            for side in (False, True)
        )
        if shared is not ir.ZERO:
            pointer = f"GS_MOVED({pointer}, {self.code(shared, SCALAR).text})"
        offsets = self.code(own, INTEGERS).text
        return Code(
            f"gs_gather{suffix}({pointer}, {offsets}, {mask}, {self.code(fill, form).text})"
        )

    def spacing(self, node: Expr) -> list[str]:
        """An integer in the first lane and its stride, or nothing if it is not evenly spaced."""
        stride = self._stride(node)
        return [self.code(x, SCALAR).text for x in (node, stride)] if stride else []
