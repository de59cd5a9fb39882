"""Launches from JAX, against a stand-in for the driver. XLA's CPU passes for a GPU."""

import ctypes
import subprocess
from pathlib import Path
from types import SimpleNamespace

import jax
import pytest

import gradsmith as gs
from gradsmith_bridges.cuda.driver import gpu
from gradsmith_bridges.for_jax import gpus, launching, targets, xla
from support import cuda_in_jax as cases
from support.model_cases import PLAIN, operands, package
from support.stand_in_driver import stand_in

pytestmark = pytest.mark.xdist_group("cuda_in_jax")
STREAM = 0x57


@pytest.fixture(scope="module")
def _handler(tmp_path_factory):
    source = Path(__file__).parents[1] / "support" / "stream_giver.c"
    path = tmp_path_factory.mktemp("handler") / "stream_giver.so"
    command = ["cc", "-shared", "-fPIC", "-I", jax.ffi.include_dir(), source, "-o", path]
    subprocess.run(command, check=True)
    library = ctypes.CDLL(str(path))
    ctypes.c_void_p.in_dll(library, "handle_gpu").value = xla.load_handler().handle_gpu
    ctypes.c_void_p.in_dll(library, "stream").value = STREAM
    jax.ffi.register_ffi_target(gpus.TARGET, jax.ffi.pycapsule(library.handle), platform="cpu")


@pytest.fixture
def driver(monkeypatch):
    driver = stand_in()
    driver.serve(package(cuda=True))
    monkeypatch.setattr(gpus, "driver", lambda: gpu(0).driver)
    return driver


@pytest.fixture
def on_gpu(driver, _handler, monkeypatch):
    monkeypatch.setitem(targets._OF_PLATFORM, "cpu", targets.Target.CUDA)
    driver.launches.clear(), driver.calls.clear(), jax.clear_caches()
    yield driver
    jax.clear_caches()
    assert {launch.stream for launch in driver.launches} == {STREAM}
    assert not [name for name in driver.calls if name.startswith("cuMem")]


@pytest.mark.parametrize("name", PLAIN)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_values_and_gradients(name, dtype, on_gpu):
    cases.check_op(name, dtype)
    assert any(launch.kernel.startswith(f"{name}_backward") for launch in on_gpu.launches)


def test_merge(on_gpu):
    on_gpu.serve(gs.sparse.functors())
    cases.check_merge()


@pytest.mark.parametrize(
    ("name", "has_cuda", "has_kernel"),
    [("attend", True, True), ("attend", False, False), ("ranked", True, False)],
)
def test_lowering_for_cuda(name, has_cuda, has_kernel, driver):
    function, inputs = getattr(package(has_cuda).jax, name), operands()[: 1 + (name == "attend")]
    traced = jax.jit(lambda *xs: cases.derivatives(function, *xs)).trace(*inputs)
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert text.count("custom_call @gradsmith") == text.count(f"@{gpus.TARGET}") == 2 * has_kernel


def test_an_eager_vmap_follows_the_device_of_its_arrays(monkeypatch):
    seen, target_of = [], targets.target_of
    # Arrays now pass for a TPU's, but tracers are on no device.
    monkeypatch.setattr(
        type(jax.numpy.ones(1)), "devices", lambda _: [SimpleNamespace(platform="tpu")]
    )
    monkeypatch.setattr(launching, "target_of", lambda *xs: seen.append(target_of(*xs)) or seen[-1])
    jax.vmap(package().jax.ranked)(jax.numpy.ones((2, 3)))
    assert seen[-1] is targets.Target.PORTABLE
