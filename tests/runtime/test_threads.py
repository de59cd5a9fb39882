"""The thread pool, beside Python threads and across fork."""

import ctypes.util
import os
import platform
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gradsmith as gs
from gradsmith_runtime.toolchain.cores import default_thread_count
from support.processes import run_python
from support.tensors import leaf


def test_a_forked_child_runs_threaded_kernels():
    script = """
        import os, signal
        import numpy as np
        import gradsmith as gs

        gs.set_num_threads(3)
        x = np.linspace(0, 9, 500_000)
        expected = gs.sin(x).sum().item()
        if os.fork() == 0:
            signal.alarm(60)
            same = gs.sin(x).sum().item() == expected
            tasks = "/proc/self/task"
            print(same, not os.path.isdir(tasks) or len(os.listdir(tasks)) >= 3, flush=True)
            os._exit(0)
        print(os.wait()[1], gs.sin(x).sum().item() == expected)
    """
    assert run_python(script).split() == ["True", "True", "0", "True"]


def test_python_threads_share_the_pool_and_a_leaf():
    weight, x = leaf([1, 1]), np.ones((60_000, 2))

    def step(index):
        loss = (weight * (x * index)).sum()
        loss.backward()
        return loss.item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(step, range(40))) == [120_000 * index for index in range(40)]
    assert weight.grad.tolist() == [60_000 * sum(range(40))] * 2


@pytest.mark.parametrize(("count", "error"), [(0, ValueError), (-1, ValueError), (1.5, TypeError)])
def test_a_bad_thread_count_changes_nothing(count, error):
    usual = gs.get_num_threads()
    with pytest.raises(error):
        gs.set_num_threads(count)
    assert gs.get_num_threads() == usual


@pytest.mark.parametrize(
    ("ours", "openmps", "expected"),
    [("", "1", 1), ("", "7,2", 7), ("", " 5 ", 5), ("6", "1", 6)],
)
def test_the_variables_set_the_default_count(monkeypatch, ours, openmps, expected):
    monkeypatch.setenv("GRADSMITH_NUM_THREADS", ours)
    monkeypatch.setenv("OMP_NUM_THREADS", openmps)
    assert default_thread_count() == expected


@pytest.mark.parametrize("value", ["", "0", "-2", "many", "1.5", ",3", "9" * 30])
def test_a_bad_omp_num_threads_is_passed_over(monkeypatch, value):
    monkeypatch.delenv("GRADSMITH_NUM_THREADS", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(11), raising=False)
    assert default_thread_count() == 11


def test_omp_num_threads_is_read_on_import():
    script = "import gradsmith as gs; print(gs.get_num_threads())"
    assert run_python(script, OMP_NUM_THREADS="5,1", GRADSMITH_NUM_THREADS="") == "5\n"


def test_workers_round_as_their_caller_does(threads):
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    upward = {"x86_64": 0x800, "aarch64": 0x400000, "arm64": 0x400000}[platform.machine()]
    ones, left = gs.ones(2_000_000), gs.ones((900, 2))
    right = gs.tensor(np.repeat([[1], [1e-30]], 900, axis=1))
    threads(3)
    for mode, expected in (0, 1), (upward, 1 + 2**-52), (0, 1):
        assert libm.fesetround(mode) == 0
        try:
            results = [result for _ in range(10) for result in (ones + 1e-30, left @ right)]
        finally:
            libm.fesetround(0)
        assert all((result.numpy() == expected).all() for result in results)
