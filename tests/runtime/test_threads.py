"""The thread pool, beside Python threads and across fork."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gradsmith as gs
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
