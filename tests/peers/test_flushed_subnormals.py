"""Kernels flush subnormals exactly when their caller does, whichever threads run them."""

from support.processes import run_python

SCRIPT = """
import numpy as np
import torch
import gradsmith as gs, gradsmith_ops

tiny = np.full(2_000_000, 1e-30, np.float32)
scale = np.full(2_000_000, 1e-10, np.float32)
gs.set_num_threads(2)
torch.set_num_threads(2)
x, y = torch.from_numpy(tiny), torch.from_numpy(scale)

def share_of_zeros(multiply):
    return np.mean([multiply().numpy().view(np.int32) == 0 for _ in range(10)])

for flushes in True, False, True:  # all workers are born in the first round
    assert torch.set_flush_denormal(flushes)
    print(share_of_zeros(lambda: gs.multiply(tiny, scale)))
    print(share_of_zeros(lambda: gradsmith_ops.torch.multiply(x, y)))

# PyTorch's own worker keeps the mode that it had.
torch.set_flush_denormal(False)
before = share_of_zeros(lambda: x * y)
share_of_zeros(lambda: gradsmith_ops.torch.multiply(x, y))
print(share_of_zeros(lambda: x * y) == before)
"""


def test_workers_follow_set_flush_denormal():
    assert run_python(SCRIPT).split() == ["1.0", "1.0", "0.0", "0.0", "1.0", "1.0", "True"]
