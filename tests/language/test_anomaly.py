"""detect_anomaly names the node, and the user's line, that first made a NaN or an infinity."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gradsmith as gs

DEFINITIONS = """
- {op: root, args: (Tensor x), dtypes: [float64], formula: sqrt(x)}
- {op: safe_root, args: (Tensor x), dtypes: [float64], formula: sqrt(x) if x > 0 else 0}
- {op: squashed, args: (Tensor x), dtypes: [float64], formula: tanh(sqrt(x)) if x > 0 else 0}
- {op: rooted, args: (Tensor x), invoke: root(x) + 1}
- {op: by_kernel, args: (Tensor x), kernel: {func: "numpy:sqrt"}}
- {op: by_c, args: (Tensor x), dtypes: [float64], layout: () -> (), c: "*out = sqrt(*x);"}
- {op: entry, args: (Tensor x), invoke: sqrt(x), backward: entry_grad}
- backward_op: entry_grad
  forward: entry (Tensor x) -> Tensor(out)
  args: (Tensor out, Tensor out_grad)
  output: Tensor(x_grad)
  invoke: out_grad / (2 * out)
"""


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops(DEFINITIONS)


def leaf(*values):
    return gs.tensor(values, requires_grad=True)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    ("op", "named"),
    [
        ("root", "GradNodeRootMid"),
        ("rooted", "GradNodeRootMid"),
        ("by_kernel", "by_kernel"),
        ("by_c", "by_c"),
        ("entry", "sqrt"),
    ],
)
def test_forward(ops, op, named):
    with gs.detect_anomaly(), pytest.raises(gs.GradError, match=f"{named}.* made NaN") as caught:
        getattr(ops, op)(leaf(1.0, -1.0))  # the culprit
    assert f'File "{__file__}", line {caught.tb.tb_lineno}' in str(caught.value)
    assert "# the culprit" in str(caught.value)


def test_an_operator_and_an_infinity():
    with gs.detect_anomaly(), pytest.raises(gs.GradError, match="an infinity") as caught:
        1 / leaf(0.0)
    assert "GradNodeDivideMid" in str(caught.value)
    assert "1 / leaf(0.0)" in str(caught.value)


@pytest.mark.parametrize("recording", [True, False])
def test_an_edit_in_place(recording):
    x = leaf(1.0) * 1 if recording else gs.tensor([1.0])
    with gs.detect_anomaly(), pytest.raises(gs.GradError, match="x /= 0"):
        x /= 0


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(("op", "node"), [("root", "Root"), ("rooted", "Root"), ("entry", "Entry")])
def test_backward_names_the_line_of_the_forward_call(ops, op, node, create_graph):
    with gs.detect_anomaly():
        x = leaf(4.0, 0.0) * 2
        y = getattr(ops, op)(x)  # the culprit
        loss = (y * 3).sum()
        with pytest.raises(gs.GradError, match=f"GradNode{node}Mid made an infinity") as caught:
            loss.backward(create_graph=create_graph)
    assert "# the culprit" in str(caught.value)


def test_second_order_names_the_line_of_the_forward_call():
    with gs.detect_anomaly():
        x = leaf(0.0)
        y = x**1.5  # the culprit
        (slope,) = gs.grad(y.sum(), x, create_graph=True)
        with pytest.raises(gs.GradError, match="# the culprit"):
            slope.sum().backward()


def test_a_forward_pass_outside_still_gives_the_node(ops):
    loss = ops.root(leaf(0.0)).sum()
    with gs.detect_anomaly(), pytest.raises(gs.GradError, match=r"(?s)GradNodeRootMid.*outside"):
        loss.backward()


def test_an_untaken_branch_raises_no_alarm_at_any_order(ops):
    x = leaf(-4.0, 0.0, 4.0)
    with gs.detect_anomaly():
        y = ops.safe_root(x)
        for expected in (1 / 4, -1 / 32, 3 / 256):
            (y,) = gs.grad(y.sum(), x, create_graph=True)
            assert_allclose(y.numpy(), [0, 0, expected])
        assert_allclose(gs.jvp(ops.safe_root, x, np.ones(3))[1].numpy(), [0, 0, 0.25])


def test_sums_of_gradients_inside_an_untaken_branch_raise_no_alarm(ops):
    x = leaf(-1.0, 2.0)
    with gs.detect_anomaly():
        y = ops.squashed(x)
        for _ in range(4):
            (y,) = gs.grad((y * y).sum(), x, create_graph=True)
    assert y[0].item() == 0


def test_an_infinity_that_came_in_is_not_blamed_on_an_op():
    x = leaf(1.0, 2.0)
    with gs.detect_anomaly():
        gs.exp(x + np.array([0, -np.inf])).sum().backward()
    assert_allclose(x.grad, [np.e, 0])


def test_it_ends_with_its_block_even_after_an_error(ops):
    with pytest.raises(gs.GradError), gs.detect_anomaly():
        ops.root(-1.0)
    assert np.isnan(ops.root(-1.0).item())


def test_it_nests(ops):
    with gs.detect_anomaly():
        with gs.detect_anomaly():
            pass
        with pytest.raises(gs.GradError, match="root made NaN"):
            ops.root(-1.0)


def test_other_threads_are_not_watched(ops):
    results = []
    started = threading.Event()
    thread = threading.Thread(target=lambda: started.wait() and results.append(ops.root(-1.0)))
    thread.start()
    with gs.detect_anomaly():
        started.set()
        thread.join()
    assert np.isnan(results[0].item())
