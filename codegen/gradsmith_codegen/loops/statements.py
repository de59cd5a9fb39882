"""The loop IR. Its expressions are those of formulas, with a local in place of each reduction.

Expressions have no effects and cannot fail, so a writer may compute one as early as its indices,
locals and tiles allow. The iterations of a vector loop are *lanes*, which run together.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from ..formulas import ir
from ..formulas.ir import Expr, Index, Type
from ..indexed import terms
from ..indexed.model import Array, Check
from ..indexed.ranges import Range

LOCAL = "local"
RUN = 128  # so many terms may be added one by one in the op's dtype


@dataclass(frozen=True, eq=False)
class Local(ir.Operator):
    """A value that a statement sets. Its operands are the indices over which it varies."""

    name: str
    type: Type

    def result_type(self, operands: Sequence[Expr]) -> Type:
        return self.type


def local(name: str, like: Expr) -> Expr:
    return ir.apply(LOCAL, Local(name, like.type), terms.variables(terms.in_order(like.indices)))


@dataclass(frozen=True)
class Builtin(ir.Operator):
    """An integer that each target supplies."""

    def result_type(self, operands: Sequence[Expr]) -> Type:
        return ir.INTEGER


LANES = ir.apply("lanes", Builtin(), ())


def tile_length(length: Expr, most: Expr) -> Expr:
    """At least 1, and otherwise at most `most`: it cuts `length` into tiles of about one size."""
    return ir.apply("tile_length", Builtin(), (length, most))


def ranked(order: Expr, rank: Expr) -> Expr:
    """The position of a term in the result of a sort, or -1."""
    return ir.apply("ranked", Builtin(), (order, rank))


Statement: TypeAlias = (
    "Loop | Steps | Step | Branch | Guard | Reduce | Add | Write | Allocate | Contract | Multiply"
    " | Fail | Spread | Segment"
)


@dataclass
class Loop:
    index: Index
    span: Range  # of a vector loop's index, the bounds take the first lane
    step: Expr = ir.ONE
    is_vector: bool = False
    is_hot: bool = False  # a vector loop that is worth a second form for whole vectors
    selection: Expr = terms.TRUE  # it skips the values of its index that fail this
    rows: Sequence[Expr] = ()  # reads that start the rows which are worth fetching ahead
    body: list[Statement] = field(default_factory=list)


@dataclass
class Spread:
    """Loops whose iterations the threads of a GPU share. All are over before what follows."""

    box: Mapping[Index, Range]
    terms: Expr  # about how many a reduction in the body has
    are_along: bool  # whether those lie side by side in memory, where its iterations do not
    body: list[Statement] = field(default_factory=list)


@dataclass
class Segment:
    """Sorts the keys of a scatter's terms, and finds where those of each place start."""

    keys: Array
    sorted_keys: Array
    starts: Array

    @property
    def writes(self) -> list[Array]:
        return [self.sorted_keys, self.starts]


@dataclass
class Steps:
    """A loop whose iterations read what the earlier ones wrote."""

    counter: Expr
    span: Range
    is_reversed: bool
    body: list[Statement] = field(default_factory=list)


@dataclass
class Step:
    """Fills parts of arrays, if the condition holds. No read of a stored array may leave it."""

    arrays: Sequence[Array]
    condition: Expr
    is_optional: bool = False  # whether a launch may lack the arrays, and so skip this
    body: list[Statement] = field(default_factory=list)


@dataclass
class Branch:
    """Runs the body if the condition holds in any lane."""

    condition: Expr
    body: list[Statement] = field(default_factory=list)
    otherwise: list[Statement] = field(default_factory=list)


class Interior(Branch):
    """Runs the body if the vector is whole and the condition holds at its first lane.

    The body is all of a reduction, and has at most RUN terms.
    """


@dataclass
class Guard:
    """Sets the result to a costly value, unless no lane needs it."""

    result: Expr
    condition: Expr
    value: Expr = ir.ZERO
    body: list[Statement] = field(default_factory=list)


@dataclass(eq=False)
class Reduce:
    """Merges the terms that its body adds. A "sort" orders them, at least the `needed` first."""

    kind: str
    term_type: Type
    results: Mapping[str, Expr]  # by kind: "max" may come with "argmax" and "last_argmax"
    span: Range  # of its first loop
    vector: Index | None  # if it has a vector loop of its own, whose lanes it merges
    first: Index
    needed: Expr = ir.ZERO
    body: list[Statement] = field(default_factory=list)


@dataclass
class Add:
    to: Reduce
    term: Expr
    condition: Expr


class Store(NamedTuple):
    place: Expr  # a read
    value: Expr
    merge: str | None = None  # the reduction that joins the value to what is there, lane by lane


@dataclass
class Write:
    """Computes every value, and then stores them. A merge is left out where the condition fails."""

    stores: Sequence[Store]
    condition: Expr


@dataclass
class Allocate:
    """Memory for a tile, which lasts to the end of the block."""

    array: Array


class Matrix(NamedTuple):
    first: Expr  # a read, or a choice between two
    row_stride: Expr
    column_stride: Expr
    is_masked: Expr  # if so, each -0.0 is a term left out


@dataclass(eq=False)
class Contract:
    """Sums the products of its body into a dense matrix."""

    first: Expr  # a read
    rows: Expr
    columns: Expr
    body: list[Statement] = field(default_factory=list)


@dataclass
class Multiply:
    to: Contract
    left: Matrix
    right: Matrix
    depth: Expr


@dataclass
class Fail:
    check: Check
    subscript: Expr
    length: Expr


class Cut(NamedTuple):
    """An axis along which a stage may be cut. A part runs from one index to the other."""

    start: Index
    stop: Index | None  # None if the body does not need it
    length: Expr
    granule: Expr


@dataclass
class Stage:
    writes: Sequence[Array]  # none in a stage of checks
    body: list[Statement]
    cuts: Sequence[Cut] = ()
    work: Expr = ir.ZERO  # about how many cycles
    # A scatter has a sum for each element of its part, and each part may look at every term.
    scattered: Expr | None = None  # how many elements
    repeats_terms: bool = False
    serves: frozenset[Array] = frozenset()  # the outputs that need it
    windows: frozenset[Array] = frozenset()  # what it writes only for itself
    band: Expr | None = None  # the number of the present band, if it runs once for each
    is_serial: bool = False  # on a GPU, one thread takes a whole slice
    labels: Mapping[Expr, str] = field(default_factory=dict)  # what to call some values


def flattened(statements: Sequence[Statement]) -> Iterator[Statement]:
    for statement in statements:
        yield statement
        yield from flattened(
            [*getattr(statement, "body", ()), *getattr(statement, "otherwise", ())]
        )


def values_of(statement: Statement) -> list[Expr]:
    """Its own expressions, without those of its body."""
    match statement:
        case Loop():
            return [*statement.span, statement.step, statement.selection, *statement.rows]
        case Spread():
            return [statement.terms, *(end for span in statement.box.values() for end in span)]
        case Segment():
            return [terms.read(statement.keys, [ir.ZERO])]
        case Steps():
            return [*statement.span]
        case Branch() | Step():
            return [statement.condition]
        case Reduce():
            return [*statement.span, statement.needed]
        case Guard():
            return [statement.condition, statement.value]
        case Add():
            return [statement.term, statement.condition]
        case Write():
            return [statement.condition, *(x for store in statement.stores for x in store[:2])]
        case Multiply():
            return [*statement.left, *statement.right, statement.depth]
        case Fail():
            return [statement.subscript, statement.length]
    return []
