"""Signals that arrive while a kernel runs. Each script has its own process and handlers."""

import textwrap

from support.processes import run_python

PRELUDE = '''
import os, resource, signal
import numpy as np
import gradsmith as gs

ops = gs.define_ops("""
- op: waves
  args: (Tensor x, Tensor y, int[] axis = None)
  dtypes: [float64]
  formula: sum(sin(x * y))
- op: spread
  args: (Tensor x, Tensor y, int[] axis = None)
  dtypes: [float64]
  formula: sum((sin(x * y) - mean(x * y))**2)
- op: drift
  args: (Tensor x, int axis = 0)
  dtypes: [float64]
  carry: {h: 0}
  formula: |
    h = sin(exp(cos(h + x)))
    out = h
- op: nap
  args: (Tensor x, int microseconds)
  dtypes: [float64]
  layout: (n) -> (n)
  updates: (x -> out)
  inplace: (x -> out)
  c: |
    extern int usleep(unsigned);
    usleep(microseconds);
    out[0] += 1;
- op: stir
  args: (Tensor x)
  dtypes: [float64]
  inplace: (x -> out)
  formula: detach(sin(exp(cos(sin(exp(cos(x)))))))
""")
gs.ones((99, 99)) @ gs.ones((99, 99))

def ring(handler, interval=0.0):
    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, interval or 0.1, interval)

def column(length):
    return gs.linspace(0, 1, length).reshape((-1, 1))

# A kernel that does not stop ends the process, rather than running for hours.
resource.setrlimit(resource.RLIMIT_CPU, (100, 100))
'''


def run(script):
    return run_python(PRELUDE + textwrap.dedent(script)).split()


def test_ctrl_c_stops_every_kind_of_kernel():
    script = """
        x = column(2_000_000)
        left = gs.broadcast_to(gs.zeros((16, 2**19), "float32"), (1000, 1, 16, 2**19))
        right = gs.broadcast_to(gs.zeros((2**19, 16), "float32"), (1000, 2**19, 16))
        steps = gs.broadcast_to(gs.tensor(1.0), (10**9,))
        for threads in 1, 3:
            gs.set_num_threads(threads)
            for work in (
                lambda: ops.waves(x, x.T),
                lambda: ops.spread(x, x.T, axis=1),
                lambda: ops.spread(x, x.T),
                lambda: ops.drift(steps),
                lambda: ops.nap(x, 10_000),
                lambda: left @ right,
            ):
                ring(signal.default_int_handler)
                try:
                    work()
                except KeyboardInterrupt:
                    print("stopped")
            print(gs.sum(gs.ones(500_000) * 2).item())
    """
    assert run(script) == [*["stopped"] * 6, "1000000.0"] * 2


def test_a_stopped_backward_kernel_leaves_no_gradient():
    script = """
        late = gs.define_ops('''
        - op: late
          args: (Tensor x, Tensor y)
          dtypes: [float64]
          formula: sum(x * y)
          grad:
            x: out_grad * sin(exp(cos(sin(exp(cos(x * y))))))
        ''').late
        x = column(20_000).requires_grad_()
        loss = late(x, column(20_000).T).sum()
        node = loss.grad_fn.edges[0][0]

        def time_out(*_):
            raise TimeoutError

        ring(time_out)
        try:
            loss.backward()
        except TimeoutError:
            print(x.grad, node.is_tensor_wrappers_cleared)
    """
    assert run(script) == ["None", "False"]


def test_a_handler_that_returns_lets_the_kernel_go_on():
    """The kernels grow until the handler, which runs kernels too, is called well inside one."""
    script = """
        square, sums = gs.ones((200, 200)), []

        def handler(*_):
            signal.signal(signal.SIGALRM, lambda *_: None)
            sums.append(gs.sum(square @ square).item())
            signal.signal(signal.SIGALRM, handler)

        gs.set_num_threads(3)
        for prepare, work in (
            (lambda n: column(n * 500), lambda x: ops.spread(x, x.T, axis=0)),
            (lambda n: column(n * 100_000), ops.drift),
            (lambda n: gs.broadcast_to(column(n * 10), (n * 10, 999)), lambda x: ops.nap(x, 999)),
            (lambda n: column(n * 200) * column(n * 200).T, lambda x: x @ x),
        ):
            size = 1
            sums.clear()
            while len(sums) < 4:
                size += size // 2 + 1
                x = prepare(size)
                sums.clear()
                ring(handler, 0.04)
                found = work(x)
                signal.setitimer(signal.ITIMER_REAL, 0)
            print(np.array_equal(found.numpy(), work(x).numpy()), set(sums) == {200.0**3})
    """
    assert run(script) == ["True"] * 8


def test_a_kernel_that_works_in_place_finishes():
    script = """
        gs.set_num_threads(1)
        for x, edit in (
            (gs.zeros((60, 1)), lambda x: ops.nap_(x, 5_000)),
            (gs.zeros(2**25), ops.stir_),
        ):
            ring(signal.default_int_handler)
            try:
                edit(x)
                signal.pause()
            except KeyboardInterrupt:
                print(x.min().item() == x.max().item() != 0)
    """
    assert run(script) == ["True", "True"]


def test_an_edit_that_ctrl_c_follows_is_known_to_the_graph():
    script = """
        gs.set_num_threads(1)
        x = gs.zeros((60, 1))
        loss = (gs.ones((60, 1), requires_grad=True) * x).sum()
        ring(signal.default_int_handler)
        try:
            ops.nap_(x, 5_000)
        except KeyboardInterrupt:
            try:
                loss.backward()
            except gs.GradError:
                print("refused")
    """
    assert run(script) == ["refused"]


def test_the_child_of_a_fork_in_a_handler_is_refused_the_result():
    script = """
        gs.set_num_threads(3)
        children = []
        ring(lambda *_: children.append(os.fork()))
        try:
            result = ops.nap(gs.zeros((90, 9_999)), 20_000)
        except RuntimeError as error:
            os._exit(7 if children == [0] and "forked" in str(error) else 1)
        print(result.sum().item(), os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run(script) == ["90.0", "7"]
