"""Looks for lengths that fit an indexed formula, and for integers that keep it in range."""

from __future__ import annotations

import enum
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gradsmith.derivatives.gradcheck import flat_values
from gradsmith_codegen.definitions.spec import python_name
from gradsmith_runtime import abi
from gradsmith_runtime.launch.native import Array, Shape

from .trials import Facts, Range, Search, Trial

_DRAWS_PER_POOL = 600
_RARE_LENGTHS = (*range(1, 13), 16, 24, 32, 64)
_MOST_LENGTHS, _MIXED_FILLINGS, _MOST_CALLS = 60, 20, 600


class _Shapes(enum.Enum):
    USUAL = enum.auto()  # every tensor has one outer axis
    BROADCAST = enum.auto()  # only the first has
    OTHER_LENGTHS = enum.auto()


Lengths = Mapping[str, int]
# Makes the elements of an integer tensor, from its shape and one of the lengths.
Filler = Callable[[np.random.Generator, Shape, int], Array]


def _subscripts(random: np.random.Generator, shape: Shape, length: int) -> Array:
    return np.asarray(random.integers(length, size=shape))


def _counts(random: np.random.Generator, shape: Shape, length: int) -> Array:
    return _subscripts(random, shape, length) + 1


def _offsets(random: np.random.Generator, shape: Shape, length: int) -> Array:
    """They rise along the last axis, from 0 to the length."""
    steps = np.linspace(0, length, shape[-1]).round() if shape else np.array(length)
    return np.broadcast_to(steps, shape).copy()


_FILLERS: Sequence[Filler] = (_subscripts, _offsets, _counts)


class IndexedSearch(Search):
    usual_shapes = (_Shapes.USUAL,)
    int_guesses = (2, 3, 1, 0)  # it may be a length

    def __init__(self, op: Callable[..., Any], description: Mapping[str, Any]) -> None:
        super().__init__(op, description)
        self._layout = layout = description["layout"]
        texts = [n for arg in self._tensors for n in arg["core"]]
        texts += [*layout["output_lengths"], *layout["conditions"]]
        self._code = {text: compile(str(text), "<layout>", "eval") for text in texts}
        self._fitting: dict[str, list[Lengths]] = {}
        self._first: Lengths = {}  # those of the first call that worked

    def _variants(self, attributes: Facts, shapes: Any) -> list[tuple[Facts, Any]]:
        known = self._known(attributes)
        integers = [arg["name"] for arg in self._args if arg["type"] == "int"]
        # A stride of 1 would hide a factor that the gradient forgot.
        larger = [{**attributes, name: (known[name] or 0) + 1} for name in integers]
        others = [_Shapes.OTHER_LENGTHS, *([_Shapes.BROADCAST] if self._tensors[1:] else [])]
        return [*((values, shapes) for values in larger), *((attributes, x) for x in others)]

    def _known(self, attributes: Facts) -> dict[str, Any]:
        """Each attribute's value; for a tensor, None only if it is absent."""
        usual = {
            arg["name"]: arg.get("value", True) if arg["type"] == "Tensor" else arg.get("default")
            for arg in self._args
        }
        return usual | dict(attributes)

    def _attempt(self, attributes: Facts, shapes: Any, ranges: Sequence[Range]) -> Trial | None:
        candidates = self._lengths_for(attributes)
        if shapes is _Shapes.OTHER_LENGTHS:
            candidates = sorted(candidates, key=self._likeness)
        calls = 0
        for lengths in candidates[:_MOST_LENGTHS]:
            sized = self._shapes(attributes, lengths, shapes)
            for fillings in self._fillings(sized, lengths):
                calls += len(fillings)
                drawn = {
                    arg["name"]: self._value(arg, sized[arg["name"]], span)
                    for arg, span in zip(self._tensors, ranges, strict=True)
                }
                tried = (self._call({**drawn, **integers, **attributes}) for integers in fillings)
                if found := list(filter(None, tried)):
                    self._first = self._first or lengths
                    # Integers that miss every term are in range too, but leave nothing to check.
                    return max(found, key=lambda pair: np.unique(flat_values(pair[1])).size)[0]
            if calls >= _MOST_CALLS:
                break
        if not candidates:
            self._obstacle = self._obstacle or "no small lengths fit its layout and `require`"
        return None

    def _likeness(self, lengths: Lengths) -> int:
        """How much they have in common with the first: a value, or which of two is larger."""
        first = self._first
        pairs = itertools.permutations(first, 2)
        ordered = sum(first[a] < first[b] and lengths[a] <= lengths[b] for a, b in pairs)
        return 2 * ordered + len(lengths.items() & first.items())

    def _evaluator(self, attributes: Facts, lengths: Lengths) -> Callable[[int | str], Any]:
        """The layout's expressions are Python, as the op's own function has them."""
        names = {python_name(name): x for name, x in self._known(attributes).items()}
        names |= {**lengths, "_rt": abi, "_math": math}
        return lambda text: eval(self._code[text], names)

    def _lengths_for(self, attributes: Facts) -> list[Lengths]:
        """Those that fit, the best first: small, distinct, and above 2."""
        if (key := repr(attributes)) not in self._fitting:
            costs = ((self._cost(attributes, x), x) for x in self._guessed_lengths())
            ranked = sorted((pair for pair in costs if pair[0] < math.inf), key=lambda p: p[0])
            self._fitting[key] = [lengths for _, lengths in ranked]
        return self._fitting[key]

    def _guessed_lengths(self) -> Iterator[Lengths]:
        hinted = {
            axis: length
            for arg in self._tensors
            for axis, length in zip(arg["core"][::-1], _hinted_shape(arg)[::-1], strict=False)
            if axis in self._layout["lengths"]
        }
        free = [name for name in self._layout["lengths"] if name not in hinted]
        pools = (range(2, len(free) + 3), range(1, 10), _RARE_LENGTHS)
        draws = [self._random.choice(pool, (_DRAWS_PER_POOL, len(free))) for pool in pools]
        for row in dict.fromkeys(map(tuple, np.concatenate(draws).tolist())):
            yield hinted | dict(zip(free, row, strict=True))

    def _cost(self, attributes: Facts, lengths: Lengths) -> float:
        value = self._evaluator(attributes, lengths)
        try:
            if not all(map(value, self._layout["conditions"])):
                return math.inf
            cores = [[value(n) for n in arg["core"]] for arg in self._tensors]
            results = [value(n) for n in self._layout["output_lengths"]]
        except (ArithmeticError, ValueError):
            return math.inf
        if min(itertools.chain(results, *cores), default=1) < 1:
            return math.inf
        repeats = len(lengths) - len(set(lengths.values()))
        short = sum(max(3 - n, 0) ** 2 for n in (*lengths.values(), *set(results)))
        return float(sum(map(math.prod, cores)) * 2**repeats * 1.6**short)

    def _shapes(self, attributes: Facts, lengths: Lengths, shapes: _Shapes) -> dict[str, Shape]:
        value = self._evaluator(attributes, lengths)
        # Without outer axes, a tensor broadcasts with whatever the hints give the others.
        is_hinted = any(map(_hinted_shape, self._tensors))
        count = 0 if is_hinted else 1 if shapes is _Shapes.BROADCAST else len(self._tensors)
        sized = {}
        for k, arg in enumerate(self._tensors):
            core = tuple(map(value, arg["core"]))
            sized[arg["name"]] = tuple(arg.get("shape", (2, *core) if k < count else core))
        return sized

    def _fillings(self, shapes: Mapping[str, Shape], lengths: Lengths) -> Iterator[list[Facts]]:
        """Elements for the integer tensors that have no hint: each kind for all, and then mixed."""
        args = [
            arg
            for arg in self._tensors
            if arg.get("dtype", "").startswith("int") and not arg.keys() & {"range", "value"}
        ]
        if not args:
            yield [{}]
            return
        sizes = {n for shape in shapes.values() for n in shape} | {*lengths.values(), 1, 2}
        limits = sorted(sizes - {0}, reverse=True)

        def filled(ways: Sequence[tuple[Filler, int]]) -> Facts:
            return {
                arg["name"]: np.asarray(fill(self._random, shapes[arg["name"]], n), arg["dtype"])
                for arg, (fill, n) in zip(args, ways, strict=True)
            }

        def mixed(fillers: Sequence[Filler]) -> list[Facts]:
            ways = list(itertools.product(fillers, limits))
            choices = self._random.integers(len(ways), size=(_MIXED_FILLINGS, len(args)))
            return [filled([ways[k] for k in choice]) for choice in choices if args[1:]]

        for fill in _FILLERS:
            yield [*(filled([(fill, n)] * len(args)) for n in limits), *mixed([fill])]
        yield mixed(_FILLERS) + mixed(_FILLERS)


def _hinted_shape(arg: Facts) -> Shape:
    return tuple(np.shape(arg["value"]) if "value" in arg else arg.get("shape", ()))
