"""The C vector functions, built alone with each compiler and CPU level that this machine has."""

from __future__ import annotations

import ctypes
import shutil
import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pytest
from numpy.typing import ArrayLike

from support import special, ulp
from support.ulp import Array

TESTS = Path(__file__).parent
INCLUDE = TESTS.parent / "runtime/gradsmith_runtime/toolchain/include"
FLAGS = (
    *("-std=c11", "-O2", "-fPIC", "-shared", "-Wall", "-Wextra", "-Werror"),
    *("-fwrapv", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"),
)
V3 = {"avx2", "fma", "bmi1", "bmi2", "f16c", "movbe"}
V4 = V3 | {"avx512f", "avx512vl", "avx512dq", "avx512bw", "avx512cd"}
# The flags of each level, and what it needs of the CPU.
LEVELS = {
    "baseline": ((), set()),
    "x86-64-v3": (("-march=x86-64-v3",), V3),
    "x86-64-v4": (("-march=x86-64-v4", "-DGS_WIDE_VECTORS"), V4),
}
INTEGERS = ("int32", "int64")

# NumPy's results for these are exact, and the vector functions must match them.
LIKE_NUMPY: dict[str, np.ufunc] = {
    "abs": np.absolute,
    "sign": np.sign,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "round": np.rint,
    "minimum": np.minimum,
    "maximum": np.maximum,
    "floor_divide": np.floor_divide,
    "remainder": np.remainder,
}
ROUNDINGS = ("floor", "ceil", "trunc", "round")


class Harness:
    """One build of support/math_harness.c."""

    def __init__(self, path: Path, dtype: str) -> None:
        self.library = ctypes.CDLL(str(path))
        self.dtype = dtype
        self.lanes = ctypes.c_int.in_dll(self.library, "lanes").value

    def __call__(self, name: str, *arguments: ArrayLike) -> Array:
        columns = np.broadcast_arrays(*(np.array(a, self.dtype, ndmin=1) for a in arguments))
        count = len(columns[0])
        padded = [np.pad(column, (0, -count % self.lanes)) for column in columns]
        out = np.empty_like(padded[0])
        pointers = [ctypes.c_void_p(array.ctypes.data) for array in (padded[0], padded[-1], out)]
        self.library[f"apply_{name}"](*pointers, ctypes.c_int64(len(out)))
        return out[:count]


Build: TypeAlias = Callable[[str], Harness]


def cpu_features() -> set[str]:
    cpuinfo = Path("/proc/cpuinfo")
    return set(cpuinfo.read_text().split()) if cpuinfo.exists() else set()


@pytest.fixture(
    scope="module",
    params=[(compiler, level) for compiler in ("cc", "clang") for level in LEVELS],
    ids="-".join,
)
def build(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Build:
    compiler, level = request.param
    if shutil.which(compiler) is None:
        pytest.skip(f"{compiler} is not installed")
    flags, needed = LEVELS[level]
    if not needed <= cpu_features():
        pytest.skip(f"this CPU cannot run {level}")
    folder = tmp_path_factory.mktemp("harness")

    @cache
    def for_dtype(dtype: str) -> Harness:
        path = folder / f"{dtype}.so"
        options = [*FLAGS, *flags, f"-DGS_{dtype.upper()}", f"-I{INCLUDE}"]
        source = TESTS / "support/math_harness.c"
        subprocess.run([compiler, *options, source, "-o", path, "-lm"], check=True)
        return Harness(path, dtype)

    return for_dtype


@pytest.fixture(params=ulp.DTYPES)
def floats(request: pytest.FixtureRequest, build: Build) -> Harness:
    return build(request.param)


@pytest.fixture(params=INTEGERS)
def integers(request: pytest.FixtureRequest, build: Build) -> Harness:
    return build(request.param)


def assert_identical(actual: Array, expected: ArrayLike) -> None:
    wanted = np.broadcast_to(np.asarray(expected, actual.dtype), actual.shape)
    np.testing.assert_array_equal(actual, wanted)
    np.testing.assert_array_equal(np.signbit(actual[wanted == 0]), np.signbit(wanted[wanted == 0]))


def integer_values(dtype: str) -> Array:
    info = np.iinfo(dtype)
    scattered = np.random.default_rng(0).integers(info.min, info.max, 16) >> np.arange(0, 32, 2)
    return np.array([*range(-7, 8), info.min, info.min + 1, info.max, *scattered], dtype)


@pytest.mark.parametrize("name", ulp.FUNCTIONS)
def test_is_within_the_bound_of_mpmath(floats: Harness, name: str) -> None:
    cases = ulp.cases(name, floats.dtype)
    cases.check(floats(name, *cases.inputs))


@pytest.mark.parametrize("name", special.EXACT)
def test_a_special_function_is_within_its_bound(floats: Harness, name: str) -> None:
    cases = special.cases(name, floats.dtype)
    results = floats(name, *cases.inputs)
    cases.check(results, special.BOUND)
    alone = floats(name, *(np.repeat(x, floats.lanes) for x in cases.inputs))
    assert_identical(alone[:: floats.lanes], results)


def test_a_lane_does_not_depend_on_its_neighbours(floats: Harness) -> None:
    for name in ulp.FUNCTIONS:
        inputs = ulp.sample_points(name, floats.dtype, 200)
        order = np.random.default_rng(0).permutation(len(inputs[0]))
        assert_identical(floats(name, *(x[order] for x in inputs)), floats(name, *inputs)[order])


def test_landmarks_are_exact(floats: Harness) -> None:
    landmarks: list[tuple[str, list[float], float]] = [
        ("exp", [0], 1),
        ("cos", [0], 1),
        ("cosh", [0], 1),
        ("log", [1], 0),
        ("acos", [1], 0),
        ("acos", [-1], np.pi),
        ("asin", [1], np.pi / 2),
        ("atan", [1], np.pi / 4),
        ("atan", [np.inf], np.pi / 2),
        ("atan2", [0, -1], np.pi),
        ("expm1", [-np.inf], -1),
        ("sigmoid", [0], 0.5),
        ("sigmoid", [np.inf], 1),
        ("tanh", [np.inf], 1),
        ("erf", [np.inf], 1),
        ("erfc", [0], 1),
        ("erfc", [-np.inf], 2),
        ("hypot", [3, 4], 5),
        ("rsqrt", [4], 0.5),
    ]
    for name, arguments, expected in landmarks:
        assert floats(name, *arguments) == np.array(expected, floats.dtype), (name, arguments)


def test_logarithms_of_powers_of_their_base_are_whole(floats: Harness) -> None:
    info = np.finfo(floats.dtype)
    twos = np.arange(info.minexp - info.nmant, info.maxexp)
    assert_identical(floats("log2", np.ldexp(1.0, twos)), twos)
    assert_identical(floats("pow", 2, twos), np.ldexp(1.0, twos))
    tens = range(-37, 39)
    assert_identical(floats("log10", [float(f"1e{power}") for power in tens]), tens)


def test_representable_powers_are_exact(floats: Harness) -> None:
    limit = 2 ** (np.finfo(floats.dtype).nmant + 1)
    powers = [(x, y, x**y) for x in range(-300, 301) for y in range(54) if abs(x**y) <= limit]
    bases, exponents, expected = zip(*powers, strict=True)
    assert_identical(floats("pow", bases, exponents), expected)
    roots = np.arange(4096)
    assert_identical(floats("pow", roots**2, 0.5), roots)
    (x,) = ulp.sample_points("log", floats.dtype, 2000)
    assert_identical(floats("pow", x, 1), x)


def test_bounded_functions_stay_in_range(floats: Harness) -> None:
    for name, low, high in [
        ("sin", -1, 1),
        ("cos", -1, 1),
        ("tanh", -1, 1),
        ("erf", -1, 1),
        ("erfc", 0, 2),
        ("sigmoid", 0, 1),
        ("softplus", 0, np.inf),
        ("cosh", 1, np.inf),
        ("expm1", -1, np.inf),
    ]:
        results = floats(name, *ulp.sample_points(name, floats.dtype, 20_000))
        assert not np.any((results < low) | (results > high)), name


@pytest.mark.parametrize("name", [*LIKE_NUMPY, "copysign"])
def test_floats_match_numpy(floats: Harness, name: str) -> None:
    reference = LIKE_NUMPY.get(name, np.copysign)
    inputs = ulp.sample_points("hypot", floats.dtype, 500)[: reference.nin]
    with np.errstate(all="ignore"):
        expected = reference(*inputs)
    if name in ("minimum", "maximum"):
        # NumPy's choice between 0.0 and -0.0 depends on the CPU.
        np.testing.assert_array_equal(floats(name, *inputs), expected)
    else:
        assert_identical(floats(name, *inputs), expected)


def test_integers_match_numpy(integers: Harness) -> None:
    for name, reference in LIKE_NUMPY.items():
        inputs = ulp.combinations(integer_values(integers.dtype), reference.nin)
        with np.errstate(all="ignore"):
            expected = inputs[0] if name in ROUNDINGS else reference(*inputs)
        np.testing.assert_array_equal(integers(name, *inputs), expected, err_msg=name)


def test_integer_powers_wrap_and_truncate(integers: Harness) -> None:
    x, y = ulp.combinations(integer_values(integers.dtype), 2)
    truncated = np.where((x == 1) | (x == -1), x ** (y & 1), 0)
    assert_identical(integers("pow", x, y), np.where(y < 0, truncated, x ** np.maximum(y, 0)))


@pytest.mark.parametrize("dtype", ulp.DTYPES + INTEGERS)
def test_any_sees_every_lane(build: Build, dtype: str) -> None:
    harness = build(dtype)
    ones = np.ones(harness.lanes)
    assert_identical(harness("where_any_less", 2 * ones, ones), ones)
    for x in 2 - 2 * np.eye(harness.lanes):
        assert_identical(harness("where_any_less", x, ones), x)


def test_splat_keeps_negative_zero(floats: Harness) -> None:
    assert_identical(floats("splat", [-0.0] + [1.0] * (floats.lanes - 1)), -0.0)
