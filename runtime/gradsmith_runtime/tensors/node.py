"""The base of every grad node, and the node that holds a leaf's gradient."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from ..launch.native import NodeFields

if TYPE_CHECKING:
    from .selected_rows import SelectedRows
    from .shortcuts import Placement
    from .tensor import Tensor
    from .wrappers import TensorWrapper, Wrapper

# Where a tensor's gradient goes: a node and which of its outputs. None if it needs no gradient.
Edge: TypeAlias = "tuple[GradNode, int] | None"
Edges: TypeAlias = "tuple[Edge, ...]"
Gradient: TypeAlias = "Tensor | SelectedRows"
Gradients: TypeAlias = "Sequence[Gradient | None]"
Hook: TypeAlias = "Callable[[Any], Gradient | None]"


class OutputHooks:
    """What is to happen to the summed gradient of one output."""

    __slots__ = ("functions", "keeper", "viewer")

    def __init__(self) -> None:
        self.functions: dict[object, Hook] = {}
        # Sees what the functions leave, and gets no copy, so it must not edit it.
        self.viewer: Callable[[Gradient], None] | None = None
        self.keeper: GradNodeAccumulation | None = None


class HookHandle:
    """Returned by `Tensor.register_hook`."""

    def __init__(self, hooks: OutputHooks, hook: Hook) -> None:
        self._hooks, self._key = hooks, object()
        hooks.functions[self._key] = hook

    def remove(self) -> None:
        self._hooks.functions.pop(self._key, None)


class GradNode(NodeFields):
    """One recorded call of an op."""

    __slots__ = ("__weakref__", "placement", "site")

    tensor_wrapper_names: ClassVar[tuple[str, ...]] = ()
    wrapper_slots: ClassVar[tuple[str, ...]] = ()  # the attribute for each of those names
    # Whether `backward` returns arrays that nothing else refers to, which a leaf may keep.
    makes_fresh_gradients: ClassVar[bool] = False
    # Whether it stands for other nodes, which the engine gets from `open` in place of `backward`.
    has_steps: ClassVar[bool] = False
    # Whether `backward` takes SelectedRows. Other nodes get them dense.
    takes_sparse_gradients: ClassVar[bool] = False
    # Whether `backward` takes a Total or a RegionGradient, too.
    takes_totals: ClassVar[bool] = False

    # Whether a user wrote its gradient, which then need not be linear.
    has_authored_gradient: ClassVar[bool] = False
    # A node with a list among its outputs has this as a slot.
    output_count = 1

    edges: Edges
    hooks: dict[int, OutputHooks] | None
    placement: Placement  # set if its output is a large view that was picked from
    site: str | None  # set under detect_anomaly

    def __init_subclass__(cls) -> None:
        cls.wrapper_slots = tuple(sys.intern(f"saved_{name}") for name in cls.tensor_wrapper_names)

    def backward(self, grads: Sequence[Any], wanted: Edges) -> Gradients:
        """The gradient for each edge that is not None in `wanted`."""
        raise NotImplementedError

    def backward_with_graph(self, grads: Sequence[Any], wanted: Edges) -> Gradients:
        """The same through recorded ops, so that it can be differentiated again."""
        return self.backward(grads, wanted)

    def open(self, grads: Sequence[Any]) -> tuple[Edges, Gradients]:
        """With `has_steps`: the edges into the time steps, and the gradient for each."""
        raise NotImplementedError

    def routes(self) -> Edges:
        """The edges by which gradients leave, as far as they are known before `open`."""
        return self.edges

    def clear_tensor_wrappers(self) -> None:
        self.is_tensor_wrappers_cleared = True

    def name(self) -> str:
        return type(self).__name__

    @property
    def tensor_wrappers(self) -> dict[str, Wrapper]:
        """What the node holds now, by name."""
        if self.is_tensor_wrappers_cleared:
            return {}
        names = self.tensor_wrapper_names
        return {name: held for name in names if (held := getattr(self, f"saved_{name}"))}

    def data_wrappers(self) -> list[TensorWrapper]:
        """A wrapper for each tensor whose data it holds now, those of lists included."""
        slots = () if self.is_tensor_wrappers_cleared else self.wrapper_slots
        return [part for slot in slots for part in getattr(self, slot).parts()]

    @property
    def next_functions(self) -> tuple[tuple[GradNode | None, int], ...]:
        return tuple(edge or (None, 0) for edge in self.edges)

    def hooks_of(self, output: int) -> OutputHooks:
        if self.hooks is None:
            self.hooks = {}
        return self.hooks.setdefault(output, OutputHooks())

    def __repr__(self) -> str:
        return f"<{self.name()}>"


# A fixed pool for all leaves, so that a forked child can replace locks that other threads held.
_leaf_locks: list[threading.RLock] = []


def _renew_locks() -> None:
    _leaf_locks[:] = [threading.RLock() for _ in range(31)]


_renew_locks()
os.register_at_fork(after_in_child=_renew_locks)


class GradNodeAccumulation(GradNode):
    """Holds a leaf's `grad`. It refers to the leaf weakly, so the two form no cycle."""

    __slots__ = ("_leaf", "grad")

    takes_sparse_gradients = True

    def __init__(self, leaf: Tensor | None = None) -> None:
        self.connect(())
        self._leaf = None if leaf is None else weakref.ref(leaf)
        self.grad: Any = None

    @property
    def variable(self) -> Tensor | None:
        """The leaf, while it lives."""
        return self._leaf() if self._leaf else None

    def _lock(self) -> threading.RLock:
        return _leaf_locks[self.order % len(_leaf_locks)]

    def accumulate(self, grad: Gradient) -> None:
        with self._lock():
            self.grad = grad if self.grad is None else self.grad + grad

    def backward(self, grads: Sequence[Any], wanted: Edges) -> Gradients:
        self.accumulate(grads[0])
        return ()
