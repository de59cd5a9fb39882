"""The buffer pool gives way when memory is short."""

import sys

import pytest

from support.processes import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads memory as Linux reports it")

SCRIPT = """
import resource
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import gradsmith as gs

SIZE = 25_000_000  # 191 MiB
array = np.zeros(SIZE)
x, halves = gs.from_dlpack(array), gs.from_dlpack(np.zeros((2, SIZE * 2 // 3), np.float32))
thread = ThreadPoolExecutor(1)
thread.submit(lambda: gs.sum(gs.sin(x[:500_000]))).result()  # starts the threads

def grow():
    np.zeros(1).resize(SIZE, refcheck=False)

WAYS = {
    "ones": lambda: gs.ones(SIZE),
    "zeros": lambda: gs.zeros(SIZE),
    "copy": lambda: gs.tensor(array),
    "formula": lambda: x * 2,
    "numpy_kernel": lambda: gs.cumulative_sum(x),
    "running_totals": lambda: gs.sum(halves, axis=0),  # the output alone fits
    "other_thread": lambda: thread.submit(gs.ones, SIZE).result(),
    "resized_array": grow,
}
usual = resource.getrlimit(resource.RLIMIT_AS)
for name, work in WAYS.items():
    gs.empty_cache()
    idle = [x[:-9_999] + 1 for _ in range(2)]
    del idle
    mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + 100 * 2**20, usual[1]))
    try:
        work()
        print("fits")
    except MemoryError:
        print(name)
    resource.setrlimit(resource.RLIMIT_AS, usual)
"""


def test_idle_buffers_make_room_for_every_kind_of_allocation():
    assert run_python(SCRIPT).split() == ["fits"] * 8
