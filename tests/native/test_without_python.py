"""The kernels, the driver and the thread pool as one program: on AArch64, under TSan, and wide."""

import math
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_features__

from gradsmith_runtime.toolchain.build import level_flags
from support.native import DRIVER, ROOT, RUNTIME, compiled, objects_of, sources_of, staged

DEFINITIONS = """
- op: waves
  args: (Tensor x, Tensor alpha)
  formula: sin(alpha * x)**2 / alpha + tanh(softplus(x)) + erf(x) * sqrt(alpha) + floor(x)
- op: normalised
  args: (Tensor x)
  formula: |
    weights = exp(x - max(x))
    out = weights / sum(weights)
  grad:
    x: out * (out_grad - sum(out_grad * out))
"""
ROWS, COLUMNS = 130, 301
# The compiler and its flags, then what runs the program.
BUILDS = {
    "aarch64": (["aarch64-linux-gnu-gcc", "-static"], ["qemu-aarch64"]),
    "thread-sanitizer": (["gcc", "-fsanitize=thread", "-g"], []),
    "wide-vectors": (["gcc", "-DGS_WIDE_VECTORS", "-O1"], []),
    "avx-512": (["gcc", *level_flags("x86-64-v4")], []),
}


@pytest.fixture(scope="module", params=BUILDS)
def run(request, tmp_path_factory):
    if request.param == "avx-512" and not __cpu_features__["AVX512_SKX"]:
        pytest.skip("this CPU has no AVX-512")
    folder = tmp_path_factory.mktemp("program")
    compiler, runner = BUILDS[request.param]
    objects = objects_of(sources_of(DEFINITIONS, folder), folder, *compiler)
    harness, program = Path(__file__).with_name("driver_harness.c"), folder / "program"
    compiled(*compiler, "-O2", f"-I{RUNTIME}", harness, *DRIVER, *objects, "-lm", "-o", program)

    def call(kernel, axes, *inputs):
        threads, callers = ("2", "1") if runner else ("4", "3")
        done = subprocess.run(
            [*runner, program, kernel, str(ROWS), str(COLUMNS), threads, callers, *axes.split()],
            input=b"".join(array.astype(np.float32).tobytes() for array in inputs),
            capture_output=True,
        )
        assert done.returncode == 0, done.stderr.decode()
        return np.frombuffer(done.stdout, np.float32)

    return call


@pytest.fixture
def operands():
    random = np.random.default_rng(0)
    x, cotangent = random.standard_normal((2, ROWS, COLUMNS), np.float32).astype(np.float64)
    return x, random.uniform(0.5, 1.5, COLUMNS), cotangent


def assert_close(found, *expected):
    np.testing.assert_allclose(found, np.concatenate(expected, axis=None), rtol=1e-4, atol=2e-5)


def test_functions_and_a_broadcast_gradient(run, operands):
    x, alpha, cotangent = operands
    erf, gate = np.vectorize(math.erf)(x), np.tanh(np.logaddexp(0, x))
    square, double = np.sin(alpha * x) ** 2, np.sin(2 * alpha * x)
    out = square / alpha + gate + erf * alpha**0.5 + np.floor(x)
    assert_close(run("waves_forward", "rc c rc", x, alpha), out)
    by_x = double + (1 - gate**2) / (1 + np.exp(-x)) + 2 * np.exp(-x * x) * (alpha / np.pi) ** 0.5
    by_alpha = x * double / alpha - square / alpha**2 + erf / (2 * alpha**0.5)
    found = run("waves_backward", "rc rc c rc c", cotangent, x, alpha)
    assert_close(found, cotangent * by_x, (cotangent * by_alpha).sum(0))


def test_reductions(run, operands):
    x, _, cotangent = operands
    out = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    assert_close(run("normalised_forward", "rc rc", x), out)
    x_grad = out * (cotangent - (cotangent * out).sum(1, keepdims=True))
    assert_close(run("normalised_backward", "rc rc rc", cotangent, out), x_grad)


def test_every_standard_kernel_compiles_for_aarch64(tmp_path):
    sources = staged(ROOT / "generated/gradsmith_ops", tmp_path / "csrc")
    objects = objects_of(sources, tmp_path, "aarch64-linux-gnu-gcc", "-O0")
    elf_machine_aarch64 = b"\xb7\x00"
    assert {path.read_bytes()[18:20] for path in objects} == {elf_machine_aarch64}
