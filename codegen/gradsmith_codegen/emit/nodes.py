"""What the templates show of every grad node."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ..definitions.spec import Value
from ..formulas.schedule import KernelPlan
from ..naming import MODULE_ALIASES, natural_sort
from ..plan import OpPlan
from . import signatures
from .scope import Scope
from .text import LINE_WIDTH, python_tuple

METHOD_NAMES = (*MODULE_ALIASES, "self", "grads", "wanted", "wants", "xp")


@dataclass(frozen=True)
class Wrapped:
    name: str
    maker: str  # the call that wraps it
    condition: str = ""  # empty if it is always wrapped
    holds_data: bool = True

    @property
    def value(self) -> str:
        if not self.condition:
            return self.maker
        text = f"{self.maker} if {self.condition} else _rt.UNSAVED"
        fits = len(f"        self.saved_{self.name} = {text}") <= LINE_WIDTH
        margin = "\n" + " " * 12
        if len(margin + text) > LINE_WIDTH + 1:
            text = margin.join([self.maker, f"if {self.condition}", "else _rt.UNSAVED"])
        return text if fits else f"({margin}{text}\n        )"


@dataclass(frozen=True)
class Block:
    """Statements that run if any of some gradients is wanted."""

    condition: str
    statements: list[str]


def in_blocks(
    statements: Iterable[tuple[frozenset[int], str]], tests: Mapping[int, str]
) -> list[Block]:
    """Takes statements in order, each with the gradients that need it."""
    # What more gradients need never depends on what fewer need, so this keeps the order valid.
    ordered = sorted(statements, key=lambda item: (-len(item[0]), sorted(item[0])))
    return [
        Block(
            "" if len(serves) == len(tests) else " or ".join(tests[k] for k in sorted(serves)),
            [text for _, text in group],
        )
        for serves, group in itertools.groupby(ordered, key=lambda item: item[0])
    ]


def position_axes(kernel: KernelPlan) -> list[str]:
    """The last attribute of a kernel that draws. Outside `vmap`, a position counts all axes."""
    return ["-1"] if kernel.draws else []


class NodeView(Scope):
    """Its variables are those of the node's constructor. A subclass says what the node holds."""

    kind: str
    kernel = ""  # the fused backward kernel, if there is one
    takes_sparse_gradients = False
    next: NodeView | None = None  # the node that its backward records, if that is one op
    makes_fresh_gradients: bool
    differentiable: list[Value]
    wrapped: list[Wrapped]
    fields: dict[str, str]  # the other slots, with their values
    taken: set[str]  # the keys of the values that the constructor takes

    def __init__(self, op: OpPlan) -> None:
        super().__init__(op, METHOD_NAMES)
        self.output_count = len(op.spec.outputs)
        self.name, self.subject = op.spec.node_name, f"`{op.spec.name}`"
        self.has_authored_gradient = op.has_authored_gradient

    def _attribute_fields(self, attributes: Iterable[str]) -> dict[str, str]:
        return {f"attr_{name}": self.names[name] for name in attributes}

    def _annotation(self, key: str) -> str:
        for value in (*self.spec.args, *self.spec.outputs):
            if value.name == key:
                return signatures.annotation(value, converted=True)
        return "Tensor"

    @property
    def parameter_sources(self) -> list[str]:
        return [key for key in self.names if key in self.taken]

    @property
    def parameters(self) -> list[str]:
        return [f"{self.names[key]}: {self._annotation(key)}" for key in self.parameter_sources]

    @property
    def slots(self) -> tuple[str, ...]:
        return tuple(natural_sort([*self.fields, *(f"saved_{item.name}" for item in self.wrapped)]))

    @property
    def wrapper_names(self) -> tuple[str, ...]:
        return tuple(item.name for item in self.wrapped)

    def _inputs(self) -> list[str]:
        """Each tensor argument, or None for one that gets no gradient."""
        return [
            self.names[t.name] if t in self.differentiable else "None" for t in self.spec.tensors
        ]

    @property
    def edges(self) -> str:
        if any(value.is_list or value.optional for value in self.differentiable):
            return f"_rt.edges_of({', '.join(self._inputs())})"
        return python_tuple(name if name == "None" else f"{name}._edge" for name in self._inputs())
