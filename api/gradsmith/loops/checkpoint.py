"""The node of a run of steps that backward will record again.

The replay must record what the first run did, so the two pair up node by node. A node of the first
run lives on if the body let one of its tensors escape, and then takes its twin's gradients.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gradsmith_runtime.errors import GradError
from gradsmith_runtime.launch.native import next_order
from gradsmith_runtime.launch.settings import Scope
from gradsmith_runtime.tensors.grad_mode import enable_grad, replay_journal
from gradsmith_runtime.tensors.node import (
    Edges,
    Gradients,
    GradNode,
    GradNodeAccumulation,
    OutputHooks,
)
from gradsmith_runtime.tensors.tensor import Tensor
from gradsmith_standard.randomness import State, recording_draws, replaying_draws

from .fingerprint import Fingerprint
from .nodes import StepsNode
from .side_effects import Journal
from .steps import is_outside
from .structure import copied, tensors_in


class _Recording:
    """The nodes behind a state that are newer than `start`, in an order that a replay repeats."""

    def __init__(self, state: Any, trips: int, start: int) -> None:
        made = list(filter(_is_made_since(start), tensors_in(state, start)))
        self.exits: Edges = tuple([tensor._edge for tensor in made])
        self.nodes: list[GradNode] = []
        self.leaving: dict[tuple[GradNode, int], None] = {}
        fingerprint = Fingerprint()
        fingerprint.add([trips, *made])
        fingerprint.add_numbers(self._walk(start))
        for node in self.nodes:
            fingerprint.add_node(node)
        self.fingerprint = fingerprint.digest()

    def _walk(self, start: int) -> list[int]:
        """Finds the nodes and the edges that leave them, and gives the links as numbers."""
        nodes, leaving, links = self.nodes, self.leaving, []
        places: dict[Any, int] = {}
        edges, done = self.exits, 0
        while True:
            links.append(len(edges))
            for edge in edges:
                if edge is None:
                    links += (0, -1)
                elif is_outside(node := edge[0], start):
                    leaving[edge] = None
                    links += (places.setdefault(edge, -len(leaving)), 0)
                else:
                    if node not in places:
                        places[node] = len(nodes)
                        nodes.append(node)
                    links += (places[node], edge[1])
            if done == len(nodes):
                return links
            giver, done = nodes[done], done + 1
            is_plain = not giver.has_steps or type(giver) is Checkpoint
            edges = giver.edges if is_plain else giver.routes()


def _is_made_since(start: int) -> Callable[[Tensor], bool]:
    return lambda tensor: tensor._edge is not None and not is_outside(tensor._edge[0], start)


class _Trace(NamedTuple):
    """What is left of a node of the first run."""

    node: weakref.ref[GradNode]
    hooks: dict[int, OutputHooks]
    inner: dict[int, _Trace]  # for the checkpoint of a loop in the body


def _survivors(traces: dict[int, _Trace]) -> list[GradNode]:
    nodes = [node for trace in traces.values() if (node := trace.node())]
    return nodes + [node for trace in traces.values() for node in _survivors(trace.inner)]


def _outputs(node: GradNode) -> Edges:
    return tuple([(node, output) for output in range(node.output_count)])


class Checkpoint(StepsNode):
    """Stands for some steps of a loop, of which it keeps only the state before."""

    __slots__ = ("_before", "_jumps", "_start", "_steps", "_traces", "_trips", "fingerprint")

    def __init__(self, steps: Callable[[Any, int], tuple[Any, int]], before: Any) -> None:
        """`steps(state, most)` gives a later state and its trips. Nothing may edit `before`."""
        self._steps: Any = steps
        self._before = before
        self._jumps: dict[int, State] = {}
        self._traces: dict[int, _Trace] = {}  # by the node's place in the recording

    def run(self, most: int) -> tuple[Any, int]:
        """Takes the steps for the first time, and lets go of their nodes."""
        self._start = start = next_order()
        with recording_draws(self._jumps):
            state, self._trips = self._steps(copied(self._before), most)
        if not self._trips:
            return self._before, 0
        state = copied(state)
        recording = _Recording(state, self._trips, start)
        self.connect(tuple(recording.leaving))
        self.fingerprint = recording.fingerprint
        state = self._as_outputs(state, _is_made_since(start), start)
        traces = list(map(_trace_of, recording.nodes))
        del recording
        self._traces = dict(enumerate(traces))
        self.prune()
        for trace in self._traces.values():
            if (node := trace.node()) is not None:
                node.hooks = trace.hooks  # a hook that is added later outlives the node too
        return state, self._trips

    def prune(self) -> None:
        """Forgets the nodes that have died and left nothing."""
        self._traces = {
            place: trace
            for place, trace in self._traces.items()
            if trace.hooks or trace.inner or trace.node()
        }

    def routes(self) -> Edges:
        escaped = [edge for node in _survivors(self._traces) for edge in _outputs(node)]
        return (*self.edges, *escaped)

    def open(self, grads: Sequence[Any]) -> tuple[Edges, Gradients]:
        self._require_steps()
        start, journal = next_order(), Journal(self.edges)
        try:
            with replaying_draws(self._jumps), Scope(replay_journal, journal), enable_grad():
                state, trips = self._steps(copied(self._before), self._trips)
                state = copied(state)
        finally:
            journal.undo()
        replay = _Recording(state, trips, start)
        leaves = [
            (first[0], edge[0])
            for first, edge in zip(self.edges, replay.leaving, strict=False)
            if first and first != edge
        ]
        if replay.fingerprint != self.fingerprint or not all(
            _is_new_leaf(first, self._start) and _is_new_leaf(twin, start) for first, twin in leaves
        ):
            raise GradError(
                "while_loop: the steps that checkpoint_every recomputed differ from the first "
                "run. The tensors, numbers and attributes that cond and body use must stay as "
                "they were until backward, and their random numbers must come from gradsmith. "
                "Carry what changes in loop_vars, or drop checkpoint_every."
            )
        for first, twin in leaves:
            _forward(twin, first)
        self._pair_up(replay.nodes)
        return replay.exits, grads

    def _pair_up(self, twins: list[GradNode]) -> None:
        """Puts the first run's hooks and living nodes in the place of the replay's."""
        for place, twin in enumerate(twins):
            if not isinstance(twin, _Forwarding):
                twin.hooks = None
                if (trace := self._traces.get(place)) is not None:
                    _follow(twin, trace)

    def clear_tensor_wrappers(self) -> None:
        self._steps, self._before, self._traces = None, None, {}
        self.is_tensor_wrappers_cleared = True


def _trace_of(node: GradNode) -> _Trace:
    inner = node._traces if type(node) is Checkpoint else {}
    return _Trace(weakref.ref(node), {} if node.hooks is None else node.hooks, inner)


def _follow(twin: GradNode, trace: _Trace) -> None:
    if (node := trace.node()) is not None:
        _forward(twin, node)
        return
    twin.hooks = trace.hooks or None
    if isinstance(twin, Checkpoint):
        _inherit(twin._traces, trace.inner)


def _inherit(replayed: dict[int, _Trace], first: dict[int, _Trace]) -> None:
    """A nested checkpoint has had two first runs. What is left of the earlier one counts."""
    for place, trace in first.items():
        later = replayed.get(place)
        if later is None or (twin := later.node()) is None:
            inner = {} if later is None else later.inner
            _inherit(inner, trace.inner)
            replayed[place] = trace._replace(inner=inner)
        elif not isinstance(twin, _Forwarding):
            _follow(twin, trace)
            replayed[place] = later._replace(hooks=trace.hooks)


def _is_new_leaf(node: GradNode, start: int) -> bool:
    return isinstance(node, GradNodeAccumulation) and node.order < start


class _Link(dict[int, OutputHooks]):
    """The hooks of a forwarding node, which has no other field to spare for its target."""

    __slots__ = ("target",)

    target: GradNode

    def __bool__(self) -> bool:
        return True  # the engine skips no node that has hooks


class _Forwarding:
    """Makes a node pass its gradients, as they are, to another of its kind."""

    __slots__ = ()

    has_steps = True
    has_authored_gradient = makes_fresh_gradients = False
    hooks: _Link

    def routes(self) -> Edges:
        return _outputs(self.hooks.target)

    def open(self, grads: Sequence[Any]) -> tuple[Edges, Gradients]:
        return self.routes(), grads


def _forward(twin: GradNode, target: GradNode) -> None:
    """Changes `twin` itself, since saved tensors and inner loops refer to it as well as edges."""
    kind = type(twin)
    if not issubclass(kind, _Forwarding):
        known = (other for other in kind.__subclasses__() if issubclass(other, _Forwarding))
        made = next(known, None) or type(kind.__name__, (_Forwarding, kind), {"__slots__": ()})
        twin.__class__ = made
    twin.hooks = link = _Link()
    link.target = target
