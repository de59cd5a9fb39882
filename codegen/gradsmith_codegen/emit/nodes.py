"""What the templates show of every grad node."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ..definitions.spec import OpSpec, Value
from ..naming import MODULE_ALIASES, Namer, natural_sort
from . import signatures
from .text import LINE_WIDTH, python_tuple

METHOD_NAMES = (*MODULE_ALIASES, "self", "grads", "wanted", "wants", "xp")
# Stands for the `Steps` of a recurrence among the names of a call's values.
STEPS = "@steps"


@dataclass(frozen=True)
class Wrapped:
    name: str
    maker: str  # the call that wraps it
    condition: str = ""  # empty if it is always wrapped
    holds_data: bool = True

    @property
    def conditional_maker(self) -> str:
        text = f"{self.maker} if {self.condition} else _rt.UNSAVED"
        fits = len(f"        self.saved_{self.name} = {text}") <= LINE_WIDTH
        return text if fits else f"(\n            {text}\n        )"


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


class NodeView:
    kind = "entry"
    kernel = ""  # the fused backward kernel, if there is one

    def __init__(self, spec: OpSpec) -> None:
        self.spec = spec
        self.differentiable: list[Value] = []
        self.wrapped: list[Wrapped] = []
        self.fields: dict[str, str] = {}  # the other slots, with their values
        self.makes_fresh_gradients = False
        self.output_count = len(spec.outputs)
        self._namer = Namer(METHOD_NAMES)
        values = (*spec.args, *spec.outputs)
        self._names = {value.name: self._namer.claim(value.python_name) for value in values}
        self._types = {value.name: signatures.annotation(value, converted=True) for value in values}
        self._taken: set[str] = set()

    def _take(self, name: str) -> str:
        """The constructor's parameter for a value of the forward call."""
        self._taken.add(name)
        return self._names[name]

    def _keep(self, attribute: str) -> str:
        self.fields[f"attr_{attribute}"] = self._take(attribute)
        return f"self.attr_{attribute}"

    @property
    def parameter_sources(self) -> list[str]:
        return [name for name in self._names if name in self._taken]

    @property
    def parameters(self) -> list[str]:
        return [f"{self._names[name]}: {self._types[name]}" for name in self.parameter_sources]

    @property
    def slots(self) -> tuple[str, ...]:
        return tuple(natural_sort([*self.fields, *(f"saved_{item.name}" for item in self.wrapped)]))

    @property
    def wrapper_names(self) -> tuple[str, ...]:
        return tuple(item.name for item in self.wrapped)

    def _inputs(self) -> list[str]:
        """Each tensor argument, or None for one that gets no gradient."""
        return [
            self._take(t.name) if t in self.differentiable else "None" for t in self.spec.tensors
        ]

    def _edges(self) -> str:
        if any(value.is_list or value.optional for value in self.differentiable):
            return f"_rt.edges_of({', '.join(self._inputs())})"
        return python_tuple(name if name == "None" else f"{name}._edge" for name in self._inputs())
