"""What a generated rules module says of each op, whichever framework is to run it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

from gradsmith_runtime.launch.native import DType, Kernel, c_list
from gradsmith_runtime.tensors.operands import BOOL, FLOAT32, FLOAT64, INT32, INT64

from .halves import HALVES
from .layouts import layout_of

__all__ = [
    "BOOL",
    "FLOAT32",
    "FLOAT64",
    "INT32",
    "INT64",
    "Body",
    "Default",
    "Derivative",
    "Entry",
    "Formula",
    "Given",
    "Gradient",
    "Indexed",
    "Order",
    "Rule",
    "c_list",
]


@dataclass(frozen=True)
class Gradient:
    """The gradient of a result. An argument or a result itself goes by its name."""

    of: str


@dataclass(frozen=True)
class Given:
    """Whether an optional argument or a gradient is there."""

    value: str | Gradient


Operand = str | Gradient | Given


class Default(NamedTuple):
    """An argument of a backward entry that its op does not have."""

    value: Any


@dataclass(frozen=True, eq=False)
class Entry:
    """How to call a backward entry."""

    function: str
    takes: tuple[str | Gradient | Default, ...]
    gives: tuple[str | None, ...]  # for each of its outputs, whose gradient that is
    shape_only: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()  # outputs whose gradient it takes as None if there is none
    # For a sparse gradient, the position of its rows among the entry's arguments and outputs.
    rows: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Derivative:
    """The gradients of a formula: in portable form, and as one kernel where there is work."""

    of: tuple[str, ...]  # any other tensor's gradient is zero
    portable: Callable[..., Sequence[Any]]
    takes: tuple[Operand, ...]
    saved: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # and for which tensors
    kernel: Kernel | None = None
    reads: tuple[str | Gradient, ...] = ()
    scalars: tuple[Operand, ...] = ()
    draws: bool = False  # after its scalars, the kernel takes the rank of one example


@dataclass(frozen=True, eq=False, kw_only=True)
class Order:
    """An indexed formula, its gradient, or that gradient's gradient."""

    kernel: Kernel
    portable: Callable[..., Sequence[Any]]
    tensors: tuple[str, ...]
    axis_counts: tuple[int, ...]  # how many last axes of each tensor the layout names
    statistics: tuple[str, ...] = ()  # of the order below; the kernel takes them after the tensors
    scalars: tuple[str | Given | int, ...] = ()
    adjoint_of: Mapping[str, str] = field(default_factory=dict)
    # The numbers in these two are positions among the tensors of the order below.
    gradient_of: Mapping[str, int] = field(default_factory=dict)
    saved: Mapping[str, tuple[int, ...]] = field(default_factory=dict)


class Backward(NamedTuple):
    """A kernel that gives gradients."""

    suffix: str  # of its name
    kernel: Kernel
    axis_counts: tuple[int, ...]  # as for an Order, of the tensors that it differentiates by


@dataclass(frozen=True, eq=False, kw_only=True)
class Rule:
    """An op that has a gradient rule. A plain Rule describes a composition with `backward`."""

    op: str
    tensors: tuple[str, ...]
    attributes: Mapping[str, str] = field(default_factory=dict)  # with their types
    outputs: tuple[str, ...] = ("out",)
    intermediate: tuple[str, ...] = ()
    constants: tuple[str, ...] = ()  # tensors that no gradient is owed to
    entry: Entry | None = None
    is_authored: bool = False  # a user wrote its gradient, which then need not be linear

    @cached_property
    def results(self) -> tuple[str, ...]:
        return self.outputs


@dataclass(frozen=True, eq=False, kw_only=True)
class Compiled(Rule):
    kernel: Kernel
    dtypes: tuple[DType, ...] = (FLOAT32, FLOAT64)
    fixed: Mapping[str, DType] = field(default_factory=dict)
    position: str = ""  # the name of its last tensor, if that numbers the slices

    @cached_property
    def generic(self) -> tuple[int, ...]:
        """The positions of the tensors that have the dtype T."""
        return tuple(k for k, name in enumerate(self.tensors) if name not in self.fixed)

    @cached_property
    def core_ranks(self) -> list[int]:
        """How many last axes of each tensor the layout names."""
        return [len(slot.core) for slot in layout_of(self.kernel).inputs]

    def element_type(self, tensors: Sequence[Any], dtype_of: Callable[[Any], DType]) -> DType:
        """If it is a half, a tensor that was made of a number has kept more digits."""
        dtypes = [dtype_of(tensors[k]) for k in self.generic if tensors[k] is not None]
        return min(dtypes, key=attrgetter("itemsize")) if dtypes else self.dtypes[0]

    def result_type(self, dtype: DType) -> DType:
        """What the forward kernel writes for that element type."""
        is_wide = dtype in HALVES and self.reads_exact_outputs
        return layout_of(self.kernel).arithmetic(dtype) if is_wide else dtype

    @cached_property
    def reads_exact_outputs(self) -> bool:
        """Whether backward reads an output that it needs unrounded, as in exp(x - logsumexp)."""
        return bool(self.intermediate)

    @property
    def backwards(self) -> list[Backward]:
        return []

    def launch_arguments(
        self, tensors: Sequence[Any], attributes: Any, keeps: bool
    ) -> tuple[Sequence[Any], dict[str, Any]]:
        """What the kernel takes after the tensors, and its keywords."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False, kw_only=True)
class Body(Compiled):
    settings: Callable[..., Sequence[Any]] = lambda *_: ()  # the attributes as the C takes them

    def launch_arguments(
        self, tensors: Sequence[Any], attributes: Any, keeps: bool
    ) -> tuple[Sequence[Any], dict[str, Any]]:
        return self.settings(*attributes), {}


@dataclass(frozen=True, eq=False, kw_only=True)
class Formula(Compiled):
    portable: Callable[..., Sequence[Any]]  # takes the tensor arguments and the attributes
    scalars: tuple[Operand, ...] = ()
    draws: bool = False  # after its scalars, the kernel takes the rank of one example
    reduces: bool = False
    # The attributes that act as `axis` and `keepdims`, where they have other names.
    aliases: Mapping[str, str] = field(default_factory=dict)
    kept: tuple[str, ...] = ()  # statistics, which only backward reads
    widened: Mapping[DType, DType] = field(default_factory=dict)  # T, and its arithmetic
    derivative: Derivative | None = None

    @cached_property
    def results(self) -> tuple[str, ...]:
        return self.outputs + self.kept

    @cached_property
    def core_ranks(self) -> list[int]:
        return [0] * len(self.tensors)

    @cached_property
    def reads_exact_outputs(self) -> bool:
        # Backward finds an extreme by comparing with it.
        layout, saved = layout_of(self.kernel), self.derivative.saved if self.derivative else ()
        is_compared = len(self.outputs) > 1 and layout.finds_extremes
        return bool(self.intermediate) or any(
            name in saved and (slot.is_per_slice or is_compared)
            for name, slot in zip(self.outputs, layout.results, strict=False)
        )

    @cached_property
    def _attribute_positions(self) -> dict[str, int]:
        positions = {name: position for position, name in enumerate(self.attributes)}
        return positions | {setting: positions[name] for setting, name in self.aliases.items()}

    def setting(self, attributes: Sequence[Any], name: str, default: Any = False) -> Any:
        position = self._attribute_positions.get(name)
        return default if position is None else attributes[position]

    def lookup(
        self, operands: Sequence[Operand], among: Sequence[Operand]
    ) -> Callable[..., list[Any]]:
        """A function from the values `among` and the attributes to the `operands`."""
        known = [*among, *self.attributes]
        places = [
            (known.index(x.value), True)
            if isinstance(x, Given) and x not in known
            else (known.index(x), False)
            for x in operands
        ]
        return lambda *values: [values[k] is not None if asks else values[k] for k, asks in places]

    @cached_property
    def forward_scalars(self) -> Callable[..., list[Any]]:
        return self.lookup(self.scalars, self.tensors)

    @property
    def backwards(self) -> list[Backward]:
        kernel = self.derivative.kernel if self.derivative else None
        return [Backward("backward", kernel, (0,) * len(self.tensors))] if kernel else []

    def launch_arguments(
        self, tensors: Sequence[Any], attributes: Any, keeps: bool
    ) -> tuple[Sequence[Any], dict[str, Any]]:
        scalars = self.forward_scalars(*tensors, *attributes) if self.scalars else ()
        if self.draws:
            scalars = [*scalars, max([0, *(x.ndim for x in tensors if x is not None)])]
        if not self.reduces:
            return scalars, {}
        axis = self.setting(attributes, "axis", -1)
        return scalars, {"axis": axis, "keepdims": self.setting(attributes, "keepdims")}


@dataclass(frozen=True, eq=False, kw_only=True)
class Indexed(Compiled):
    """Its attributes end with the lengths, which its function has measured."""

    orders: tuple[Order, ...]
    kept: tuple[str, ...] = ()  # statistics
    has_checks: bool = False  # whether some values of its tensors are an error
    requires: bool = False  # whether one of those checks is a `require`

    @cached_property
    def results(self) -> tuple[str, ...]:
        return self.outputs + self.kept

    @cached_property
    def reads_exact_outputs(self) -> bool:
        # Only those of a reduction, which cost little memory.
        saved = self.orders[1].saved if self.backwards else ()
        return bool(self.intermediate) or any(
            name in saved and len(slot.core) < max(self.core_ranks, default=0)
            for name, slot in zip(self.outputs, layout_of(self.kernel).results, strict=False)
        )

    @property
    def backwards(self) -> list[Backward]:
        found = zip(("backward", "double_backward"), self.orders[1:], self.orders, strict=False)
        return [Backward(suffix, x.kernel, below.axis_counts) for suffix, x, below in found]

    def scalars(self, order: Order, given: Collection[str], attributes: Any) -> list[Any]:
        """What an order takes after its tensors, if those that are `given` are there."""
        known = dict(zip(self.attributes, attributes, strict=True))

        def value(scalar: Given | int) -> int:
            if isinstance(scalar, int):
                return scalar
            return scalar.value in given or known.get(str(scalar.value)) is not None

        return [known[x] if isinstance(x, str) else value(x) for x in order.scalars]

    def launch_arguments(
        self, tensors: Sequence[Any], attributes: Any, keeps: bool
    ) -> tuple[Sequence[Any], dict[str, Any]]:
        given = [name for name, x in zip(self.tensors, tensors, strict=True) if x is not None]
        return self.scalars(self.orders[0], given, attributes), {"keeps": keeps}
