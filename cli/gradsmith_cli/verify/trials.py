"""Looks for arguments at which an op can be called and is finite."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradsmith.derivatives.gradcheck import flat_values, float_results
from gradsmith_codegen.definitions.spec import REQUIRES_GRAD, python_name
from gradsmith_runtime.errors import UnboundKernelError
from gradsmith_runtime.launch.native import Array
from gradsmith_runtime.tensors.grad_mode import no_grad
from gradsmith_runtime.tensors.indexing import Placeholder
from gradsmith_runtime.tensors.tensor import Tensor
from gradsmith_standard.randomness import manual_seed

Facts = Mapping[str, Any]  # one argument, as the package's manifest describes it
Range = tuple[float, float]

_RANGES: Sequence[Range] = ((-2, 2), (0.1, 0.9), (-8, 8), (1.1, 3), (-0.9, 0.9), (-3, -1.1))
_RARE_RANGES: Sequence[Range] = (*_RANGES, (5, 20), (-20, -5), (30, 100), (200, 1000), (1e-3, 1e-2))
_RANGES_TO_CHECK = 4
_MIXED_ATTEMPTS = 100
# The first tensor's shape, and those that the others cycle through.
_SAME_SHAPES = (
    ((3, 4), [(3, 4)]),
    ((3, 3), [(3, 3)]),
    ((3, 4), [(4,)]),
    ((3, 4), [(3,)]),
    ((4,), [(4,)]),
    ((3, 4), [(4, 3), (3,)]),
    ((1, 2, 3, 3), [(1, 2, 3, 3)]),
)
_BROADCAST_SHAPES = ((3, 4), [(4,), (3, 1)])
_GUESSES: Mapping[str, Sequence[Any]] = {
    "bool": (False, True),
    "float": (0.7, 1.5),
    "Scalar": (0.7, 2),
    "DataType": ("float64",),
    "Place": ("cpu",),
    "Index": (0,),
}


class CannotCheckError(Exception):
    pass


@dataclass(frozen=True)
class Trial:
    """A call, as a function of the float tensors in it."""

    op: Callable[..., Any]
    args: Sequence[Facts]
    values: Mapping[str, Any]  # an argument that is left out has its default

    def _varied(self) -> Iterator[tuple[Facts, str, Array]]:
        for arg in self.args:
            value = self.values.get(arg["name"])
            if arg["type"] == "Tensor" and value is not None:
                for index, array in enumerate(value if arg.get("list") else [value]):
                    if array.dtype.kind == "f":
                        yield arg, arg["name"] + (f"[{index}]" if arg.get("list") else ""), array

    @property
    def names(self) -> list[str]:
        return [name for _, name, _ in self._varied()]

    @property
    def points(self) -> list[Array]:
        return [array for _, _, array in self._varied()]

    @property
    def surrogates(self) -> set[int]:
        return {k for k, (arg, _, _) in enumerate(self._varied()) if arg.get("surrogate")}

    def __call__(self, *tensors: Tensor) -> list[Tensor]:
        remaining = iter(tensors)

        def as_tensor(array: Array, arg: Facts) -> Tensor:
            tensor = next(remaining) if array.dtype.kind == "f" else Tensor(array)
            return tensor.copy() if arg.get("edited") else tensor

        keywords = {}
        for arg in self.args:
            if arg["name"] in self.values:
                value = self.values[arg["name"]]
                if arg["type"] == "Tensor" and value is not None:
                    is_list = arg.get("list")
                    value = [as_tensor(x, arg) for x in value] if is_list else as_tensor(value, arg)
                keywords[python_name(arg["name"])] = value
        manual_seed(0)  # a random op must draw the same numbers at each point
        return float_results(self.op(**keywords))


class Search:
    usual_shapes: Sequence[Any] = _SAME_SHAPES
    int_guesses: Sequence[int] = (1, 2, 0)

    def __init__(self, op: Callable[..., Any], description: Mapping[str, Any]) -> None:
        self._op, self._args = op, description["args"]
        self._tensors = [arg for arg in self._args if arg["type"] == "Tensor"]
        dtypes = description["dtypes"] or ["float64"]
        self._dtype = next((name for name in ("float64", "float32") if name in dtypes), dtypes[0])
        self._random = np.random.default_rng(0)
        self._obstacle = ""

    def trials(self) -> list[Trial]:
        """Calls in several ranges, with broadcasting, other attributes, and optionals absent."""
        for attributes, shapes in itertools.product(self._attribute_choices(), self.usual_shapes):
            if found := self._in_domain(attributes, shapes):
                break
        else:
            raise CannotCheckError(f"found no arguments that it accepts ({self._obstacle}).")
        ranges = found[0][0]
        absent = {a["name"]: None for a in self._tensors if a.get("optional")}
        flags = [a["name"] for a in self._args if a["type"] == "bool" and not a.get("list")]
        values = {a["name"]: a.get("value", a.get("default")) for a in self._args} | attributes
        changes: list[dict[str, Any]] = [{n: not values[n]} for n in flags if n != REQUIRES_GRAD]
        for arg in self._args:
            # A default of 0 or 1 would hide a factor that the gradient forgot.
            value = values[arg["name"]]
            if arg["type"] in ("float", "Scalar") and not arg.get("list"):
                changes.append({arg["name"]: 0.6 * (value or 0) + 0.23})
            elif arg["name"] in ("axis", "axes", "dim", "dims") and value in (-1, [-1], None):
                changes.append({arg["name"]: 0})
        changed = [(attributes | change, shapes) for change in (*changes, absent) if change]
        variants = (*changed, *self._variants(attributes, shapes))
        further = (self._attempt(*variant, ranges) for variant in variants)
        return [*(trial for _, trial in found), *filter(None, further)]

    def _variants(self, attributes: Facts, shapes: Any) -> list[tuple[Facts, Any]]:
        return [(attributes, _BROADCAST_SHAPES)] if len(self._tensors) > 1 else []

    def _attribute_choices(self) -> list[dict[str, Any]]:
        options, guesses = {}, {**_GUESSES, "int": self.int_guesses}
        for arg in self._args:
            if arg["type"] == "Tensor":
                continue
            if "value" in arg:
                given = arg["value"]
                options[arg["name"]] = [_index(given) if arg["type"] == "Index" else given]
            elif "default" not in arg:
                if arg["type"] not in guesses:
                    raise CannotCheckError(f"it needs a value for {arg['name']}.")
                options[arg["name"]] = [*guesses[arg["type"]]]
        combinations = itertools.islice(itertools.product(*options.values()), 6)
        return [dict(zip(options, values, strict=True)) for values in combinations]

    def _in_domain(self, attributes: Facts, shapes: Any) -> list[tuple[Sequence[Range], Trial]]:
        count = len(self._tensors)
        found: list[tuple[Sequence[Range], Trial]] = []
        for common in _RANGES:
            if trial := self._attempt(attributes, shapes, [common] * count):
                found.append(([common] * count, trial))
        # Where the call works but nothing was finite, the tensors may need ranges of their own.
        for _ in range(_MIXED_ATTEMPTS if not found and "finite" in self._obstacle else 0):
            mixed = [_RARE_RANGES[k] for k in self._random.integers(len(_RARE_RANGES), size=count)]
            if trial := self._attempt(attributes, shapes, mixed):
                return [(mixed, trial)]
        return found[:_RANGES_TO_CHECK]

    def _attempt(self, attributes: Facts, shapes: Any, ranges: Sequence[Range]) -> Trial | None:
        first, others = shapes
        usual = itertools.chain([first], itertools.cycle(others))
        is_broadcast = shapes is _BROADCAST_SHAPES
        values = {}
        try:
            for k, (arg, span) in enumerate(zip(self._tensors, ranges, strict=True)):
                shape = self._shape(arg, next(usual), is_broadcast and k > 0, attributes)
                values[arg["name"]] = self._value(arg, shape, span)
        except (ValueError, TypeError, OverflowError) as error:  # from a hint
            self._obstacle = self._obstacle or f"{type(error).__name__}: {error}"
            return None
        called = self._call(values | dict(attributes))
        return called[0] if called else None

    def _call(self, values: Facts) -> tuple[Trial, list[Tensor]] | None:
        """The trial and its results, if the op takes these arguments and is finite there."""
        try:
            trial = Trial(self._op, self._args, values)
            with no_grad():
                results = trial(*map(Tensor, trial.points))
        except UnboundKernelError as error:
            raise CannotCheckError(f"{error} With verify, do that in a --setup module.") from None
        except Exception as error:  # a user's kernel may raise anything at arguments it rejects
            self._obstacle = self._obstacle or f"{type(error).__name__}: {error}"
            return None
        if not np.isfinite(flat_values(results)).all():
            self._obstacle = "its results were never all finite"
            return None
        return trial, results

    def _shape(self, arg: Facts, usual: Any, is_broadcast: bool, attributes: Facts) -> Any:
        if "shape" in arg:
            return arg["shape"]
        if "core" not in arg:
            return [usual, usual] if arg.get("list") else usual
        known = {a["name"]: a["default"] for a in self._args if "default" in a} | dict(attributes)
        letters = list(dict.fromkeys(n for tensor in self._tensors for n in tensor["core"]))
        core = [
            n if isinstance(n, int) else known.get(n, 3 + letters.index(n) % 2) for n in arg["core"]
        ]
        return core if is_broadcast else [2, *core]

    def _value(self, arg: Facts, shape: Any, span: Range) -> Any:
        if "value" not in arg:
            arrays = [self._draw(arg, one, span) for one in (shape if arg.get("list") else [shape])]
        elif (given := arg["value"]) is None:
            return None
        else:
            arrays = [
                np.array(x, arg.get("dtype")) for x in (given if arg.get("list") else [given])
            ]
            real = arg.get("dtype", self._dtype)
            arrays = [x.astype(real) if x.dtype.kind == "f" else x for x in arrays]
        return arrays if arg.get("list") else arrays[0]

    def _draw(self, arg: Facts, shape: Any, span: Range) -> Array:
        dtype = np.dtype(arg.get("dtype", self._dtype))
        # 0 and 1 are valid as indices, labels and flags alike.
        low, high = arg.get("range", span if dtype.kind == "f" else (0, 2))
        draw = self._random.uniform if dtype.kind == "f" else self._random.integers
        return np.asarray(draw(low, high, shape), dtype)


def _index(hint: Any) -> tuple[Any, ...]:
    """A key written as between square brackets, with `array` for each index array."""
    words = {"...": ..., "None": None, "array": Placeholder.ARRAY}
    parts: list[Any] = []
    try:
        for part in map(str.strip, str(hint).split(",")):
            if ":" in part:
                parts.append(slice(*(int(end) if end.strip() else None for end in part.split(":"))))
            else:
                parts.append(words[part] if part in words else int(part))
    except (ValueError, TypeError):
        raise CannotCheckError(f"cannot read the index {hint!r}") from None
    return tuple(parts)
