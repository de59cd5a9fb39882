"""Random arguments for an indexed formula, and the comparison of an op with the interpreter."""

import functools
import math

import numpy as np
import pytest

import gradsmith as gs
from support.interpreter import Interpreter
from support.layouts import LAYOUTS, broadcastable, grid_values, laid_out, strided_tensor

SHORT = (1, 2, 3, 3, 4, 5, 7, 8, 9, 17)  # around the vector widths
LONG = (33, 67, 129, 131, 257, 263, 515)  # past a tile
HUGE = (3, 8, 17, 64, 131, 515, 1031, 4099, 40_001)
WILD = {
    "real": (),
    "integer": (2**62, -(2**63), 2**63 - 1, -(2**31), 2**32),
    "index": (-1, -2, 2**62, -(2**63), 2**63 - 1, 2**32),
    # A range as long as 2**62 would be no mistake with `pad`, only slow.
    "offsets": (-1, 0, 600),
    "position": (np.nan, np.inf, -np.inf, 1e30, -1e30, 2.0**32),
}
# Of the summed sizes of a result's terms.
TOLERANCES = {"float32": 3e-5, "float64": 1e-11}


def random_lengths(formula, rng, nests, choices, budget):
    """Draws from each of `choices` in turn, and then short lengths, as far as the budget goes."""
    names = rng.permutation(sorted(formula.lengths - {"2", "3"})).tolist()
    if "carry" in formula.keys and rng.random() < 0.8:  # the steps get the first choice
        names.sort(key=lambda name: name != "N")
    lengths = dict.fromkeys(names, 1) | {"2": 2, "3": 3}
    nests = [*nests, *([axis.split()[0] for axis in table.axes] for table in formula.tensors)]
    for name, options in zip(names, [*choices, *[SHORT] * len(names)], strict=False):
        for length in [*rng.permutation(options).tolist(), *SHORT[::-1]]:
            lengths[name] = length
            if all(math.prod(lengths[x] or 1 for x in nest) <= budget for nest in nests):
                break
    return lengths


def random_array(table, shape, lengths, dtype, rng):
    bound = lengths.get(table.into, 0)
    match table.holds:
        case "integer":
            return rng.integers(-3, 9, shape)
        case "index":
            # With few destinations, many terms collide and many segments are empty.
            return rng.integers(max(rng.choice([bound, bound, min(bound, 2)]), 1), size=shape)
        case "offsets":
            offsets = rng.integers(bound + 1, size=shape)
            return offsets if rng.random() < 0.1 and shape[-1] < 20 else np.sort(offsets)
        case "position":
            return np.asarray(rng.integers(-8, 4 * bound + 8, shape) / 4, dtype)
    return grid_values(rng, shape, dtype)


class Call:
    """An op's arguments, with directions for those that vary and weights for some outputs."""

    def __init__(self, entry, arguments, dtype, rng):
        self.entry, self.arguments, self.dtype, self.rng = entry, arguments, dtype, rng
        self.interpreter = Interpreter(entry)
        reals = [k for k, x in arguments.items() if isinstance(x, np.ndarray) and x.dtype == dtype]
        varying = [name for name in reals if rng.random() < 0.7] or reals[:1]
        self.tangents = {name: grid_values(rng, arguments[name].shape, dtype) for name in varying}
        outputs = [name for name, kind in self.interpreter.outputs.items() if kind == "Tensor"]
        self.weighted = [name for name in outputs if rng.random() < 0.7] or outputs[:1]
        self.weights = {}

    def __repr__(self):
        listed = "".join(f"\n{name} = {value!r}" for name, value in self.arguments.items())
        return f"{self.dtype}, {list(self.tangents)} vary, {self.weighted} have a gradient{listed}"

    @functools.cached_property
    def expected(self):
        """The interpreter's run, or None for an IndexError."""
        try:
            return self.interpreter.run(self.arguments, self.tangents)
        except IndexError:
            return None

    def outputs(self, op, *varying):
        arguments = {
            name: strided_tensor(x) if isinstance(x, np.ndarray) else x
            for name, x in self.arguments.items()
        }
        results = op(**arguments | dict(zip(self.tangents, varying, strict=False)))
        results = results if isinstance(results, tuple) else (results,)
        return dict(zip(self.interpreter.outputs, results, strict=True))

    def gradients(self, op, create_graph=False):
        """The outputs, the varying inputs, the weights, and the gradients."""
        inputs = [strided_tensor(self.arguments[name], True) for name in self.tangents]
        outputs = self.outputs(op, *inputs)
        for name in self.weighted:
            if name not in self.weights:
                weight = grid_values(self.rng, outputs[name].shape, self.dtype)
                self.weights[name] = laid_out(self.rng, weight, self.rng.choice(LAYOUTS))
        weights = [strided_tensor(self.weights[name], create_graph) for name in self.weighted]
        weighted = [outputs[name] for name in self.weighted]
        return outputs, inputs, weights, pull_back(weighted, weights, inputs, create_graph)

    def assert_close(self, what, found, expected, size, is_value=False):
        """Where a derivative is not finite, there is more than one way to say so."""
        found = found.numpy()
        assert (found.shape, found.dtype) == (expected.shape, self.dtype), what
        with np.errstate(all="ignore"):
            right = abs(found - expected) <= TOLERANCES[self.dtype] * (1 + size)
        if is_value:
            right |= (found == expected) | (np.isnan(found) & np.isnan(expected))
        right |= np.isfinite(expected) & ~np.isfinite(size) if is_value else ~np.isfinite(size)
        assert right.all(), (
            f"{what}, at {np.argwhere(~right)[:5].tolist()} of {found.shape}: "
            f"{found[~right][:5]}, not {expected[~right][:5]}"
        )

    def check_values(self, op):
        if self.expected is None:
            with pytest.raises(IndexError):
                self.outputs(op)
        else:
            self._check_outputs(self.outputs(op))

    def _check_outputs(self, outputs):
        for name, found in outputs.items():
            expected = self.expected.output(name)
            if name in self.expected.real_names:
                self.assert_close(name, found, expected, self.expected.output(name, "error"), True)
            else:
                np.testing.assert_array_equal(found.numpy(), expected, name, strict=True)

    def _check_inputs(self, what, found, order):
        derivatives = self.expected.derivatives(self.weights)
        for name, derivative in zip(self.tangents, found, strict=True):
            expected, size = derivatives[name][order - 1 :: 2]
            self.assert_close(f"{what} of {name}", derivative, expected, size)

    def _check_tangents(self, what, found):
        for name, tangent in zip(self.weighted, found, strict=True):
            expected, size = (self.expected.output(name, part) for part in ("tangent", "error"))
            self.assert_close(f"{what} of {name}", tangent, expected, size + abs(expected))

    def check_fused_gradient(self, op):
        outputs, _, _, gradients = self.gradients(op)
        self._check_outputs(outputs)
        self._check_inputs("fused gradient", gradients, 1)

    def check_second_order(self, op):
        _, inputs, weights, gradients = self.gradients(op, create_graph=True)
        self._check_inputs("recorded gradient", gradients, 1)
        seconds = pull_back(gradients, self.tangents.values(), [*inputs, *weights])
        self._check_inputs("Hessian-vector product", seconds[: len(inputs)], 2)
        self._check_tangents("second derivative by the weight", seconds[len(inputs) :])

    def check_forward_mode(self, op):
        def weighted(*inputs):
            outputs = self.outputs(op, *inputs)
            return [outputs[name] for name in self.weighted]

        primals = [self.arguments[name] for name in self.tangents]
        self._check_tangents("tangent", gs.jvp(weighted, primals, [*self.tangents.values()])[1])


def pull_back(outputs, weights, inputs, create_graph=False):
    """As `gs.grad`, with zeros where there is no path."""
    paths = [(y, weight) for y, weight in zip(outputs, weights, strict=True) if y.requires_grad]
    found = [None] * len(inputs)
    if paths:
        outputs, weights = map(list, zip(*paths, strict=True))
        found = gs.grad(outputs, inputs, weights, None, create_graph, allow_unused=True)
    return [gs.zeros_like(x) if g is None else g for x, g in zip(inputs, found, strict=True)]


def random_call(formula, kind, seed, budget):
    """`kind` is short, long, empty, wild or huge. `budget` is the most terms in a nest of loops."""
    rng = np.random.default_rng([seed, *f"{formula.name} {kind}".encode()])
    dtype = formula.dtype
    batch = [(), (), (), (2,), (3,), (9,), (2, 3), (17,)][rng.integers(8)]
    choices = {"long": [LONG, LONG + SHORT], "empty": [(0,)], "huge": [HUGE] * 7}.get(kind, [])
    if kind == "long":
        batch = [(), (), (), (2,), (131,)][rng.integers(5)]
    elif kind == "empty" and rng.random() < 0.2:
        batch, choices = (2, 0), []
    nests = formula.linear_nests if kind == "huge" else formula.nests
    lengths = random_lengths(formula, rng, nests, choices, budget / max(math.prod(batch), 1))
    arguments = {name: lengths[name] for name in formula.attributes}
    if "int shift" in formula.entry["args"]:
        arguments["shift"] = int(rng.integers(-2, 4))
    for table in formula.tensors:
        if table.is_optional and rng.random() < 0.4:
            continue
        shape = broadcastable(rng, batch) + tuple(eval(axis, {}, lengths) for axis in table.axes)
        array = np.asarray(random_array(table, shape, lengths, dtype, rng))
        if kind == "wild" and WILD[table.holds] and array.size and rng.random() < 0.6:
            array.flat[rng.integers(array.size)] = rng.choice(WILD[table.holds])
        layout = rng.choice(LAYOUTS) if rng.random() < 0.5 else "contiguous"
        arguments[table.name] = laid_out(rng, array, layout)
    return Call(formula.entry, arguments, dtype, rng)
