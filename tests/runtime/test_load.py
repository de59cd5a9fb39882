"""Very long graphs, very large tensors, no memory left, and Ctrl-C, each in its own process."""

import sys

import pytest

from support.processes import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads memory as Linux reports it")


@pytest.mark.parametrize(
    ("link", "ending"),
    [("y * one", "y.backward()"), ("gs.abs(y)", "del y")],
    ids=["run", "dropped"],
)
def test_a_chain_of_a_million_ops(link, ending):
    script = f"""
        import gc, mmap, sys
        import gradsmith as gs

        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * mmap.PAGESIZE

        gc.disable()
        x = y = gs.tensor(2.0, requires_grad=True)
        one = gs.tensor(1.0, requires_grad=True)
        before, blocks = resident(), sys.getallocatedblocks()
        for _ in range(1_000_000):
            y = {link}
        print((resident() - before) // 1_000_000)
        {ending}
        y = None
        print(sys.getallocatedblocks() - blocks, x.grad and x.grad.item())
    """
    bytes_per_node, blocks_left, gradient = run_python(script).split()
    assert int(bytes_per_node) < 700
    assert int(blocks_left) < 10_000
    assert gradient == ("1.0" if "backward" in ending else "None")


def test_a_failed_allocation_is_a_memory_error():
    script = """
        import resource
        import numpy as np
        import gradsmith as gs

        column = gs.ones((200_000, 1), requires_grad=True)
        wide = gs.broadcast_to(column, (200_000, 200_000))
        tall = gs.from_dlpack(np.zeros((2, 2**28), np.float32)).requires_grad_()
        row = gs.from_dlpack(np.zeros(2**28, np.float32))
        gs.sum(gs.sin(column))  # starts the threads
        mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + 3 * 2**29,) * 2)
        for work in (
            lambda: column * column.T,
            lambda: column @ column.T,
            lambda: gs.cumulative_sum(wide, axis=1),
            lambda: wide.clone(),
            lambda: gs.sum(tall, axis=0),  # the output fits, but its running totals do not
            lambda: gs.broadcast_to(column, (2**20, 200_000, 2**20)) + 1,
        ):
            try:
                work()
                print("fitted")
            except MemoryError:
                print("refused")
        (column * 3).sum().backward()
        print(column.grad.sum().item())
    """
    assert run_python(script).split() == [*["refused"] * 6, "600000.0"]


def test_elements_past_two_to_the_31st():
    """Zeros that are only read take no memory, so only the one bool output does."""
    script = """
        import numpy as np
        import gradsmith as gs

        size = 2**31 + 2**20
        data = np.zeros(size, np.float32)
        data[[5, 2**31 + 7, -1]] = 1, 4, 2
        x = gs.from_dlpack(data)
        print(x.sum().item(), x.reshape((-1, 2**20)).max(axis=1)[-1].item(), x[2**31 + 7].item())
        print(*gs.take(x, [size - 1, 5]).tolist(), *np.flatnonzero((x > 1).numpy()) - 2**31)
        last = gs.define_ops('''
        - op: last
          args: (Tensor x)
          layout: (n) -> ()
          c: "*out = x[n - 1];"
        ''').last
        print(last(x).item(), last(x.reshape((-1, 2**20)))[-1].item())
    """
    printed = list(map(float, run_python(script).split()))
    assert printed == [7, 4, 4, 2, 1, 7, 2**20 - 1, 2, 2]


def test_ctrl_c_stops_backward_after_the_running_kernel():
    script = """
        import signal
        import gradsmith as gs

        ops = gs.define_ops('''
        - op: interrupted
          args: (Tensor x)
          formula: x
          backward: interrupted_grad
        - backward_op: interrupted_grad
          forward: interrupted (Tensor x) -> Tensor(out)
          args: (Tensor out_grad)
          output: Tensor(x_grad)
          layout: () -> ()
          c: |
            extern int raise(int);
            *x_grad = *out_grad + raise(2);
        ''')
        signal.signal(signal.SIGINT, signal.default_int_handler)
        x = gs.tensor(1.0, requires_grad=True)
        early = gs.sin(x)
        late = gs.sin(ops.interrupted(early))
        try:
            late.backward()
        except KeyboardInterrupt:
            print(late.grad_fn.is_tensor_wrappers_cleared, early.grad_fn.is_tensor_wrappers_cleared)
        print(x.grad, gs.is_grad_enabled())
        early.backward()
        print(round(x.grad.item(), 4))
    """
    assert run_python(script).split() == ["True", "False", "None", "True", "0.5403"]
