"""What a definition says, as immutable records."""

from __future__ import annotations

import enum
import keyword
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Final

from ..diagnostics import Place
from .source import Text

DTYPES: Final = ("float32", "float64", "int32", "int64", "bool")
FLOAT_DTYPES: Final = ("float32", "float64")
# An attribute of this name, when true, makes the op's outputs require a gradient.
REQUIRES_GRAD: Final = "requires_grad"


class Kind(enum.Enum):
    TENSOR = "Tensor"
    BOOL = "bool"
    INT = "int"
    FLOAT = "float"
    SCALAR = "Scalar"
    STR = "str"
    DTYPE = "DataType"
    PLACE = "Place"
    INDEX = "Index"


NUMBER_KINDS: Final = (Kind.BOOL, Kind.INT, Kind.FLOAT, Kind.SCALAR)


class _NoDefault(enum.Enum):
    NO_DEFAULT = "no default"


NO_DEFAULT: Final = _NoDefault.NO_DEFAULT


@dataclass(frozen=True)
class Value:
    """An argument or an output."""

    name: str
    kind: Kind
    text: Text
    offset: int  # of the name in `text`
    is_list: bool = False
    dtype: str | None = None  # fixed; None for T
    default: Any = NO_DEFAULT
    optional: bool = False

    @property
    def is_tensor(self) -> bool:
        return self.kind is Kind.TENSOR

    @property
    def may_be_float(self) -> bool:
        return self.is_tensor and self.dtype in (None, *FLOAT_DTYPES)

    @property
    def python_name(self) -> str:
        return python_name(self.name)

    @property
    def place(self) -> Place:
        return self.text.place_of(self.offset)

    @property
    def type_name(self) -> str:
        fixed = f"<{self.dtype}>" if self.dtype else ""
        return f"{self.kind.value}{fixed}{'[]' if self.is_list else ''}"


def python_name(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) or name == "__debug__" else name


@dataclass(frozen=True)
class FormulaBody:
    text: Text
    grads: tuple[tuple[Text, Text], ...]  # input name, expression
    carry: tuple[tuple[Text, Text], ...] = ()  # state name, start


Axes = tuple[Text, ...]  # the length of each


@dataclass(frozen=True, kw_only=True)
class IndexedBody(FormulaBody):
    layout: tuple[Axes, ...]  # of each tensor argument, and then of each output
    pads: tuple[tuple[Text, Text | tuple[Text, ...]], ...]  # a name; one mode, or one for each axis
    extents: tuple[tuple[Text, Axes], ...]  # of states
    orders: int


@dataclass(frozen=True)
class InvokeBody:
    text: Text


Core = tuple[str | int, ...]


@dataclass(frozen=True)
class CBody:
    text: Text
    inputs: tuple[Core, ...]
    outputs: tuple[Core, ...]
    split: str | None = None  # the letter whose range threads may divide

    @property
    def letters(self) -> tuple[str, ...]:
        cores = (*self.inputs, *self.outputs)
        return tuple(dict.fromkeys(n for core in cores for n in core if isinstance(n, str)))


@dataclass(frozen=True)
class KernelBody:
    function: str
    parameters: tuple[str, ...]


Body = FormulaBody | InvokeBody | CBody | KernelBody


@dataclass(frozen=True)
class Forward:
    """The `forward` line of a backward entry."""

    op: str
    args: tuple[Value, ...]
    outputs: tuple[Value, ...]
    text: Text


@dataclass(frozen=True)
class Hints:
    """What `gradsmith verify` is told about an op."""

    shapes: Mapping[str, Any] = field(default_factory=dict)
    ranges: Mapping[str, Any] = field(default_factory=dict)
    values: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class OpSpec:
    name: str
    name_text: Text
    is_backward: bool
    doc: str
    args: tuple[Value, ...]
    outputs: tuple[Value, ...]
    dtypes: tuple[str, ...] | None  # None where the definition is silent
    body: Body
    backward: Text | None
    forward: Forward | None
    intermediate: frozenset[str]
    no_need_buffer: frozenset[str]
    inplace: tuple[tuple[str, str], ...]  # input, output
    view: tuple[tuple[str, str], ...]
    updates: tuple[tuple[str, str], ...]
    selected_rows: tuple[tuple[str, str], ...]  # rows, gradient
    picked_by: str | None  # its output is the gradient of just the elements that this op picks
    surrogate: frozenset[str]
    hints: Hints
    requirements: tuple[tuple[str, Text], ...]  # message, condition

    @property
    def place(self) -> Place:
        return self.name_text.place

    @property
    def tensors(self) -> tuple[Value, ...]:
        return tuple(arg for arg in self.args if arg.is_tensor)

    @property
    def attributes(self) -> tuple[Value, ...]:
        return tuple(arg for arg in self.args if not arg.is_tensor)

    @property
    def visible_outputs(self) -> tuple[Value, ...]:
        return tuple(output for output in self.outputs if output.name not in self.intermediate)

    @property
    def has_authored_gradient(self) -> bool:
        return bool(self.backward or (isinstance(self.body, FormulaBody) and self.body.grads))

    @property
    def label(self) -> str:
        """How errors name the op. A private `_softmax` usually works for a public `softmax`."""
        return self.name.lstrip("_") or self.name

    @property
    def node_name(self) -> str:
        camel = "".join(part[:1].upper() + part[1:] for part in self.name.split("_"))
        return f"GradNode{camel}Mid"

    @property
    def edits_in_place(self) -> bool:
        """Whether the op is itself the in-place form, as a name ending in `_` says."""
        return bool(self.inplace) and self.name.endswith("_")

    @property
    def inplace_name(self) -> str | None:
        if not self.inplace:
            return None
        return self.name if self.edits_in_place else f"{self.name}_"

    @property
    def function_names(self) -> list[str]:
        """What Python calls the op, and its in-place form if that is another function."""
        return list(dict.fromkeys(filter(None, (python_name(self.name), self.inplace_name))))

    @property
    def is_public(self) -> bool:
        return not self.is_backward and not self.name.startswith("_")

    def argument(self, name: str) -> Value | None:
        return next((arg for arg in self.args if arg.name == name), None)
