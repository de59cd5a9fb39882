"""Calls of every standard formula at hard points, with what our tensors give there."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import gradsmith as gs
import gradsmith_ops
from gradsmith_bridges import rules
from gradsmith_codegen.definitions.spec import NO_DEFAULT
from gradsmith_codegen.emit.framework_rules import RuleView
from gradsmith_codegen.emit.modules import module_views
from gradsmith_codegen.inputs import read_definitions
from gradsmith_codegen.plan import plan_package

ROOT = Path(__file__).resolve().parents[2]
FILES = [Path(__file__).with_name("portable_ops.yaml")]
# Zeros, bounds, where a sigmoid rounds to 1, and where an exponential overflows.
MODERATE = [-2.5, -1, -0.5, -0.0, 0, 0.5, 1, 3]
FLOATS = [*MODERATE, -800, 40, 800, -np.inf, np.inf, np.nan]
INTEGERS = [-(2**31), -7, -3, -2, -1, 0, 1, 2, 3, 4, 7, 31, 70, 2**31 - 1]
SHAPE = (98, 4)


@functools.cache
def _views(is_standard):
    plan = plan_package(read_definitions([ROOT / "yaml"] if is_standard else FILES))
    return [
        (module, view)
        for module in module_views(plan, is_standard)
        for view in module.functions
        if view.op.formula
    ]


@functools.cache
def _test_package():
    return gs.load_ops(*FILES)


@dataclass(frozen=True, eq=False)
class Case:
    module: Any
    view: Any
    is_standard: bool
    dtype: str
    has_optionals: bool = True
    scale: float = 0  # if set, the first tensor holds only moderate numbers times this

    def __str__(self):
        variant = f"-{self.scale:.0e}" if self.scale else "" if self.has_optionals else "-bare"
        return f"{self.module.name}.{self.view.name}-{self.dtype}{variant}"

    @property
    def package(self):
        return gradsmith_ops if self.is_standard else _test_package()

    @property
    def _generated(self):
        return import_module(f"{self.package.__name__}.ops._{self.module.name}")

    @functools.cached_property
    def rule(self):
        """A package has rules only for the formulas that a framework's functions reach."""
        fields = RuleView(self.view, self.is_standard).arguments
        names = {"_rt": rules, "_ops": self._generated, "_kernels": self.package.kernels}
        return eval(f"_rt.Formula({', '.join(fields)})", names)

    @functools.cached_property
    def arrays(self):
        """The first half has every pair of hard points, and the second has many ties."""
        random, arrays = np.random.default_rng(0), []
        for k, tensor in enumerate(self.view.spec.tensors):
            dtype = tensor.dtype or self.dtype
            points = FLOATS if "float" in dtype else INTEGERS
            pairs = np.array(list(itertools.product(points, points)))
            hard = pairs[:, k] if k < 2 else random.choice(points, len(pairs))
            array = np.concatenate([hard, random.choice(MODERATE, len(pairs))]).reshape(SHAPE)
            if self.scale:
                array = random.choice(MODERATE, SHAPE) * (1 if k else self.scale)
            array = array > 0 if dtype == "bool" else array.astype(dtype)
            arrays.append(array if self.has_optionals or not tensor.optional else None)
        return arrays

    @functools.cached_property
    def attributes(self):
        values = []
        for arg in self.view.spec.attributes:
            value = arg.default
            if arg.name == "axis":
                value = (-1,) if arg.is_list else -1
            elif value is NO_DEFAULT or (value is None and self.has_optionals):
                value = {"bool": True, "int": 2}.get(arg.kind.value, 0.5)
            values.append(value)
        return tuple(values)

    @property
    def varied(self):
        """The positions of the tensors that get a gradient."""
        floats = [k for k, x in enumerate(self.arrays) if x is not None and x.dtype.kind == "f"]
        return floats if self.rule.derivative else []

    @property
    def has_second_order(self):
        """The primitives have, and the test package. Tracing the long formulas takes too long."""
        is_primitive = self.module.name in ("arithmetic", "logic", "math", "special")
        is_short = is_primitive or self.view.name in ("sum", "max", "min") or not self.is_standard
        return is_short and self.dtype == "float64"

    def kernel(self, *tensors):
        spec = self.view.spec
        named = zip((*spec.tensors, *spec.attributes), (*tensors, *self.attributes), strict=True)
        outputs = getattr(self._generated, self.view.name)(**{a.python_name: x for a, x in named})
        return outputs if isinstance(outputs, tuple) else (outputs,)

    def derivatives(self, function, tensors, make, vjp, jvp):
        """Values, gradients, and then gradients of those and tangents, in any framework."""

        def floats(*varied):
            given = dict(enumerate(tensors)) | dict(zip(self.varied, varied, strict=True))
            return tuple(x for x in function(*given.values()) if "float" in str(x.dtype))

        def weights(values):
            return tuple(make(weight(x.shape, str(x.dtype).split(".")[-1])) for x in values)

        def gradients(*varied):
            return tuple(vjp(floats, varied, weights))

        found = {"values": function(*tensors)}
        if primals := tuple(tensors[k] for k in self.varied):
            found["gradients"] = gradients(*primals)
            if self.has_second_order:
                found["second"] = vjp(gradients, primals, weights)
                found["tangents"] = jvp(floats, primals, weights(primals))
        return found

    @functools.cached_property
    def expected(self):
        def vjp(function, primals, weights):
            is_nested = primals[0].requires_grad  # else the backward kernel runs
            leaves = primals if is_nested else [x.detach().requires_grad_() for x in primals]
            outputs = function(*leaves)
            total = sum((x * w).sum() for x, w in zip(outputs, weights(outputs), strict=True))
            if not total.requires_grad:
                return [gs.zeros_like(x) for x in leaves]
            found = gs.grad(total, leaves, create_graph=is_nested, allow_unused=True)
            return [
                gs.zeros_like(x) if g is None else g for x, g in zip(leaves, found, strict=True)
            ]

        def jvp(*given):
            return gs.jvp(*given)[1]

        return self.derivatives(self.kernel, self.tensors(gs.tensor), gs.tensor, vjp, jvp)

    def tensors(self, make):
        return [None if x is None else make(x) for x in self.arrays]

    def check(self, found):
        tolerance = 1e-9 if self.dtype == "float64" else 1e-4
        # Sums cancel, but a slope that is merely small must keep its digits.
        is_primitive = len(self.arrays) == 1 and self.module.name in ("arithmetic", "math")
        for what, values in found.items():
            for ours, theirs in zip(self.expected[what], values, strict=True):
                ours, theirs = ours.numpy(), np.asarray(theirs)
                if ours.dtype.kind != "f":
                    np.testing.assert_array_equal(theirs, ours, what, strict=True)
                    continue
                least = np.finfo(ours.dtype).tiny if is_primitive else tolerance
                if self.scale:
                    least *= np.abs(ours[np.isfinite(ours)]).max(initial=0)
                np.testing.assert_allclose(theirs, ours, tolerance, least, True, what, strict=True)


def weight(shape, dtype):
    """Some are zero, which an exponential that overflowed must leave zero."""
    return np.resize(np.array([1, -0.75, 0, 2, 0.5], dtype), tuple(shape))


def cases(*dtypes):
    found = []
    for is_standard in True, False:
        for (module, view), dtype in itertools.product(_views(is_standard), dtypes):
            if dtype in view.op.dtypes:
                found.append(Case(module, view, is_standard, dtype))
                if any(arg.optional and arg.name != "axis" for arg in view.spec.args):
                    found.append(Case(module, view, is_standard, dtype, has_optionals=False))
    return found


def scaled_cases():
    """Formulas that keep their squares in range, which a compiler must not undo."""
    names = ("std", "layer_norm", "rms_norm", "_euclidean_norm", "divide")
    chosen = [case for case in cases("float32") if case.view.name in names and case.has_optionals]
    return [replace(case, scale=2.0**power) for case in chosen for power in (-100, 124)]
