"""Ties entries together: each op to its backward entry, each `invoke` to the ops that it calls."""

from __future__ import annotations

import enum
import functools
import graphlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..diagnostics import Report, did_you_mean, error_at
from ..naming import MODULE_ALIASES
from .invoke import Callee, Composition, callable_names, impl_kernel, parse_composition
from .load import load_specs
from .shape_only import check_shape_only
from .source import Source
from .spec import NO_DEFAULT, NUMBER_KINDS, InvokeBody, KernelBody, Kind, OpSpec, Value

# What a generated package calls its parts.
_PACKAGE_NAMES = (
    *("ops", "nodes", "kernels", "torch", "jax", "bind_kernel", "Tensor", "TensorLike"),
    *MODULE_ALIASES,
)

# What `picked_by` may name, and what the entry must then take besides gradients.
_PICKS: Mapping[str | None, str] = {
    "slice": "Index",
    "index": "Tensor[], Index",
    "take": "Tensor<int64>, int",
    "take_along_axis": "Tensor<int64>, int",
}


class Origin(enum.Enum):
    ARGUMENT = "argument"
    OUTPUT = "output"
    GRADIENT = "gradient"  # of an output
    DEFAULT = "default"


@dataclass(frozen=True)
class Binding:
    """Where an argument of a backward entry comes from."""

    arg: Value
    origin: Origin
    position: int  # among the forward op's arguments or outputs
    source: Value  # that argument or output; for a default, `arg` itself


@dataclass(frozen=True)
class BackwardLink:
    entry: OpSpec
    bindings: tuple[Binding, ...]
    gradients: Mapping[int, Value]  # the entry's output for each forward argument that has one


@dataclass(frozen=True)
class LinkedOp:
    spec: OpSpec
    link: BackwardLink | None
    composition: Composition | None
    # A backward entry that only composes ops is written out inside its node.
    is_inlined: bool


@functools.cache
def standard_specs() -> Sequence[OpSpec]:
    folder = Path(__file__).parent.parent / "standard"
    sources = [Source(path.name, path.read_bytes()) for path in sorted(folder.glob("*.yaml"))]
    specs, _ = load_specs(sources, Report())
    return specs


@functools.cache
def standard_ops() -> Mapping[str, Callee]:
    return callable_names((spec for spec in standard_specs() if spec.is_public), is_standard=True)


def link(specs: Sequence[OpSpec], left_out: Collection[str], report: Report) -> list[LinkedOp]:
    """`left_out` names entries that were faulty or skipped; a use of one is no new error."""
    by_name = _index(specs, report)
    links: dict[str, BackwardLink] = {}
    reached = [name for name, spec in by_name.items() if not spec.is_backward]
    mentioned = {spec.backward.name for spec in by_name.values() if spec.backward}
    for name in reached:  # grows as backward entries are found
        spec = by_name[name]
        if spec.backward is None or (spec.backward.name in left_out and report.errors):
            continue
        with report.catching():
            links[name] = _link_backward(spec, by_name)
            entry = by_name[links[name].entry.name] = links[name].entry
            reached.append(entry.name)
    for name, spec in by_name.items():
        is_orphan = spec.is_backward and name not in mentioned
        if is_orphan and not (spec.forward and spec.forward.op in left_out):
            report.warn(spec.place, f"no op names {name} as its backward, so it is left out")
    used = set(reached)
    kept = {name: spec for name, spec in by_name.items() if name in used}
    compositions = _compose(kept, left_out, report)
    check_shape_only(kept, compositions, report)
    called = {spec.name for composition in compositions.values() for spec, _ in composition.calls}
    links = {name: replace(found, entry=kept[found.entry.name]) for name, found in links.items()}
    linked = []
    for name, spec in kept.items():
        needs_function = (
            not spec.is_backward or spec.backward or name in called or spec.requirements
        )
        is_inlined = name in compositions and not needs_function
        linked.append(LinkedOp(spec, links.get(name), compositions.get(name), is_inlined))
    return linked


def _index(specs: Sequence[OpSpec], report: Report) -> dict[str, OpSpec]:
    by_name: dict[str, OpSpec] = {}
    functions: dict[str, OpSpec] = {}
    for spec in specs:
        if spec.name in _PACKAGE_NAMES:
            report.error(spec.place, f"a generated package needs the name {spec.name!r} for itself")
        elif spec.name.startswith("__"):
            message = "an op's name cannot start with two underscores, which Python rewrites"
            report.error(spec.place, message)
        elif clash := next((name for name in spec.function_names if name in functions), None):
            first = functions[clash].place
            report.error(spec.place, f"{clash} is already defined at {first.file}:{first.line}")
        else:
            by_name[spec.name] = spec
            functions |= dict.fromkeys(spec.function_names, spec)
    return by_name


def _link_backward(spec: OpSpec, by_name: Mapping[str, OpSpec]) -> BackwardLink:
    assert spec.backward is not None
    wanted = spec.backward.name
    entry = by_name.get(wanted)
    if entry is None or entry.forward is None:
        entries = [name for name, other in by_name.items() if other.is_backward]
        raise spec.backward.unreadable(
            0,
            len(spec.backward.value),
            f"{spec.name} names the backward entry {wanted!r}, which is not defined",
            f"Add `- backward_op: {wanted}`, or leave the op out with --skip {spec.name}. "
            + did_you_mean(wanted, entries),
        )
    forward = entry.forward
    if forward.op != spec.name:
        raise forward.text.error(
            0, f"{entry.name} is the backward of {spec.name}, not of {forward.op}"
        )
    for declared, actual, what in (
        (forward.args, spec.args, "arguments"),
        (forward.outputs, spec.outputs, "outputs"),
    ):
        if len(declared) != len(actual):
            message = f"{spec.name} has {len(actual)} {what}, but this line gives {len(declared)}"
            raise forward.text.error(0, message)
        for given, real in zip(declared, actual, strict=True):
            _check_type(given, real, spec)
    bindings = [_bind(arg, spec, entry) for arg in entry.args]
    if not any(binding.origin is Origin.GRADIENT for binding in bindings):
        expected = f"Tensor {forward.outputs[0].name}_grad"
        raise error_at(entry.place, f"{entry.name} takes no output's gradient, such as {expected}")
    positions = {f"{arg.name}_grad": at for at, arg in enumerate(forward.args) if arg.is_tensor}
    gradients = {}
    row_names = {rows for rows, _ in entry.selected_rows}
    for output in entry.outputs:
        if output.name in row_names:
            continue
        if output.name not in positions:
            message = f"{output.name!r} is not the gradient of a tensor argument of {spec.name}"
            hint = did_you_mean(output.name, positions, f"Expected {' or '.join(positions)}.")
            raise error_at(output.place, message, hint)
        source = spec.args[positions[output.name]]
        _check_type(output, source, spec)
        gradients[positions[output.name]] = _inheriting(output, source)
    if entry.picked_by:
        _check_pick(spec, entry, bindings, spec.args[next(iter(gradients))])
    inherited = {output.name: output for output in gradients.values()}
    entry = replace(
        entry,
        args=tuple(binding.arg for binding in bindings),
        outputs=tuple(inherited.get(output.name, output) for output in entry.outputs),
        dtypes=entry.dtypes or spec.dtypes,
    )
    return BackwardLink(entry, tuple(bindings), gradients)


def _check_pick(spec: OpSpec, entry: OpSpec, bindings: Sequence[Binding], picked: Value) -> None:
    """PyTorch and JAX never run a `kernel`, so they need not know such a gradient."""
    if not isinstance(spec.body, KernelBody) or len(entry.outputs) > 1 or entry.outputs[0].is_list:
        message = "`picked_by` is for the one gradient of an op that has a `kernel`"
        raise error_at(entry.place, message)
    picking = [b.arg for b in bindings if b.origin is not Origin.GRADIENT]
    given = ", ".join(arg.type_name for arg in picking)
    if _PICKS.get(entry.picked_by) != given:
        forms = ", ".join(f"{name} ({types})" for name, types in _PICKS.items())
        message = f"{entry.name} cannot be picked by {entry.picked_by} ({given})"
        raise error_at(entry.place, message, f"The ops that pick are {forms}.")
    for value in (picked, *picking):
        if value.optional and value.kind is not Kind.INT:
            raise error_at(entry.place, f"with `picked_by`, {value.name} cannot be optional")


def _check_type(given: Value, real: Value, op: OpSpec) -> None:
    same_kind = given.kind is real.kind or {given.kind, real.kind} <= set(NUMBER_KINDS)
    if not same_kind or given.is_list != real.is_list or given.dtype not in (None, real.dtype):
        message = f"{given.name} is {given.type_name} here, but {real.type_name} in {op.name}"
        raise error_at(given.place, message)


def _inheriting(value: Value, source: Value) -> Value:
    return replace(value, dtype=source.dtype, optional=value.optional or source.optional)


def _bind(arg: Value, spec: OpSpec, entry: OpSpec) -> Binding:
    assert entry.forward is not None
    args, outputs = entry.forward.args, entry.forward.outputs
    sources = {f"{value.name}_grad": (Origin.GRADIENT, at) for at, value in enumerate(outputs)}
    sources |= {value.name: (Origin.OUTPUT, at) for at, value in enumerate(outputs)}
    sources |= {value.name: (Origin.ARGUMENT, at) for at, value in enumerate(args)}
    if arg.name not in sources:
        if not arg.is_tensor and arg.default is not NO_DEFAULT:
            return Binding(arg, Origin.DEFAULT, 0, arg)
        message = (
            f"{arg.name!r} is not an argument, an output or an output's gradient of {spec.name}"
        )
        raise error_at(arg.place, message, did_you_mean(arg.name, sources))
    origin, position = sources[arg.name]
    source = (spec.args if origin is Origin.ARGUMENT else spec.outputs)[position]
    _check_type(arg, source, spec)
    return Binding(_inheriting(arg, source), origin, position, source)


def _compose(
    specs: dict[str, OpSpec], left_out: Collection[str], report: Report
) -> dict[str, Composition]:
    """Resolves each `invoke`. One that turns out to mean a kernel is replaced in `specs`."""
    local = callable_names(specs.values(), is_standard=False)
    compositions = {}
    follows_errors = {f"unknown op {name!r}" for name in left_out if report.errors}
    found = Report()
    for name, spec in specs.items():
        if not isinstance(spec.body, InvokeBody):
            continue
        with found.catching():
            if kernel := impl_kernel(spec, spec.body.text, local):
                specs[name] = replace(spec, body=kernel)
            else:
                compositions[name] = parse_composition(spec, spec.body.text, local, standard_ops)
    report.errors += [problem for problem in found.errors if problem.message not in follows_errors]
    calls = {
        name: {callee.name: offset for callee, offset in composition.calls}
        for name, composition in compositions.items()
    }
    while cycle := _find_cycle(calls):
        body = specs[cycle[0]].body
        assert isinstance(body, InvokeBody)
        place = body.text.place_of(calls[cycle[0]].pop(cycle[1]))
        report.error(place, f"these ops invoke each other in a cycle: {' -> '.join(cycle)}")
    return compositions


def _find_cycle(calls: Mapping[str, Collection[str]]) -> list[str]:
    try:
        graphlib.TopologicalSorter(calls).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return []
