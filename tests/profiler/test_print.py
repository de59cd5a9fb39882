"""gs.Print."""

import contextlib
import threading
import time

import numpy as np
import pytest

import gradsmith as gs


@pytest.fixture
def h():
    return gs.tensor(np.arange(6).reshape(2, 3) / 2, gs.float32, requires_grad=True, name="h")


def lines(capsys, start):
    return [
        x.removeprefix(start) for x in capsys.readouterr().out.splitlines() if x.startswith(start)
    ]


def test_both_phases(h, capsys):
    out = gs.Print(h, message="after the cell", summarize=3)
    assert out.grad_fn.name() == "GradNodePrintMid"
    assert np.shares_memory(out.numpy(), h.numpy())
    (out * out + out).sum().backward()
    fields = "  - message: after the cell\n  - shape: [2, 3]\n  - dtype: float32\n"
    assert capsys.readouterr().out == (
        f"Variable: h\n{fields}  - data: [0 0.5 1 ...]\n"
        f"Variable: h@GRAD\n{fields}  - data: [1 2 3 ...]\n"
    )
    assert h.grad.tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(("phase", "expected"), [("forward", ["h"]), ("backward", ["h@GRAD"])])
def test_one_phase(h, capsys, phase, expected):
    gs.Print(h, print_phase=phase).sum().backward()
    assert lines(capsys, "Variable: ") == expected


@pytest.mark.parametrize(
    ("value", "summarize", "expected"),
    [
        (np.arange(4).reshape(2, 2).T, -1, "[0 2 1 3]"),
        ([10**12, 2], 2, "[1000000000000 2]"),
        ([1.0], 0, "[...]"),
        ([], 20, "[]"),
        (np.float32(0.1), 20, "[0.1]"),
        ([np.nan, -np.inf, 1e-9], 20, "[nan -inf 1e-09]"),
        ([True, False], 1, "[True ...]"),
    ],
)
def test_values_alone(capsys, value, summarize, expected):
    off = dict.fromkeys(["print_tensor_name", "print_tensor_type", "print_tensor_shape"], False)
    out = gs.Print(value, summarize=summarize, **off)
    assert capsys.readouterr().out == f"  - data: {expected}\n"
    np.testing.assert_array_equal(out, value)


@pytest.mark.parametrize("checkpoint_every", [None, 2])
def test_first_n_counts_each_place_and_phase_inside_a_loop(capsys, checkpoint_every):
    def body(i, x):
        if checkpoint_every:  # a place's count lasts as long as the process
            x = gs.Print(gs.Print(x, first_n=2, message="a"), first_n=1, message="b")
        else:
            x = gs.Print(gs.Print(x, first_n=2, message="a"), first_n=1, message="b")
        return i + 1, gs.Print(x * 2, message="c")

    x = gs.tensor(1.0, requires_grad=True)
    _, out = gs.while_loop(lambda i, _: i < 3, body, (0, x), checkpoint_every)
    forward = "".join(lines(capsys, "  - message: "))
    out.backward()
    backward = "".join(lines(capsys, "  - message: "))
    assert (forward, backward) == ("abcacc", "cbacac")
    assert x.grad.item() == 8


def test_a_sparse_gradient_passes_through_and_stays_sparse(capsys):
    table = gs.tensor(np.ones((9, 2)), requires_grad=True, name="table")
    rows = gs.embedding([7, 1], gs.Print(table, print_phase="backward"), sparse=True)
    rows.backward([[1.0, 2.0], [3.0, 4.0]])
    fields = "  - shape: [9, 2]\n  - dtype: float64\n  - rows: [7 1]\n  - data: [1 2 3 4]\n"
    assert capsys.readouterr().out == f"Variable: table@GRAD\n{fields}"
    out = gs.Print(table.grad)
    assert capsys.readouterr().out == f"Variable: unnamed\n{fields}"
    assert out.rows is table.grad.rows
    assert np.shares_memory(out.value.numpy(), table.grad.value.numpy())


def test_a_sparse_gradient_turns_dense_for_the_op_behind():
    table = gs.ones((3, 1), requires_grad=True)
    gs.embedding([2, 2], gs.Print(table * 5), sparse=True).sum().backward()
    assert table.grad.tolist() == [[0], [0], [10]]


def test_lod_tensor(capsys):
    data = gs.ones((5, 1), requires_grad=True)
    out = gs.Print(gs.LoDTensor(data, [[0, 2, 5]]))
    out.to_padded()[0].sum().backward()
    assert lines(capsys, "  - lod: ") == ["[[0, 2, 5]]"] * 2
    assert data.grad.tolist() == [[1]] * 5
    assert gs.Print(out, print_tensor_lod=False).lod == [[0, 2, 5]]
    assert lines(capsys, "  - lod: ") == []


def test_it_shows_the_gradient_that_hooks_leave(capsys):
    out = gs.Print(gs.ones(1, requires_grad=True), print_phase="backward")
    out.register_hook(lambda grad: grad * 7)
    out.backward()
    assert lines(capsys, "  - data: ") == ["[7]"]


def test_higher_derivatives_pass():
    assert gs.gradgradcheck(lambda x: gs.Print(gs.sin(x)) ** 2, [gs.ones(2, requires_grad=True)])


def test_threads_do_not_mix_lines():
    class SlowStream(list):
        def write(self, text):
            for line in text.splitlines():
                self.append(line)
                time.sleep(0)

        def flush(self):
            pass

    def work(k):
        for _ in range(20):
            gs.Print(gs.tensor([k], name=str(k)), message=str(k), first_n=70)

    threads = [threading.Thread(target=work, args=(k,)) for k in range(4)]
    with contextlib.redirect_stdout(SlowStream()) as stream:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert len(stream) == 70 * 5
    for name, message, data in zip(stream[::5], stream[1::5], stream[4::5], strict=True):
        k = name.removeprefix("Variable: ")
        assert (message, data) == (f"  - message: {k}", f"  - data: [{k}]")


def test_a_name_cannot_add_lines(capsys):
    gs.Print(gs.tensor(1, name="a\nb"), message='"%s"\n{x}')
    assert capsys.readouterr().out.splitlines()[:2] == [
        "Variable: a\\nb",
        '  - message: "%s"\\n{x}',
    ]


@pytest.mark.parametrize("options", [{"print_phase": "all"}, {"summarize": -2}, {"first_n": "hi"}])
def test_bad_arguments(h, options):
    with pytest.raises((ValueError, TypeError), match=f"Print.*{next(iter(options))}"):
        gs.Print(h, **options)
