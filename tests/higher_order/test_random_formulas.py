"""Derivatives of seeded random formulas, to third order and in both modes, against mpmath."""

import functools
import itertools
import math
import operator

import mpmath
import numpy as np
import pytest

import gradsmith as gs
from support.branching_formulas import branching_formulas
from support.random_formulas import (
    REDUCTIONS,
    definitions,
    in_order,
    random_formulas,
    seed_and_count,
)

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*nothing (left to reduce|reads)")

TOLERANCE = 1e-11  # of the summed sizes of a gradient's terms
NARROW_TOLERANCE = 1e-6  # where a gradient passes through float32
LONG = 131  # past the terms that a step adds up by itself

mp = mpmath.mp.clone()
mp.dps = 90
STEP = mp.mpf(10) ** -18

SAME_NAME = (
    "exp expm1 log log1p sqrt sin cos tan asin acos atan atan2 sinh cosh tanh erf sign floor"
)
EXACT = {name: getattr(mp, name) for name in [*SAME_NAME.split(), "ceil"]} | {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "and": lambda a, b: a and b,
    "or": lambda a, b: a or b,
    "not": operator.not_,
    "negative": operator.neg,
    "abs": abs,
    "round": mp.nint,
    "floor_divide": lambda a, b: mp.floor(a / b),
    "copysign": lambda a, b: abs(a) if b >= 0 else -abs(a),
    "log2": lambda x: mp.log(x, 2),
    "rsqrt": lambda x: 1 / mp.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + mp.exp(-x)),
    "softplus": lambda x: mp.log(1 + mp.exp(x)),
    "logaddexp": lambda a, b: mp.log(mp.exp(a) + mp.exp(b)),
    "relu": lambda x: max(x, mp.zero),
    "minimum": min,
    "maximum": max,
    "clip": lambda x, low, high: min(max(x, low), high),
    "where": lambda c, a, b: a if c else b,
    "if": lambda c, a, b: a if c else b,
}
NAMED = {"gain": 0.75, "shift": 1, "flag": 1, "pi": math.pi, "e": math.e}


def real_or_nan(op, *operands):
    try:
        value = EXACT[op](*operands)
    except ZeroDivisionError:
        return mp.nan
    return mp.nan if isinstance(value, mp.mpc) else value


def evaluate(formula, points, axis, held=None):
    """Each term's value. What is detached keeps its value in `held`."""
    values, full = {}, np.broadcast_shapes(*(point.shape for point in points))
    for term in in_order(formula.outputs):
        operands = [values[operand] for operand in term.operands]
        if term.op == "tensor":
            value = np.broadcast_to(points[formula.tensors.index(term.text)], full)
        elif not operands:
            value = mp.mpf(float(NAMED.get(term.text, term.text)))
        elif term.op == "detach":
            value = held[term] if held else operands[0]
        elif term.op in REDUCTIONS:
            value = getattr(np, term.op)(np.broadcast_to(operands[0], full), axis, keepdims=True)
        else:
            value = np.frompyfunc(functools.partial(real_or_nan, term.op), len(operands), 1)(
                *operands
            )
        values[term] = value
    return values


def exact_derivative(formula, points, axis, weights, directions):
    """The mixed derivative of the weighted outputs along the directions, by central differences."""
    full = np.broadcast_shapes(*(point.shape for point in points))
    points = [np.frompyfunc(mp.mpf, 1, 1)(point.astype(float)) for point in points]
    held, total = evaluate(formula, points, axis), mp.zero
    for signs in itertools.product([1, -1], repeat=len(directions)):
        moved = points
        for sign, direction in zip(signs, directions, strict=True):
            moved = [
                x + d.astype(object) * (sign * STEP) for x, d in zip(moved, direction, strict=True)
            ]
        values = evaluate(formula, moved, axis, held)
        for output, weight in zip(formula.outputs, weights, strict=True):
            if weight is not None:
                shape = full if output.per_element else np.shape(values[output])
                total += math.prod(signs) * np.sum(values[output] * weight.reshape(shape))
    return float(total / (2 * STEP) ** len(directions))


BRANCHING = branching_formulas(*seed_and_count(3, 20))
FORMULAS = [*random_formulas(*seed_and_count(11, 24)), *BRANCHING]


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops(
        definitions(FORMULAS).replace("  formula", "  dtypes: [float64]\n  formula")
    )


class Trial:
    """A formula at a random point. Most outputs have a weight, and most inputs vary."""

    def __init__(self, ops, formula):
        self.rng = rng = np.random.default_rng(list(repr(formula).encode()))
        axes = {"int": [0, 1], "int[]": [0, 1, None, None], None: [-1]}[formula.axis_type]
        self.formula, self.axis = formula, axes[rng.integers(len(axes))]
        attributes = {"axis": self.axis} if formula.axis_type else {}
        self.op = functools.partial(getattr(ops, formula.name), **attributes)
        self.is_long = formula.reduces and rng.random() < 0.15
        length = LONG if self.is_long else 3
        self.shapes = {"x": (2, length), "y": (length,), "z": (2, 1)}
        self.tolerance = NARROW_TOLERANCE if formula.narrow else TOLERANCE
        self.varies = rng.random(len(formula.tensors)) < 0.6
        self.varies[rng.integers(len(formula.tensors))] = True
        self.arrays = self._arrays()
        self.points = list(itertools.compress(self.arrays, self.varies))
        self.weights = [rng.normal(size=out.shape) for out in self.outputs(*self.points)]
        if len(self.weights) > 1 and rng.random() < 0.5:
            self.weights[rng.integers(len(self.weights))] = None

    def _arrays(self):
        return [
            self.rng.uniform(-2, 2, self.shapes[name]).astype(
                np.float32 if name in self.formula.narrow else np.float64
            )
            for name in self.formula.tensors
        ]

    def direction(self):
        return list(itertools.compress(self._arrays(), self.varies))

    def _among(self, varying, others):
        varying = iter(varying)
        return [next(varying) if v else x for v, x in zip(self.varies, others, strict=True)]

    def outputs(self, *inputs):
        outputs = self.op(*self._among(inputs, self.arrays))
        return outputs if isinstance(outputs, tuple) else (outputs,)

    def loss(self, *inputs):
        pairs = zip(self.outputs(*inputs), self.weights, strict=True)
        return sum((out * weight).sum() for out, weight in pairs if weight is not None)

    def exact(self, directions):
        zeros = [np.zeros(array.shape) for array in self.arrays]
        directions = [self._among(direction, zeros) for direction in directions]
        return exact_derivative(self.formula, self.arrays, self.axis, self.weights, directions)


def along(value, inputs, direction, create_graph):
    """The derivative of `value` along a direction by reverse mode, and the size of its terms."""
    grads = [None] * len(inputs)
    if value.requires_grad:
        grads = gs.grad(value, inputs, None, True, create_graph, allow_unused=True)
    terms = [g * d.astype(float) for g, d in zip(grads, direction, strict=True) if g is not None]
    size = sum(abs(term.numpy()).sum() for term in terms)
    return sum((term.sum() for term in terms), gs.tensor(0.0)), 1 + size


each_formula = pytest.mark.parametrize("formula", FORMULAS, ids=lambda formula: formula.name)


@each_formula
def test_reverse_mode_to_third_order(ops, formula):
    trial = Trial(ops, formula)
    inputs = [gs.tensor(point, requires_grad=True) for point in trial.points]
    value, directions = trial.loss(*inputs), []
    for order in (1, 2) if trial.is_long else (1, 2, 3):
        directions.append(trial.direction())
        expected = trial.exact(directions)
        # Without a graph the last step runs the fused kernels; with one, standard ops.
        for found, size in [along(value, inputs, directions[-1], graph) for graph in (False, True)]:
            assert abs(found.item() - expected) <= trial.tolerance * size, (
                f"order {order}\n{formula}"
            )
        value = found


@each_formula
def test_each_input_alone_gets_its_gradient(ops, formula):
    trial = Trial(ops, formula)
    for varies in np.eye(len(formula.tensors), dtype=bool):
        trial.varies = varies
        inputs = [gs.tensor(trial.arrays[varies.argmax()], requires_grad=True)]
        direction = trial.direction()
        expected = trial.exact([direction])
        for create_graph in (False, True):
            found, size = along(trial.loss(*inputs), inputs, direction, create_graph)
            assert abs(found.item() - expected) <= trial.tolerance * size, formula


@each_formula
def test_forward_and_reverse_mode_pass_the_dot_product_test(ops, formula):
    trial = Trial(ops, formula)
    inputs, tangents = [gs.tensor(x, requires_grad=True) for x in trial.points], trial.direction()
    reverse, size = along(trial.loss(*inputs), inputs, tangents, create_graph=False)
    pairs = zip(gs.jvp(trial.outputs, trial.points, tangents)[1], trial.weights, strict=True)
    forward = sum(np.vdot(pushed, weight) for pushed, weight in pairs if weight is not None)
    assert abs(forward - reverse.item()) <= trial.tolerance * size, formula


@each_formula
def test_forward_over_forward_mode(ops, formula):
    trial = Trial(ops, formula)
    first, second = trial.direction(), trial.direction()
    _, found = gs.jvp(lambda *xs: gs.jvp(trial.loss, xs, first)[1], trial.points, second)
    expected = pytest.approx(
        trial.exact([first, second]), 100 * trial.tolerance, 10 * trial.tolerance
    )
    assert found.item() == expected, formula


@pytest.mark.parametrize("formula", BRANCHING, ids=lambda formula: formula.name)
def test_detect_anomaly_lets_untaken_branches_pass(ops, formula):
    trial = Trial(ops, formula)
    inputs = [gs.tensor(point, requires_grad=True) for point in trial.points]
    with gs.detect_anomaly():
        value = trial.loss(*inputs)
        for _ in range(3):
            value, _ = along(value, inputs, trial.direction(), create_graph=True)
    assert math.isfinite(value.item())
