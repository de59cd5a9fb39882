"""Launches from PyTorch, against a stand-in for the driver. CPU tensors pass for a second GPU's."""

from types import SimpleNamespace

import pytest
import torch
from torch.testing import assert_close

import gradsmith as gs
from gradsmith_bridges.for_torch import devices, eager, gpus, library
from support import cuda_in_torch as cases
from support.model_cases import PLAIN, package
from support.stand_in_driver import stand_in

every_op = pytest.mark.parametrize("name", PLAIN)
pytestmark = pytest.mark.xdist_group("cuda_in_torch")
STREAM = SimpleNamespace(cuda_stream=0x57)


@pytest.fixture(autouse=True)
def driver(monkeypatch):
    driver = stand_in()
    driver.serve(package(cuda=True))
    monkeypatch.setattr(eager, "PLAIN_TYPES", ())
    monkeypatch.setattr(library.arrays, "plain_arrays", lambda _: None)
    monkeypatch.setattr(devices, "has_c_kernels", lambda _: False)
    monkeypatch.setattr(gpus, "are_on_cuda", lambda _: True)
    monkeypatch.setattr(torch.Tensor, "get_device", lambda _: 1)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: STREAM)
    driver.launches.clear()
    return driver


def kernels_of(driver):
    assert {(x.stream, x.device) for x in driver.launches} == {(STREAM.cuda_stream, 1)}
    assert not driver.contexts
    return " ".join(x.kernel for x in driver.launches)


@every_op
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.half])
def test_values_and_gradients(name, dtype, driver):
    cases.check_dtype("cpu", name, dtype)
    tiles_fit = (name, dtype) != ("attend", torch.float64)
    assert f"{name}_forward" in kernels_of(driver)
    assert (f"{name}_backward" in kernels_of(driver)) == tiles_fit


@every_op
@pytest.mark.parametrize(
    "check", [cases.check_strides_numbers_and_no_elements, cases.check_transforms]
)
def test_other_calls(name, check, driver):
    check("cpu", name)
    assert f"{name}_backward" in kernels_of(driver)


def test_a_sort_is_portable(driver):
    cases.check_what_has_no_kernel("cpu")
    assert not driver.launches


def test_a_package_without_cuda_is_portable(driver):
    ops = gs.define_ops("- {op: cube, args: (Tensor x), formula: x ** 3}").torch
    assert ops.cube(torch.tensor(2.0)) == 8 and not driver.launches


def test_a_read_out_of_range_is_nan():
    out = package(cuda=True).torch.picked(torch.ones(2, 3), torch.tensor([1, 3]))
    assert_close(out, torch.tensor([1, torch.nan]), equal_nan=True)


@every_op
def test_each_call_takes_the_stream_of_its_moment_and_nothing_waits(name, driver, monkeypatch):
    (ours, _), inputs = cases.pair(name), cases.inputs_on("cpu")
    cases.with_gradients(ours, *inputs)
    monkeypatch.setattr(STREAM, "cuda_stream", 0x99)
    driver.calls.clear(), driver.launches.clear()
    with torch.profiler.profile() as profile:
        cases.with_gradients(ours, *inputs)
    assert set(driver.calls) == {"cuCtxPushCurrent", "cuLaunchKernel", "cuCtxPopCurrent"}
    assert f"{name}_backward" in kernels_of(driver)
    assert_no_reading(profile)


def assert_no_reading(profile):
    names = {event.name.removeprefix("aten::") for event in profile.events()}
    assert "empty_permuted" in names
    assert not names & {"item", "_local_scalar_dense", "_to_copy", "nonzero", "is_nonzero"}


def test_rows_stay_on_the_device(driver):
    driver.serve(gs.sparse.functors())
    call = cases.sparse_results("cpu")
    with torch.profiler.profile() as profile:
        results = call()
    cases.check_sparse_results(*results)
    assert_no_reading(profile)
    assert "merged_sort" in kernels_of(driver) and "add_tensor_forward" in kernels_of(driver)


def test_a_number_reaches_another_device_without_a_copy():
    with torch.profiler.profile() as profile:
        assert devices._moved(torch.tensor(2.0), torch.device("meta")).is_meta
    assert "aten::_to_copy" not in {event.name for event in profile.events()}
