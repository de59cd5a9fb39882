"""`.torch` on a real GPU."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from support import cuda_in_torch as cases
from support.model_cases import PLAIN

every_op = pytest.mark.parametrize("name", PLAIN)
LARGE = (64, 200, 96)


@every_op
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.half])
def test_values_and_gradients(name, dtype):
    cases.check_dtype("cuda", name, dtype)


@every_op
@pytest.mark.parametrize(
    "check", [cases.check_strides_numbers_and_no_elements, cases.check_transforms]
)
def test_other_calls(name, check):
    check("cuda", name)


def test_a_sort_is_portable():
    cases.check_what_has_no_kernel("cuda")


@every_op
def test_the_same_bits_on_a_busy_stream_without_waiting(name):
    (ours, _), (x, weight) = cases.pair(name), cases.inputs_on("cuda", shape=LARGE)
    expected, late = cases.with_gradients(ours, x, weight), torch.zeros_like(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        cases.with_gradients(ours, x, weight)  # fills the allocator's pool for this stream
        torch.cuda._sleep(10**9)
        late.copy_(x)  # a kernel on any other stream would still read zeros
        found = cases.with_gradients(ours, late, weight)
        assert not stream.query()
    stream.synchronize()
    assert_close(found, expected, rtol=0, atol=0)


def captured(call):
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        call()
        torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        results = call()
    return graph, results


@every_op
def test_a_graph_captures_forward_and_backward(name):
    (ours, _), (x, weight) = cases.pair(name), cases.inputs_on("cuda", shape=LARGE)
    graph, found = captured(lambda: cases.with_gradients(ours, x, weight))
    x.mul_(0.5)
    graph.replay()
    assert_close(found, cases.with_gradients(ours, x, weight), rtol=0, atol=0)


def test_a_graph_captures_a_merge():
    graph, results = captured(cases.sparse_results("cuda"))
    graph.replay()
    cases.check_sparse_results(*results)


@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck"])
def test_compute_sanitizer(tool):
    assert shutil.which("compute-sanitizer"), "put the CUDA toolkit on PATH"
    script = (
        "import os; os.environ['PYTORCH_NO_CUDA_MEMORY_CACHING'] = '1'\n"
        "import torch; from support.cuda_in_torch import *\n"
        "for name in PLAIN: check_dtype('cuda', name, torch.float32)\n"
        "check_sparse_results(*sparse_results('cuda')())\n"
    )
    ours = "regex=^(" + "|".join([*PLAIN, "add_", "_?(listed|merged|slots|block|running)"]) + ").*"
    command = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=9", "--kernel-name", ours]
    command += ["--report-api-errors=no", sys.executable, "-c", script]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    if "Device not supported" in done.stdout:
        pytest.skip("compute-sanitizer cannot attach to this GPU")
    assert done.returncode == 0, done.stdout + done.stderr
