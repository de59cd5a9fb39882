"""The standard elementary functions, called as a user calls them, against mpmath."""

import numpy as np
import pytest

import gradsmith as gs
from support import ulp

each_dtype = pytest.mark.parametrize("dtype", ulp.DTYPES)

LINE = [-30, -7.5, -1.25, -0.3, 1e-3, 0.7, 2.5, 11, 30]
POSITIVE = [1e-10, 1e-3, 0.7, 1, 2.5, 1e10]
UNIT = [-0.9999, -0.5, 1e-3, 0.3, 0.9999]
POINTS = {
    **dict.fromkeys(["log", "log1p", "log2", "log10", "sqrt", "rsqrt"], (POSITIVE,)),
    **dict.fromkeys(["asin", "acos", "atanh"], (UNIT,)),
    **dict.fromkeys(["atan2", "hypot", "logaddexp"], (LINE, LINE[::-1])),
    "acosh": ([1.0001, 1.5, 40, 1e10],),
    "erf": ([-6, -1.25, 1e-3, 0.5, 3],),
    "erfc": ([-6, -1.25, 1e-3, 0.5, 3, 9],),
    "pow": ([1e-3, 0.7, 1.5, 2.5, 40], [2, -1.25, 30, 0.5, -3]),
}


@each_dtype
@pytest.mark.parametrize("name", ulp.FUNCTIONS)
def test_values_are_within_4_ulp(name, dtype):
    cases = ulp.cases(name, dtype, 50)
    cases.check(getattr(gs, name)(*cases.inputs).numpy())


@each_dtype
@pytest.mark.parametrize("name", ulp.FUNCTIONS)
def test_slopes_keep_their_relative_accuracy_in_the_tails(name, dtype):
    inputs = [gs.tensor(column, dtype, requires_grad=True) for column in POINTS.get(name, [LINE])]
    slopes = gs.grad(getattr(gs, name)(*inputs).sum(), inputs)
    points = list(zip(*(x.tolist() for x in inputs), strict=True))
    for which, slope in enumerate(slopes):
        orders = [int(index == which) for index in range(len(inputs))]
        with ulp.mp.workprec(300):
            exact = [float(ulp.mp.diff(ulp.FUNCTIONS[name].exact, p, orders)) for p in points]
        np.testing.assert_allclose(slope.numpy(), exact, rtol=32 * np.finfo(dtype).eps)


@each_dtype
@pytest.mark.parametrize(
    "name",
    [
        *("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "copysign"),
        *("negative", "positive", "abs", "sign", "square", "reciprocal", "minimum", "maximum"),
        *("floor", "ceil", "trunc", "round", "isnan", "isinf", "isfinite", "signbit"),
        *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
        *("logical_and", "logical_or", "logical_xor", "logical_not"),
    ],
)
def test_exact_functions_match_numpy_on_special_values(name, dtype):
    function = np.rint if name == "round" else getattr(np, name)
    inputs = ulp.combinations(ulp.special_values(dtype), function.nin)
    with np.errstate(all="ignore"):
        expected = function(*inputs)
    found = getattr(gs, name)(*inputs).numpy()
    np.testing.assert_array_equal(found, expected, strict=True)
    if name not in ("minimum", "maximum", "sign"):  # NumPy leaves the sign of their zeros open
        zeros = expected == 0
        np.testing.assert_array_equal(np.signbit(found[zeros]), np.signbit(expected[zeros]))
