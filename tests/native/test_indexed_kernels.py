"""Generated indexed kernels as a program: with clang, on the oldest x86-64, and on AArch64."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from gradsmith_runtime.toolchain import binaries
from gradsmith_runtime.toolchain.build import level_flags
from support.native import DRIVER, RUNTIME, compiled, objects_of, sources_of

DEFINITIONS = """
- op: contraction
  args: (Tensor x, Tensor w)
  layout: (M, K), (K, N) -> (M, N)
  dtypes: [float32]
  formula: out[i, j] = tanh(sum(x[i, k] * w[k, j] for k in range(K)))
- op: stencil
  args: (Tensor x, Tensor w)
  layout: (C, L), (K) -> (C, L)
  dtypes: [float32]
  pad: {x: reflect}
  formula: out[c, t] = sum(w[k] * x[c, t + k - 2] for k in range(K))
- op: scatter
  args: (Tensor x, Tensor<int64> bins, int N)
  layout: (E), (E) -> (N)
  dtypes: [float32]
  formula: out[n] = sum(x[j]**2 for j in range(E) if bins[j] == n)
- op: gather
  args: (Tensor x, Tensor u)
  layout: (L), (P) -> (P)
  dtypes: [float32]
  pad: {x: edge}
  formula: out[p] = x[int(u[p]) + 1]
- op: largest
  args: (Tensor x)
  output: Tensor(out), Tensor<int64>(place)
  layout: (R, C) -> (R), (R)
  dtypes: [float32]
  formula: |
    out[r] = max(x[r, c] for c in range(C))
    place[r] = argmax(x[r, c] for c in range(C))
"""
# The compiler and its flags, then what runs the program.
BUILDS = {
    "clang": (["clang", *level_flags(binaries.cpu_levels()[0])], []),
    "baseline": (["gcc", *level_flags(binaries.BASELINE)], []),
    "aarch64": (["aarch64-linux-gnu-gcc", "-static"], ["qemu-aarch64"]),
}


@pytest.fixture(scope="module", params=BUILDS)
def program(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("program")
    compiler, runner = BUILDS[request.param]
    objects = objects_of(sources_of(DEFINITIONS, folder), folder, *compiler)
    harness, path = Path(__file__).with_name("indexed_harness.c"), folder / "program"
    compiled(*compiler, "-O1", f"-I{RUNTIME}", harness, *DRIVER, *objects, "-lm", "-o", path)
    return [*runner, path]


@pytest.fixture
def check(program, tmp_path):
    """Runs an op forward and backward, and compares the results that are named."""

    def compare(op, lengths, inputs, **expected):
        for name, array in inputs.items():
            array.astype(np.float32 if array.dtype == float else np.int64).tofile(tmp_path / name)
        for kernel in (f"{op}_forward", f"{op}_backward"):
            command = [*program, kernel, *lengths.split()]
            done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
        for name, array in expected.items():
            found = np.fromfile(tmp_path / name, np.float32 if array.dtype == float else np.int64)
            np.testing.assert_allclose(found, array.ravel(), rtol=1e-4, atol=1e-4, err_msg=name)

    return compare


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32).astype(float)


@pytest.mark.parametrize(("m", "k", "n"), [(3, 2, 5), (130, 67, 301)])
def test_a_contraction(check, m, k, n):
    x, w, out_grad = normal(m, k) / 8, normal(k, n), normal(m, n)
    out = np.tanh(x @ w)
    inner = out_grad * (1 - out**2)
    inputs = {"x": x, "w": w, "out_grad": out_grad}
    expected = {"out": out, "x_grad": inner @ w.T, "w_grad": x.T @ inner}
    check("contraction", f"M={m} K={k} N={n}", inputs, **expected)


def test_a_padded_stencil(check):
    (x, out_grad), w = normal(2, 7, 301), normal(5)
    places = np.pad(np.arange(301), 2, "reflect")[np.arange(301)[:, None] + np.arange(5)]
    x_grad = np.zeros_like(x)
    np.add.at(x_grad, (slice(None), places), out_grad[..., None] * w)
    w_grad = np.einsum("ct,ctk->k", out_grad, x[:, places])
    inputs = {"x": x, "w": w, "out_grad": out_grad}
    check("stencil", "C=7 L=301 K=5", inputs, out=x[:, places] @ w, x_grad=x_grad, w_grad=w_grad)


def test_a_scatter(check):
    x, out_grad = normal(1001), normal(37)
    bins = np.random.default_rng(0).integers(-2, 39, 1001)
    bins[::100] += 2**32
    matches = bins == np.arange(37)[:, None]
    inputs = {"x": x, "bins": bins, "out_grad": out_grad}
    check("scatter", "E=1001 N=37", inputs, out=matches @ x**2, x_grad=2 * x * (out_grad @ matches))


def test_a_gather_at_truncated_places(check):
    x, (u, out_grad) = normal(37), normal(2, 301)
    u = (20 * u).astype(np.float32).astype(float)
    u[:5] = 1e30, -1e30, np.inf, 2**32, -0.5
    places = np.clip(np.trunc(u) + 1, 0, 36).astype(int)
    inputs = {"x": x, "u": u, "out_grad": out_grad}
    check("gather", "L=37 P=301", inputs, out=x[places], x_grad=np.bincount(places, out_grad, 37))


def test_the_first_of_tied_maxima(check):
    x, out_grad = normal(37, 301).round(), normal(37)
    tied = x == x.max(1, keepdims=True)
    x_grad = tied * (out_grad / tied.sum(1))[:, None]
    inputs = {"x": x, "out_grad": out_grad}
    check("largest", "R=37 C=301", inputs, out=x.max(1), place=x.argmax(1), x_grad=x_grad)
