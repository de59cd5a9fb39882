"""The comparisons that one trial goes through."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradsmith.derivatives.functional import jvp, pull_back
from gradsmith.derivatives.gradcheck import flat_values, gradient_function
from gradsmith_runtime.errors import NonlinearBackwardError
from gradsmith_runtime.launch.native import Array
from gradsmith_runtime.tensors.tensor import Tensor

from .trials import Trial

Function = Callable[..., Sequence[Tensor]]

_NEARBY_POINTS = 8


class MismatchError(Exception):
    pass


@dataclass(frozen=True)
class _Precision:
    spacing: float  # of the differences, relative to the size of an input
    tolerance: float
    epsilon: float


_DOUBLE = _Precision(1e-4, 1e-5, float(np.finfo(np.float64).eps))
_SINGLE = _Precision(5e-3, 2e-3, float(np.finfo(np.float32).eps))


def _probes(points: Sequence[Array]) -> list[Tensor]:
    return [Tensor(point, requires_grad=True) for point in points]


def _gradients(f: Function, points: Sequence[Array], seeds: Sequence[Array]) -> list[Array]:
    probes = _probes(points)
    return [g._data for g in pull_back(f(*probes), probes, seeds, create_graph=False)]


def _dot(left: Sequence[Tensor | Array], right: Sequence[Tensor | Array]) -> tuple[float, float]:
    """The inner product, and the sum of its terms' sizes, which bounds its rounding."""
    terms = flat_values(left) * flat_values(right)
    return float(terms.sum()), float(abs(terms).sum())


class Checker:
    def __init__(self, trial: Trial) -> None:
        self._trial, self._points = trial, trial.points
        self._random = np.random.default_rng(1)
        results = trial(*_probes(self._points))
        self.is_differentiable = any(result.requires_grad for result in results)
        dtypes = {x.dtype for x in self._points} | {y.dtype for y in results}
        self._precision = _DOUBLE if dtypes <= {np.dtype(np.float64)} else _SINGLE
        self._seeds = self._like(results)
        # How many comparisons were sharp enough to catch a wrong derivative.
        self.conclusive = 0

    def _like(self, models: Sequence[Any]) -> list[Array]:
        """Random values that stay away from 0, so that no element goes unweighted."""
        return [
            np.asarray(
                self._random.uniform(0.5, 1.5, x.shape) * self._random.choice((-1, 1), x.shape),
                x.dtype,
            )
            for x in models
        ]

    def _compare(
        self,
        f: Function,
        points: Sequence[Array],
        seeds: Sequence[Array],
        position: int,
        direction: Array,
        claimed: float,
    ) -> float | None:
        """The slope of the seeded results along `direction`, if it contradicts `claimed`."""
        precision, point = self._precision, points[position]
        h = precision.spacing * min(max(float(abs(point).mean()), 1e-3), 1e3)

        def at(distance: float) -> tuple[float, float]:
            moved = [*points]
            moved[position] = np.asarray(point + distance * direction, point.dtype)
            return _dot(f(*_probes(moved)), seeds)

        (below2, _), (below, size), (above, _), (above2, _) = (at(k * h) for k in (-2, -1, 1, 2))
        near, far = (above - below) / (2 * h), (above2 - below2) / (4 * h)
        measured = (4 * near - far) / 3
        # A kink or a pole nearby shows as the two spacings disagreeing.
        roughness, rounding = 10 * abs(near - far), 8 * precision.epsilon * size / h
        if not np.isfinite(measured + roughness):
            return None
        self.conclusive += roughness <= 0.01 * abs(measured) + 10 * rounding
        allowed = precision.tolerance * abs(measured) + roughness + rounding
        if abs(claimed - measured) <= allowed:
            return None
        # At a kink itself both spacings give the mean slope, but the fourth difference shows it.
        jump = abs(below2 - 4 * below + 6 * at(0)[0] - 4 * above + above2) / (2 * h)
        return None if abs(claimed - measured) <= allowed + jump else measured

    def first_order(self) -> None:
        trial, points = self._trial, self._points
        gradients = _gradients(trial, points, self._seeds)
        for position in sorted(set(range(len(points))) - trial.surrogates):
            for index in np.ndindex(points[position].shape):
                direction = np.zeros(points[position].shape)
                direction[index] = 1
                claimed = float(gradients[position][index])
                measured = self._compare(trial, points, self._seeds, position, direction, claimed)
                if measured is not None:
                    name = trial.names[position]
                    raise MismatchError(
                        f"the gradient of {name} is {claimed:.6g} where {name} = "
                        f"{points[position][index]:.4g}, but finite differences give {measured:.6g}"
                    )

    def recorded_gradients(self) -> None:
        """No gradient may change under `create_graph`, or with which others are wanted."""
        inputs, outputs = range(len(self._points)), range(len(self._seeds))
        for seeded in _subsets(outputs):
            for varied in _subsets(inputs):
                self._compare_recorded(self._points, varied, seeded)
        # Where the two round differently, they part only at some points.
        for _ in range(_NEARBY_POINTS):
            shifts = zip(self._points, self._like(self._points), strict=True)
            nearby = [np.asarray(x * (1 + 1e-4 * shift), x.dtype) for x, shift in shifts]
            self._compare_recorded(nearby, inputs, outputs)

    def _compare_recorded(
        self, points: Sequence[Array], varied: Sequence[int], seeded: Sequence[int]
    ) -> None:
        def gradients(wanted: Sequence[int], recorded: bool) -> dict[int, Array]:
            probes = [Tensor(x, requires_grad=k in wanted) for k, x in enumerate(points)]
            results, seeds = self._trial(*probes), [self._seeds[k] for k in seeded]
            inputs = [probes[k] for k in wanted]
            found = pull_back([results[k] for k in seeded], inputs, seeds, recorded)
            return {k: grad._data for k, grad in zip(wanted, found, strict=True)}

        names, expected = self._trial.names, gradients(range(len(points)), False)
        is_all = len(varied) == len(points)
        subset = (
            "" if is_all else f", with gradients only for {', '.join(names[k] for k in varied)}"
        )
        for recorded in (True,) if is_all else (False, True):
            for k, found in gradients(varied, recorded).items():
                size = abs(expected[k]).max(initial=1e-6, where=np.isfinite(expected[k]))
                margin = self._precision.tolerance * float(size)
                if not np.allclose(found, expected[k], rtol=0, atol=margin, equal_nan=True):
                    mode = " under create_graph" if recorded else ""
                    raise MismatchError(f"the gradient of {names[k]} changes{mode}{subset}")

    def second_order(self) -> None:
        trial, count = self._trial, len(self._points)
        gradient, points = gradient_function(trial, count), [*self._points, *self._seeds]
        names = [*trial.names, *["the output's gradient"] * len(self._seeds)]
        seeds = self._like(self._points)
        second = _gradients(gradient, points, seeds)
        for position in sorted(set(range(len(points))) - trial.surrogates):
            for direction in self._like([points[position]] * 3 if points[position].size else []):
                claimed, _ = _dot([second[position]], [direction])
                measured = self._compare(gradient, points, seeds, position, direction, claimed)
                if measured is not None:
                    raise MismatchError(
                        f"the second derivative by {names[position]} is {claimed:.6g} in a random "
                        f"direction, but finite differences give {measured:.6g}"
                    )

    def forward_mode(self) -> None:
        """The dot-product test, against a reverse mode that has passed already."""
        directions = self._like(self._points)
        try:
            _, tangents = jvp(self._trial, self._points, directions)
        except NonlinearBackwardError as error:
            if self._trial.surrogates:
                return
            raise MismatchError(f"{error} If that is meant, mark it `surrogate`") from None
        forward, size = _dot(tangents, self._seeds)
        reverse, other_size = _dot(_gradients(self._trial, self._points, self._seeds), directions)
        margin = self._precision.tolerance * max(size, other_size, 1e-6)
        if np.isfinite(reverse) and not abs(forward - reverse) <= margin:
            raise MismatchError(
                f"forward mode gives {forward:.6g} where reverse mode gives {reverse:.6g}"
            )


def _subsets(items: Sequence[int]) -> list[tuple[int, ...]]:
    """All the items, each alone, and all but each."""
    alone = [(item,) for item in items]
    others = [tuple(other for other in items if other != item) for item in items]
    return list(filter(None, dict.fromkeys([tuple(items), *alone, *others])))
