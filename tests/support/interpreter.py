"""An indexed definition, run as the Python that it looks like. It shares no code with ours.

Each line becomes a function of its indices that remembers its results. Integers are Python's,
wrapped after each operation, and everything else is a `reals.Real`.
"""

import ast
import functools
import math
import operator
import re
from dataclasses import dataclass

import numpy as np

from support import reals
from support.reals import Real

LOWEST, HIGHEST = -(2**63), 2**63 - 1


class FromNaN(int):
    """An integer made from `int(NaN)`. It is a number, but it is no subscript."""


def wrapping(function):
    def wrapped(*operands):
        value = (function(*operands) - LOWEST) % 2**64 + LOWEST
        return FromNaN(value) if FromNaN in map(type, operands) else value

    return wrapped


def truncate(x):
    if math.isnan(x.value):
        return FromNaN(-(2**53))
    return int(min(max(reals.FUNCTIONS["trunc"](x).value, -(2**53)), 2**53))


def ranked(pairs, rank, sign=1):
    """The (term, variable) at a rank in the stable order of sign * term. NaN comes last."""
    if not 0 <= rank < len(pairs):
        raise IndexError(f"rank {rank}")
    if not isinstance(pairs[0][0], Real):
        return sorted(pairs, key=lambda pair: sign * pair[0])[rank]
    pairs = sorted(
        pairs, key=lambda p: (1, 0) if math.isnan(p[0].value) else (0, sign * p[0].value)
    )
    for term, _ in pairs:
        reals.order(term, pairs[rank][0])
    return pairs[rank]


def first_extreme(pairs, sign):
    for term, variable in pairs:
        if isinstance(term, Real) and math.isnan(term.value):
            return variable
    return ranked(pairs, 0, sign)[1] if pairs else -1


ON_INTEGERS = {
    name: wrapping(function)
    for name, function in {
        "Add": operator.add,
        "Sub": operator.sub,
        "Mult": operator.mul,
        "FloorDiv": lambda a, b: a // b if b else 0,
        "Mod": lambda a, b: a % b if b else 0,
        "BitAnd": operator.and_,
        "BitOr": operator.or_,
        "BitXor": operator.xor,
        "LShift": lambda a, b: a << b if 0 <= b < 64 else 0,
        "RShift": lambda a, b: a >> min(b, 63) if b >= 0 else 0,
        "USub": operator.neg,
        "abs": abs,
        "maximum": max,
        "minimum": min,
        "int": int,
        "sum": sum,
        "max": lambda terms: max(terms, default=LOWEST),
        "min": lambda terms: min(terms, default=HIGHEST),
    }.items()
}
ON_REALS = reals.FUNCTIONS | reals.REDUCTIONS
ON_REALS |= {"Add": reals.add, "Sub": reals.subtract, "Mult": reals.multiply, "Div": reals.divide}
ON_REALS |= {"Pow": reals.power, "USub": lambda x: reals.scale(x, -1.0), "int": truncate}
COMPARISONS = {"Lt": "<", "LtE": "<=", "Gt": ">", "GtE": ">=", "Eq": "==", "NotEq": "!="}
RUNTIME = {f"integer_{name}": function for name, function in ON_INTEGERS.items()}
RUNTIME |= {f"real_{name}": function for name, function in ON_REALS.items()}
RUNTIME |= {"order": reals.order, "ranked": ranked, "first_extreme": first_extreme}
RUNTIME |= {"real": reals.constant, "inf": math.inf}


@dataclass
class Code:
    """Python source. The definition's own names end in `_`, so that they hide none of ours."""

    text: str
    is_integer: bool

    def __str__(self):
        return self.text

    def like(self, is_integer):
        return self.text if is_integer == self.is_integer else f"real({self})"

    @property
    def truth(self):
        return f"({self} != 0)" if self.is_integer else f"(order({self}, real(0)) != 0)"


def translate(node, real_names, functions=()):
    """`real_names` are those that are not integers. Tensors and defined names are `functions`."""
    code = functools.partial(translate, real_names=real_names, functions=functions)

    def call(name, *nodes):
        operands = [code(operand) for operand in nodes]
        is_integer = name in ON_INTEGERS and all(x.is_integer for x in operands)
        texts = ", ".join(x.like(is_integer) for x in operands)
        return Code(f"{'integer' if is_integer else 'real'}_{name}({texts})", is_integer)

    def clauses(generator):
        return " ".join(
            f"for {clause.target.id}_ in range({', '.join(code(x).text for x in clause.iter.args)})"
            + "".join(f" if {code(test).truth}" for test in clause.ifs)
            for clause in generator.generators
        )

    def pairs(generator):
        variable = generator.generators[0].target.id
        return f"[({code(generator.elt)}, {variable}_) {clauses(generator)}]"

    def compare(left, op, right):
        a, b, sign = code(left), code(right), COMPARISONS[type(op).__name__]
        if a.is_integer and b.is_integer:
            return f"{a} {sign} {b}"
        return f"order({a.like(False)}, {b.like(False)}) {sign} 0"

    match node:
        case ast.Constant(value):
            return (
                Code(repr(value), True) if isinstance(value, int) else Code(f"real({value})", False)
            )
        case ast.Name(name):
            return Code(f"{name}_()" if name in functions else f"{name}_", name not in real_names)
        case ast.Subscript(ast.Call(ast.Name("sorted"), [terms]), rank):
            return Code(f"ranked({pairs(terms)}, {code(rank)})[0]", code(terms.elt).is_integer)
        case ast.Subscript(ast.Call(ast.Name("argsort"), [terms]), rank):
            return Code(f"ranked({pairs(terms)}, {code(rank)})[1]", True)
        case ast.Subscript(ast.Name(name), key):
            subscripts = ", ".join(code(x).text for x in items(key))
            return Code(f"{name}_({subscripts})", name not in real_names)
        case ast.BinOp(left, op, right):
            return call(type(op).__name__, left, right)
        case ast.UnaryOp(ast.Not(), operand):
            return Code(f"(not {code(operand).truth})", True)
        case ast.UnaryOp(op, operand):
            return call(type(op).__name__, operand)
        case ast.BoolOp(op, operands):
            first, *others = operands
            rest = ast.BoolOp(op, others) if len(others) > 1 else others[0]
            sides = (rest, first) if isinstance(op, ast.And) else (first, rest)
            return code(ast.IfExp(first, *sides))
        case ast.Compare(ast.Name(name), [ast.Is() | ast.IsNot() as op]):
            return Code(f"({name}_ is {'not ' if isinstance(op, ast.IsNot) else ''}None)", True)
        case ast.Compare(left, ops, rights):
            return Code(f"({' and '.join(map(compare, [left, *rights], ops, rights))})", True)
        case ast.IfExp(test, yes, no) | ast.Call(ast.Name("where"), [test, yes, no]):
            a, b = code(yes), code(no)
            both = a.is_integer and b.is_integer
            return Code(f"({a.like(both)} if {code(test).truth} else {b.like(both)})", both)
        case ast.Call(ast.Name("argmax" | "argmin" as name), [terms]):
            return Code(f"first_extreme({pairs(terms)}, {-1 if name == 'argmax' else 1})", True)
        case ast.Call(ast.Name("any" | "all" as name), [terms]):
            return Code(f"{name}([{code(terms.elt).truth} {clauses(terms)}])", True)
        case ast.Call(ast.Name(name), [ast.GeneratorExp() as terms]):
            term = code(terms.elt)
            is_integer = term.is_integer and name in ON_INTEGERS
            listed = f"[{term.like(is_integer)} {clauses(terms)}]"
            return Code(f"{'integer' if is_integer else 'real'}_{name}({listed})", is_integer)
        case ast.Call(ast.Name("int"), [operand]):
            return Code(call("int", operand).text, True)
        case ast.Call(ast.Name(name), operands):
            return call({"max": "maximum", "min": "minimum"}.get(name, name), *operands)
    raise NotImplementedError(ast.unparse(node))


def items(node):
    return node.elts if isinstance(node, ast.Tuple) else [node]


def padded(subscript, length, mode):
    """Where a read lands on an axis, or None for a constant."""
    if 0 <= subscript < length:
        return subscript
    if mode is None or (isinstance(mode, str) and length == 0):
        raise IndexError(subscript)
    if mode == "edge":
        return 0 if subscript < 0 else length - 1
    if mode == "wrap":
        return subscript % length
    if mode == "reflect":
        period = max(2 * length - 2, 1)
        return min(subscript % period, -subscript % period)
    return None


def reader(elements, pad, is_integer):
    modes = pad if isinstance(pad, list) else [pad] * elements.ndim

    def read(*subscripts):
        place = tuple(map(padded, subscripts, elements.shape, modes))
        if FromNaN in map(type, subscripts):
            if any(
                type(x) is FromNaN and m is None for x, m in zip(subscripts, modes, strict=True)
            ):
                raise IndexError("NaN")
            return Real(math.nan)
        if None in place:
            fill = modes[place.index(None)]
            return fill if is_integer else reals.constant(fill)
        return elements[place]

    return read


def state_reader(line, start, shape, pad, runs_backward):
    """`start` takes the subscripts after the first. `shape` is None without an extent."""

    def read(*subscripts):
        step, *others = subscripts
        modes = pad[-len(others) :] if isinstance(pad, list) else [pad] * len(others)
        for axis, mode in enumerate(modes):
            if mode is not None:
                others[axis] = padded(others[axis], shape[axis + 1] if shape else math.inf, mode)
        if None in others:
            return reals.constant(modes[others.index(None)])
        places = list(zip((step, *others), shape or [math.inf] * len(subscripts), strict=True))
        is_start = [x >= length if runs_backward else x < 0 for x, length in places]
        if callable(start) and is_start[0]:
            return start(*others)
        if not callable(start) and any(is_start):
            return start
        return line(*(padded(x, length, None) for x, length in places))

    return read


def defined_name(cases):
    """`cases` pairs each line's places, None where there is an index, with its function."""

    @functools.lru_cache(maxsize=None, typed=True)
    def read(*subscripts):
        for places, function in cases:
            if all(place in (None, x) for place, x in zip(places, subscripts, strict=True)):
                return function(*subscripts)
        raise IndexError(subscripts)

    return read


def declared(text):
    """The (type, name, default) of each argument or output."""
    pattern = r"(Tensor(?:<\w+>)?|\w+)[ (](\w+)\)?(?: = ([^,)]+))?"
    return [
        (kind, name, ast.literal_eval(x or "None")) for kind, name, x in re.findall(pattern, text)
    ]


class Interpreter:
    """Takes one entry of a definition file, as a YAML loader gives it."""

    def __init__(self, entry):
        arguments = declared(entry["args"])
        self.defaults = {name: x for kind, name, x in arguments if not kind.startswith("Tensor")}
        self.inputs = [name for _, name, _ in arguments if name not in self.defaults]
        self.outputs = {
            name: kind for kind, name, _ in declared(entry.get("output", "Tensor(out)"))
        }
        self.pad = entry.get("pad", {})
        sides = (ast.parse(f"[{side}]").body[0].value.elts for side in entry["layout"].split("->"))
        self.axes = {}
        for names, side in zip([self.inputs, self.outputs], sides, strict=True):
            self.axes |= dict(zip(names, map(items, side), strict=True))
        self.real_names = {name for kind, name, _ in arguments if kind in ("Tensor", "float")}
        self.carry, self.extent = entry.get("carry", {}), entry.get("extent", {})
        self.runs_backward = "backward" in entry.get("doc", "")
        for name, start in self.carry.items():
            if start in self.real_names or not (start in self.inputs or type(start) is int):
                self.real_names.add(name)
        for _ in range(len(self.carry) + 1):  # a state may turn out to be real after its first read
            self.lines = {}
            for line in ast.parse(str(entry["formula"])).body:
                is_named = isinstance(line, ast.Assign)
                self._define(line.targets[0] if is_named else ast.Name("out"), line)

    def _define(self, target, line):
        places = items(target.slice) if isinstance(target, ast.Subscript) else []
        name = target.value.id if places else target.id
        code = translate(line.value, self.real_names, {*self.inputs, *self.lines, *self.carry})
        indices = [f"{x.id}_" if isinstance(x, ast.Name) else f"_{k}" for k, x in enumerate(places)]
        literals = [None if isinstance(x, ast.Name) else ast.literal_eval(x) for x in places]
        self.lines.setdefault(name, []).append((literals, ", ".join(indices), code))
        if not code.is_integer or self.outputs.get(name) == "Tensor":
            self.real_names.add(name)

    def _lengths(self, arrays, attributes):
        lengths = {x.id: 0 for axes in self.axes.values() for x in axes if isinstance(x, ast.Name)}
        for name, array in arrays.items():
            for axis, length in zip(self.axes[name][::-1], array.shape[::-1], strict=False):
                if isinstance(axis, ast.Name):
                    lengths[axis.id] = length
        return lengths | attributes

    def run(self, arguments, tangents=None):
        """`arguments` has the arrays and attributes by name, and `tangents` some directions."""
        arrays = {k: np.asarray(arguments[k]) for k in self.inputs if arguments.get(k) is not None}
        attributes = {name: arguments.get(name, x) for name, x in self.defaults.items()}
        scope = RUNTIME | {f"{name}_": None for name in self.inputs}
        for name, x in self._lengths(arrays, attributes).items():
            scope[f"{name}_"] = reals.constant(x) if name in self.real_names else x
        shapes = {
            name: tuple(eval(translate(axis, self.real_names).text, scope) for axis in axes)
            for name, axes in self.axes.items()
        }
        batch = np.broadcast_shapes(
            *(x.shape[: x.ndim - len(shapes[k])] for k, x in arrays.items())
        )
        leaves = {name: array.astype(object) for name, array in arrays.items()}
        for name in leaves.keys() & self.real_names:
            tangent = (tangents or {}).get(name, np.zeros(arrays[name].shape))
            for place in np.ndindex(arrays[name].shape):
                leaves[name][place] = Real(float(arrays[name][place]), (), float(tangent[place]))
        outputs = {name: np.empty(batch + shapes[name], object) for name in self.outputs}
        for row in np.ndindex(batch):
            for name, elements in leaves.items():
                elements = np.broadcast_to(elements, batch + shapes[name])[*row, ...]
                scope[f"{name}_"] = reader(
                    elements, self.pad.get(name), name not in self.real_names
                )
            for name, cases in self._functions.items():
                scope[f"{name}_"] = defined_name([(at, eval(code, scope)) for at, code in cases])
            for name in self.carry:
                scope[f"{name}_"] = self._state(name, scope, shapes)
            with np.errstate(all="ignore"):
                for name, elements in outputs.items():
                    for place in np.ndindex(shapes[name]):
                        elements[row + place] = scope[f"{name}_"](*place)
        return Run(leaves, outputs, self.real_names)

    def _state(self, name, scope, shapes):
        def value(text):
            code = translate(ast.parse(str(text), mode="eval").body, self.real_names)
            return eval(code.text, scope)

        def number(x):
            return reals.constant(float(x)) if name in self.real_names else x

        start = self.carry[name]
        start = (scope[f"{start}_"] or number(0)) if start in self.inputs else number(start)
        shape = [*map(value, self.extent[name])] if name in self.extent else shapes.get(name)
        line = scope[f"{name}_"]
        return state_reader(line, start, shape, self.pad.get(name), self.runs_backward)

    @functools.cached_property
    def _functions(self):
        return {
            name: [
                (
                    at,
                    compile(
                        f"lambda {indices}: {code.like(name not in self.real_names)}", name, "eval"
                    ),
                )
                for at, indices, code in cases
            ]
            for name, cases in self.lines.items()
        }


@dataclass
class Run:
    """The elements of each input and output, as arrays of objects."""

    leaves: dict
    outputs: dict
    real_names: set

    def output(self, name, part="value"):
        """An output's values, or its `tangent` or `error`."""
        elements = self.outputs[name]
        if name not in self.real_names:
            return elements.astype(np.int64)
        return np.reshape([getattr(x, part) for x in elements.flat], elements.shape)

    def derivatives(self, weights):
        """Of the weighted sum of some outputs: `reals.adjoints`, along each input's first axis."""
        slopes = [
            (x, float(weight), 0.0)
            for name in weights
            for x, weight in zip(self.outputs[name].flat, weights[name].flat, strict=True)
        ]
        found = reals.adjoints(Real(0.0, slopes))
        return {
            name: np.reshape(
                np.transpose([found.get(x, [0.0] * 4) for x in xs.flat]), (4, *xs.shape)
            )
            for name, xs in self.leaves.items()
            if name in self.real_names
        }
