"""What `load_ops` and `define_ops` return can be pickled, copied and dropped."""

import copy
import gc
import inspect
import pickle
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest

import gradsmith as gs
from support.processes import run, run_python

ACT = "- op: act\n  args: (Tensor x)\n  invoke: x * {}\n"
UNBOUND = "- op: act\n  args: (Tensor x)\n  kernel: {func: act}\n"
SQUARE = "- op: square\n  args: (Tensor x)\n  dtypes: [float64]\n  formula: x * x\n"


class Model(gs.nn.Module):
    def __init__(self, ops):
        super().__init__()
        self.ops, self.act = ops, ops.act


def bound(function):
    ops = gs.define_ops(UNBOUND)
    ops.bind_kernel("act", function)
    return ops


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_pickles_give_their_own_op_in_another_process():
    Path("two.yaml").write_text(ACT.format(2))
    Path("hundred.yaml").write_text(ACT.format(100))
    ops = gs.load_ops("two.yaml")
    pickles = [pickle.dumps(ops.act, protocol) for protocol in range(pickle.HIGHEST_PROTOCOL + 1)]
    Path("pickles").write_bytes(pickle.dumps(pickles))
    Path("two.yaml").unlink()
    script = """
        import pickle
        pickles = pickle.load(open("pickles", "rb"))
        print(pickle.loads(pickles[2])(1).item())
        import gradsmith as gs
        other = gs.load_ops("hundred.yaml")
        print(*{pickle.loads(each)(1).item() for each in pickles})
    """
    assert run_python(script).split() == ["2", "2"]


def test_with_an_empty_cache_a_pickle_gives_its_op_or_says_why_not():
    ops = gs.define_ops(ACT.format(3) + SQUARE)
    things = ops.square, ops, ops.nodes.GradNodeSquareMid
    Path("new").write_bytes(pickle.dumps(things))
    Path("old").write_bytes(pickle.dumps(ops.act, 2))
    script = """
        import os, pickle
        import gradsmith as gs
        os.environ["GRADSMITH_CACHE"] = "empty"
        try:
            pickle.load(open("old", "rb"))
        except ImportError as error:
            print("Load the same definitions first" in str(error))
        square, ops, node = pickle.load(open("new", "rb"))
        y = square(gs.tensor(3.0, requires_grad=True))
        print(y.item(), square is ops.square, type(y.grad_fn) is node)
        print(pickle.load(open("old", "rb"))(1).item())
    """
    assert run_python(script).split() == ["True", "9.0", "True", "True", "3"]


def test_spawned_workers_get_the_kernel_that_each_op_has():
    Path("program.py").write_text(f"""
import multiprocessing
import numpy as np
import gradsmith as gs

def bound(function):
    ops = gs.define_ops({UNBOUND!r})
    ops.bind_kernel("act", function)
    return ops

def call(op):
    try:
        return op(4.0).item()
    except gs.UnboundKernelError as error:
        return "could not be pickled" in str(error)

everywhere = bound(lambda x: x + 1)
if __name__ == "__main__":
    first, second, local = bound(np.sqrt), bound(np.negative), bound(lambda x: x + 2)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*pool.map(call, [ops.act for ops in (second, first, everywhere, local)]))
        first.bind_kernel("act", np.square)
        print(*pool.map(call, [first.act]))
""")
    assert run(sys.executable, "program.py").split() == ["-4.0", "2.0", "5.0", "True", "16.0"]


def test_the_same_text_defined_twice_shares_no_kernel():
    first, second = bound(lambda x: x + 1), bound(lambda x: x + 2)
    for protocol in (2, pickle.HIGHEST_PROTOCOL):
        ops = [pickle.loads(pickle.dumps(each.act, protocol)) for each in (first, second)]
        assert [op(0.0).item() for op in ops] == [1, 2]
    with pytest.raises(gs.UnboundKernelError):
        gs.define_ops(UNBOUND).act(0.0)


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_a_model_that_holds_ops_can_be_copied(duplicate):
    model = duplicate(Model(bound(lambda x: x + 1)))
    gc.collect()
    assert (model.ops.act(1.0).item(), model.act(2.0).item()) == (2, 3)
    assert duplicate(model.ops) is model.ops


def test_a_pickle_outlives_its_ops():
    pickles = pickle.dumps(bound(np.negative).act), pickle.dumps(gs.define_ops(SQUARE).square, 2)
    gc.collect()
    assert [pickle.loads(each)(3.0).item() for each in pickles] == [-3, 9]


def test_dropping_the_ops_frees_what_their_kernels_hold():
    def held_by_a_kernel():
        table = np.ones(3)
        return bound(lambda x: x * table.sum()).act, weakref.ref(table)

    act, table = held_by_a_kernel()
    pickle.dumps(act)
    gc.collect()
    assert act(2.0).item() == 6
    del act
    gc.collect()
    assert table() is None


def test_dropped_ops_do_not_pile_up_among_the_modules():
    counts = []
    for _ in range(3):
        gs.define_ops(UNBOUND)
        gc.collect()
        counts.append(len(sys.modules))
    assert counts[1] == counts[2]


def test_their_source_can_be_shown():
    ops = gs.define_ops(SQUARE)
    assert "def square" in inspect.getsource(ops.square)
    assert "def backward" in inspect.getsource(ops.nodes.GradNodeSquareMid)


def test_defining_an_op_does_not_import_ml_dtypes():
    """That alone would take longer than the build."""
    program = (
        "import sys, gradsmith as gs; "
        "gs.define_ops('- {op: f, args: (Tensor x), formula: 2 * x}'); "
        "print('ml_dtypes' in sys.modules)"
    )
    assert run(sys.executable, "-c", program).strip() == "False"
