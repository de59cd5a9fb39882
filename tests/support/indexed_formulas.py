"""Seeded random indexed formulas. Each family has the outline of a real op, filled at random."""

import itertools
import random
from dataclasses import dataclass, replace

import yaml

LENGTHS = "NMDKE"
PADS = (0, 0, 1.5, "edge", "reflect", "wrap")
REDUCTIONS = ("sum", "sum", "sum", "mean", "prod", "max", "min", "logsumexp", "norm")
UNARY = (
    *("sin(§)", "tanh(§)", "sigmoid(§)", "silu(§)", "exp(cos(§))", "square(tanh(§))", "-§"),
    *("log(1 + §**2)", "rsqrt(§**2 + 1)", "abs(§)", "relu(§)", "clip(§, -1, 1)", "gain * §"),
)
BINARY = (
    *("§ + §", "§ - §", "§ * §", "§ * §", "§ * §", "§ / (1 + §**2)"),
    *("max(§, §)", "minimum(§, §)", "logaddexp(§, §)"),
)
# The side that is not taken is NaN or infinite.
GUARDED = (
    "log({0}) * {1} if {0} > 0.25 else {1}",
    "where({0} <= 0.25, 0, sqrt({0}) * {1})",
    "{1} / {0} if abs({0}) > 0.25 else {0}",
    "{1} if {0} > 0 and log({0}) > -1.1 else -{1}",
)
INTEGER = (
    *("§ + §", "§ - §", "§ * §", "§ // §", "§ % §", "§ & §", "§ | §", "§ ^ §", "§ << §", "§ >> §"),
    *("min(§, §)", "max(§, §)", "abs(§)", "-§", "§ * 6364136223846793005", "§ // 2", "§ % 3"),
)


@dataclass(frozen=True)
class Index:
    """A subscript for an axis of this length. A loose one may fall outside it."""

    text: str
    length: str
    is_loose: bool = False

    def __str__(self):
        return self.text


@dataclass
class Table:
    """A tensor or a defined name. It `holds` reals, integers, or subscripts for an axis."""

    name: str
    axes: tuple
    pad: tuple
    holds: str = "real"  # or integer, index, offsets, position
    into: str = ""
    is_optional: bool = False

    @property
    def is_integer(self):
        return self.holds in ("integer", "index", "offsets")

    def __getitem__(self, subscripts):
        return f"{self.name}[{', '.join(map(str, subscripts))}]" if subscripts else self.name


class Formula:
    """A scope is a list of the indices that are bound."""

    def __init__(self, name, family, dtype, rng):
        self.name, self.dtype, self.rng = name, dtype, rng
        self.tensors, self.names, self.outputs, self.lines = [], [], [], []
        self.lengths = set()
        # The lengths of each nest of loops; and the same without the `segment` of a scatter.
        self.nests, self.linear_nests = [], []
        self._serials, self.segment = itertools.count(), None
        self.orders = rng.choice([1, 2])
        self.keys, self.state_pads = {}, {}  # of a recurrence
        family(self)

    def chance(self, probability):
        return self.rng.random() < probability

    def index(self, length=None):
        length = length or self.rng.choice(LENGTHS)
        self.lengths.add(length)
        return Index(f"{'ijkpqr'[next(self._serials) % 6]}{next(self._serials) // 2}", length)

    def indices(self, fewest, most, lengths=LENGTHS):
        return [self.index(self.rng.choice(lengths)) for _ in range(self.rng.randint(fewest, most))]

    def some(self, scope, most=3):
        """The innermost index, most of the time, and some others, in any order."""
        chosen = [x for x in scope if self.chance(0.85 if x is scope[-1] else 0.6)][-most:]
        return self.rng.sample(chosen, len(chosen))

    def fill(self, template, part):
        head, *rest = template.split("§")
        return f"({head}{''.join(part() + text for text in rest)})"

    def _fitting(self, tables, subscripts, holds, into=""):
        return [
            table
            for table in tables
            if (table.holds, table.into, table.is_optional) == (holds, into, False)
            and table.axes == tuple(x.length for x in subscripts)
            and all(m is not None for m, x in zip(table.pad, subscripts, strict=True) if x.is_loose)
        ]

    def read(self, subscripts, holds="real", into="", is_optional=False):
        """An element of a tensor, which is added to the arguments if none fits."""
        fitting = self._fitting(self.tensors, subscripts, holds, into)
        if fitting and not is_optional and self.chance(0.7):
            return self.rng.choice(fitting)[subscripts]
        modes = PADS if holds == "real" else [mode for mode in PADS if mode != 1.5]
        constant = self.rng.choice(modes[:3])
        pad = [self.rng.choice([constant, *modes[-3:]]) if x.is_loose else None for x in subscripts]
        if any(x.is_loose for x in subscripts) and self.chance(0.5):
            pad = [self.rng.choice(modes)] * len(pad)
        axes = tuple(x.length for x in subscripts)
        name = f"{'x' if holds in ('real', 'position') else 'n'}{len(self.tensors)}"
        self.tensors.append(Table(name, axes, tuple(pad), holds, into, is_optional))
        return self.tensors[-1][subscripts]

    def define(self, scope, expression, holds="real"):
        pad = tuple("defined" if x.is_loose else None for x in scope)
        table = Table(f"a{len(self.names)}", tuple(x.length for x in scope), pad, holds)
        self.names.append(table)
        self._line(table, scope, expression)
        return table

    def output(self, scope, expression, holds="real", axes=None):
        axes = axes or tuple(x.length for x in scope)
        self.outputs.append(Table(f"out{len(self.outputs)}", axes, (None,) * len(axes), holds))
        self._line(self.outputs[-1], scope, expression)
        return self.outputs[-1]

    def _line(self, table, scope, expression):
        self.lines.append(f"{table[scope]} = {expression}")
        self.nest(scope)

    def nest(self, scope):
        self.nests.append([x.length for x in scope])
        self.linear_nests.append([x.length for x in scope if x is not self.segment])

    def moved(self, x, scope):
        """A subscript made from `x`."""
        other = self.rng.choice(scope)
        if not x.is_loose and self.chance(0.4):
            inside = [f"{x.length} - 1 - {x}", f"{x} // 2", f"({x} + {other}) % {x.length}"]
            return replace(x, text=self.rng.choice([*inside, f"max({x} - 1, 0)"]))
        outside = [f"{x} + 1", f"{x} - 2", f"{x} + shift", f"2 * {x} - 1", f"{x} - {other}"]
        return Index(self.rng.choice([*outside, f"{x} + {other} - 1"]), x.length, True)

    def gathered(self, scope, length=None):
        """A subscript that comes from data."""
        length = self.index(length).length
        match self.rng.randrange(6):
            case 0:
                place = self.read(self.some(scope, 2), "position", length)
                text = self.rng.choice([f"int({place})", f"int(floor({place})) + 1"])
                return Index(text, length, True)
            case 1:
                return Index(self.read(self.some(scope, 2), "integer"), length, True)
            case 2:
                return Index(f"({self.integer(scope, 1)}) % {length}", length)
        return Index(self.read(self.some(scope, 2), "index", length), length)

    def leaf(self, scope):
        for table in self.rng.sample(self.names, len(self.names)):
            choices = ([x for x in scope if x.length == axis] for axis in table.axes)
            subscripts = [self.rng.choice(xs or [Index("", "")]) for xs in choices]
            if self._fitting([table], subscripts, "real") and self.chance(0.4):
                return table[subscripts]
        subscripts = self.some(scope)
        if subscripts and self.chance(0.3):
            at = self.rng.randrange(len(subscripts))
            moved = self.chance(0.6)
            subscripts[at] = self.moved(subscripts[at], scope) if moved else self.gathered(scope)
        elif len(subscripts) == 1 and self.chance(0.15):
            subscripts.append(self.rng.choice([*subscripts, Index("1", "3")]))
        if self.chance(0.06):
            element = self.read(subscripts, is_optional=True)
            return f"(0.5 if {self.tensors[-1].name} is None else {element})"
        return self.read(subscripts)

    def real(self, scope, depth=1, of=None):
        """An expression, which uses the expression `of` if there is one."""
        first = [of] if of else []

        def part():
            return first.pop() if first else self.real(scope, depth - 1)

        roll = self.rng.random()
        if depth <= 0 or roll < 0.15:
            return of or self.leaf(scope)
        if roll < 0.35:
            return self.fill(self.rng.choice(UNARY), part)
        if roll < 0.65:
            return self.fill(self.rng.choice(BINARY), part)
        if roll < 0.73:
            return f"({part()} if {self.condition(scope)} else {part()})"
        if roll < 0.81:
            other = part()
            return f"({self.rng.choice(GUARDED).format(self.read(self.some(scope)), other)})"
        if roll < 0.86:
            return f"({part()} * ({self.integer(scope, 1)} % 3))"
        if len(scope) > 3:
            return part()
        return f"({part()} + {self.reduction(scope, depth=depth - 1)})"

    def integer(self, scope, depth):
        if depth > 0 and self.chance(0.8):
            if self.chance(0.15):
                yes, no = (self.integer(scope, depth - 1) for _ in range(2))
                return f"({yes} if {self.condition(scope)} else {no})"
            return self.fill(self.rng.choice(INTEGER), lambda: self.integer(scope, depth - 1))
        match self.rng.randrange(8):
            case 0 | 1 | 2 if scope:
                return self.rng.choice(scope).text
            case 3:
                return self.rng.choice(["shift", "2", "5", "-3", self.index().length])
            case 4:
                return f"int(2 * {self.read(self.some(scope, 2))})"
        return self.read(self.some(scope, 2), "integer")

    def condition(self, scope):
        a, b = (self.rng.choice(scope or ["shift"]) for _ in range(2))
        match self.rng.randrange(7):
            case 0:
                return f"{self.condition(scope)} {self.rng.choice(['and', 'or'])} not {a} == 1"
            case 1 if a != b:
                return self.rng.choice([f"{a} <= {b}", f"{a} != {b}", f"-2 < {a} - {b} < 3"])
            case 2:
                return self.rng.choice([f"{a} % 3 != 1", f"{a} < 2", f"{a} + {b} >= 3"])
            case 3:
                return f"{self.read(self.some(scope, 2), 'integer')} > 0"
        return f"{self.read(self.some(scope))} > -0.5"

    def clauses(self, scope, inner, kind=None):
        """The `for` and `if` clauses that bind the indices `inner`."""
        *others, j = inner
        kinds = ["whole"] * 4 + ["filter"] + ["triangle", "band", "scatter", "ragged"] * bool(scope)
        kind, bounds, tests = kind or self.rng.choice(kinds), j.length, []
        i = self.rng.choice(scope) if scope else None
        if kind in ("triangle", "band", "ragged") and i.is_loose:
            kind = "filter"
        if kind == "triangle":
            stop = f"{i} + 1" if i.length == j.length else f"min({i} + 1, {j.length})"
            bounds = self.rng.choice([stop, stop, f"{i}, {j.length}", f"{i} + 1, {j.length}"])
        elif kind == "band":
            bounds = f"max({i} - 2, 0), min({i} + 3, {j.length})"
        elif kind == "ragged":
            name = self.read([Index("§", f"{i.length} + 1")], "offsets", j.length)
            bounds = f"{name.replace('§', i.text)}, {name.replace('§', f'{i} + 1')}"
        elif kind == "scatter":
            for n in [x for x in scope if x is i or self.chance(0.15)]:
                target = self.read(inner if self.chance(0.7) else [j], "index", n.length)
                target = self.rng.choice([*[target] * 4, f"{target} - 1", f"{j} // 2"])
                tests.append(f"{target} == {n}")
        if kind == "filter" or self.chance(0.1):
            tests.append(f"({self.condition([*scope, *inner])})")
        self.nest([*scope, *inner])
        loops = [*(f"for {x} in range({x.length})" for x in others), f"for {j} in range({bounds})"]
        return " ".join(loops) + (f" if {' and '.join(tests)}" if tests else "")

    def reduce(self, term, clauses, reduction=None, is_finite=True):
        """With `is_finite` it is finite over nothing, so that slopes around it are too."""
        reduction = reduction or self.rng.choice(REDUCTIONS)
        if reduction == "prod":
            term = self.rng.choice([f"tanh({term})", f"1 + sin({term}) / 8"])
        text = f"{reduction}({term} {clauses})"
        if not is_finite or reduction in ("sum", "prod", "norm"):
            return text
        if reduction == "mean" or self.chance(0.3):
            return f"({text} if any(1 {clauses}) else 0)"
        return f"min({text}, 2.75)" if reduction == "min" else f"max({text}, -2.75)"

    def reduction(self, scope, kind=None, depth=1, is_finite=True):
        inner = self.indices(1, 2 if len(scope) < 2 and self.chance(0.3) else 1)
        clauses = self.clauses(scope, inner, kind)
        return self.reduce(self.real([*scope, *inner], depth), clauses, None, is_finite)

    @property
    def attributes(self):
        """The lengths that no tensor gives."""
        given = {axis for table in self.tensors if not table.is_optional for axis in table.axes}
        return sorted(self.lengths.intersection(LENGTHS) - given)

    @property
    def entry(self):
        def kind(table):
            return "Tensor<int64>" if table.is_integer else "Tensor"

        def side(tables):
            return ", ".join(f"({', '.join(table.axes)})" for table in tables)

        tensors = sorted(self.tensors, key=lambda table: table.is_optional)
        args = [f"{kind(x)} {x.name}{' = None' if x.is_optional else ''}" for x in tensors]
        args += [f"int {name} = 1" for name in self.attributes]
        text = "\n".join(self.lines) + "\n"
        args += [x for x in ("int shift = 1", "float gain = 0.75") if x.split()[1] in text]
        pad = {x.name: list(x.pad) if len(set(x.pad)) > 1 else x.pad[0] for x in tensors if x.pad}
        entry = {
            "op": self.name,
            "args": f"({', '.join(args)})",
            "output": ", ".join(f"{kind(table)}({table.name})" for table in self.outputs),
            "dtypes": [self.dtype],
            "layout": f"{side(tensors)} -> {side(self.outputs)}",
            "pad": {name: modes for name, modes in pad.items() if modes is not None}
            | self.state_pads,
            "orders": self.orders,
            **self.keys,
            "formula": text,
        }
        return {key: value for key, value in entry.items() if value}

    def __repr__(self):
        return definitions([self.entry])


def pairs(f):
    i, j, k = f.index("N"), f.index(f.rng.choice("NMM")), f.index(f.rng.choice("DD3"))
    gap = f"{f.read([i, k])} - {f.read([j, k])}"
    term, reduction = f.rng.choice([(f"({gap})**2", "sum"), (gap, "norm"), (f"abs({gap})", None)])
    distance = f.define([i, j], f.reduce(term, f.clauses([i, j], [k], "whole"), reduction))
    for kept, over in [(i, j), (j, i)][: f.rng.randint(1, 2)]:
        scope = [kept, *f.indices(0, 1, "EK")]
        term = f.real(
            [*scope, over], 1, f.rng.choice(["exp(-§)", "§"]).replace("§", distance[i, j])
        )
        f.output(scope, f.reduce(term, f.clauses(scope, [over]), is_finite=False))


def contraction(f):
    left, right, shared = f.indices(1, 2, "NK"), f.indices(0, 2, "ME"), f.indices(0, 1, "K2")
    inner, scope = f.indices(1, 2, "DDN"), [*shared, *left, *right]
    factors = []
    for side in (left, right):
        own = f.rng.sample([*shared, *side, *inner], len(shared + side + inner))
        factors.append(f.real(own, f.chance(0.3), f.read(own)))
    kind = f.rng.choice(["whole", "whole", "whole", "triangle", "filter"])
    product = f"sum({' * '.join(factors)} {f.clauses(scope, inner, kind)})"
    if f.chance(0.6):
        f.output(f.rng.sample(scope, len(scope)), f.real(scope, f.rng.randint(0, 2), product))
    else:
        *kept, last = scope
        f.output(kept, f.reduce(f.define(scope, product)[scope], f.clauses(kept, [last])))


def attention(f):
    i, j, d, c = f.index("N"), f.index(f.rng.choice("NNM")), f.index("D"), f.index("E")
    dot = f"sum({f.read([i, d])} * {f.read([j, d])} {f.clauses([i, j], [d], 'whole')}) / 4"
    score = f.define([i, j], f.real([i, j], f.chance(0.4), f"({dot})"))[i, j]
    keys = f.clauses([i], [j], f.rng.choice(["whole", "triangle", "triangle", "band", "filter"]))
    total = f.define([i], f"logsumexp({score} {keys})")[i,]
    f.clauses([i, c], [j], "whole")
    f.output([i, c], f"sum(exp({score} - {total}) * {f.read([j, c])} {keys})")
    if f.chance(0.3):
        f.output([i], total)


def stencils(f):
    channels = f.indices(0, 1, "D")
    places = [replace(f.index(x), is_loose=True) for x in "NM"[: f.rng.randint(1, 2)]]
    scope, source = [*channels, *places], None
    for is_last in [False] * f.rng.randint(0, 2) + [True]:
        taps, subscripts = [], list(scope)
        for at, place in enumerate(places, len(channels)):
            if not taps or f.chance(0.4):
                taps.append(k := f.index(f.rng.choice("KK23")))
                forms = [f"{place} + {k} - {k.length} // 2", f"{place} - {k}", f"{place} + {k}"]
                forms += [f"2 * {place} + {k} - 1", f"shift * {place} + {k}", f"{place} + 2 * {k}"]
                subscripts[at] = replace(place, text=f.rng.choice(forms))
        if channels and f.chance(0.4):
            taps.append(f.index("D"))
            subscripts[0] = taps[-1]
        element = source[subscripts] if source else f.read(subscripts)
        weighted = f"{f.read([*channels, *taps])} * {element}"
        clauses = f.clauses(scope, taps, f.rng.choice(["whole"] * 5 + ["filter"]))
        value = f"sum({weighted} {clauses}) / 2" if f.chance(0.7) else f.reduce(element, clauses)
        value = f.real(scope, f.rng.randint(0, 1), f"({value})")
        if source:
            # The earlier stencil is read as far past its ends as these taps reach.
            f.nest([*scope, *taps, *taps])
        if source and f.chance(0.3):
            value += f" - {source[scope]}"
        if is_last:
            axes = [f.rng.choice(["§", "§", "§ + 2", "(§ + 1) // 2"]) for _ in places]
            axes = [axis.replace("§", x.length) for axis, x in zip(axes, places, strict=True)]
            f.output(scope, value, axes=(*(x.length for x in channels), *axes))
        else:
            source = f.define(scope, value)


def gather(f):
    scope, inner = f.indices(1, 2, "EDK"), f.indices(0, 1, "K2")
    own = [f.gathered([scope[0], *inner], x) for x in "NM"[: f.rng.randint(1, 2)]] + scope[1:]
    own = f.rng.sample(own, len(own))
    if f.chance(0.3):
        plain = [replace(f.index(x.length), is_loose=x.is_loose) for x in own]
        element = f.define(plain, f.real(plain, 2))[own]
    else:
        element = f.read(own)
    term = f.real([*scope, *inner], 1, element)
    f.output(scope, f.reduce(term, f.clauses(scope, inner)) if inner else term)


def segments(f, kind):
    n, j, features = f.index("N"), f.index("E"), f.indices(0, 1, "D")
    row = f.gathered([j], f.rng.choice("NM")) if f.chance(0.4) else j
    scope = f.rng.sample([n, *features], 1 + len(features))
    f.nest(scope)
    f.segment = n
    clauses = f.clauses([n], [j], kind)
    f.clauses(scope, [j], "whole")
    term = f.real([*scope, j], f.rng.randint(0, 1), f.read([row, *features]))
    f.output(scope, f.reduce(term, clauses, is_finite=False))
    if f.chance(0.3):
        f.output(scope, f"{f.rng.choice(['argmax', 'argmin'])}({term} {clauses})", "integer")


def scatter(f):
    segments(f, "scatter")


def ragged(f):
    segments(f, "ragged")


def read_back(f):
    n, j, features = f.index("N"), f.index("E"), f.indices(0, 1, "D")
    target, element = f.read([j], "index", "N"), f.read([j, *features])
    f.clauses([n, *features], [j], "whole")
    f.linear_nests.pop()
    clauses = f"for {j} in range(E) if {target} == {n}"
    total = f.define([n, *features], f.reduce(element, clauses, is_finite=False))
    centered = f.real([j, *features], 1, f"sin({element} - {total[target, *features]})")
    if f.chance(0.5):
        f.output([j, *features], centered)
    else:
        f.output([n, *features], f.reduce(centered, clauses, is_finite=False))


def ranks(f):
    scope, j = f.indices(0, 2, "ND"), f.index("M")
    kind = f.rng.choice(["whole", "whole", "filter"])
    terms = f"{f.real([*scope, j], 1)} {f.clauses(scope, [j], kind)}"
    if kind == "filter" or f.chance(0.15):
        chosen = f.define(scope, f"{f.rng.choice(['argmax', 'argmin'])}({terms})", "integer")
        place = Index(chosen[scope], "M", True)
    else:
        k = f.index("K")
        scope, rank = [*scope, k], f.rng.choice([f"{k} % M", f"max(M - 1 - {k}, 0)"])
        f.clauses(scope, [j], "whole")
        place = Index(f.define(scope, f"argsort({terms})[{rank}]", "integer")[scope], "M")
        if f.chance(0.6):
            f.output(scope, f.real(scope, 1, f"sorted({terms})[{rank}]"))
    f.output(scope, f.real(scope, 1, f.read([place, *f.some(scope, 1)])))
    if f.chance(0.5):
        f.output(scope, place.text, "integer")


def cases(f):
    scope, count = f.indices(0, 2), f.rng.randint(2, 3)
    at = f.rng.randint(0, len(scope))

    def placed(text):
        return [*scope[:at], Index(str(text), str(count)), *scope[at:]]

    values = [f.real(scope, f.rng.randint(0, 2)) for _ in range(count)]
    is_output = f.chance(0.4)
    table = (f.output if is_output else f.define)(placed(0), values[0])
    f.lines += [f"{table[placed(k)]} = {values[k]}" for k in range(1, count)]
    if not is_output:
        m = f.index(str(count))
        term = f.real([*scope, m], 1, table[placed(m)])
        picked = table[placed(f.rng.choice([1, f"{f.integer(scope, 1)} % {count}"]))]
        f.output(scope, f"{f.reduce(term, f.clauses(scope, [m], 'whole'))} * {picked}")


def integers(f):
    scope, j = f.indices(1, 2), f.index()
    value = f.integer(scope, 3)
    if f.chance(0.6):
        reduction = f.rng.choice(["sum", "sum", "max", "min", "any", "all", "argmax"])
        value += f" + {reduction}({f.integer([*scope, j], 2)} {f.clauses(scope, [j])})"
    code = f.define(scope, value, "integer")[scope]
    f.output(scope, code, "integer")
    slot = Index(f.rng.choice([code, f"{code} % M"]), f.index("M").length, True)
    f.output(scope, f.real(scope, 1, f.read([slot])))


def nested(f):
    for _ in range(f.rng.randint(0, 2)):
        scope = f.indices(0, 2)
        f.define(scope, f.reduction(scope) if f.chance(0.6) else f.real(scope, 2))
    unread = list(f.names)
    for _ in range(f.rng.randint(1, 2)):
        scope = f.indices(0, 2)
        value = f.reduction(scope, depth=2)
        while unread:
            inner = [f.index(axis) for axis in unread[-1].axes]
            term = f.real([*scope, *inner], 1, unread.pop()[inner])
            value += f" + {f.reduce(term, f.clauses(scope, inner)) if inner else term}"
        f.output(scope, value)


FAMILIES = (
    *(pairs, contraction, attention, stencils, gather, scatter, ragged, read_back, ranks, cases),
    *(integers, nested, stencils, contraction, scatter),
)


def indexed_formulas(seed, count, families=FAMILIES):
    formulas = []
    for number, family in zip(range(count), itertools.cycle(families)):
        rng = random.Random(f"{seed}:{number}")
        name, dtype = f"{family.__name__}_{seed}_{number}", ("float32", "float64")[number % 2]
        drafts = (Formula(name, family, dtype, rng) for _ in itertools.count())
        formulas.append(next(draft for draft in drafts if len(draft.tensors) <= 7))
    return formulas


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag, value, style=None):
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def definitions(entries):
    return yaml.dump(entries, Dumper=_Dumper, sort_keys=False, width=1000, default_flow_style=None)
