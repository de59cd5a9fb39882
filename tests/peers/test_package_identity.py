"""The `torch` and `jax` modules belong to one state of one package's definitions."""

import copy
import gc
import pickle
import weakref

import jax
import numpy as np
import pytest
import torch

import gradsmith as gs
from gradsmith_codegen.importing import import_folder
from support.command_line import generate
from support.processes import run_python

ACT = "- op: act\n  args: (Tensor x)\n  dtypes: [float32]\n  formula: {}\n"
UNBOUND = "- op: other\n  args: (Tensor x)\n  kernel: {func: other}\n"


def square_then_regenerated(folder, formula):
    def regenerate(formula):
        (folder / "ops.yaml").write_text(ACT.format(formula))
        assert generate(str(folder / "ops.yaml"), f"--out={folder}/my_ops").status == 0

    regenerate("x * x")
    ops = import_folder(folder / "my_ops", folder.name)
    regenerate(formula)
    return ops


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_a_first_use_after_the_package_was_generated_again_is_refused(tmp_path, framework):
    ops = square_then_regenerated(tmp_path, "exp(x)")
    for _ in range(2):
        with pytest.raises(ImportError, match="restart the program"):
            getattr(ops, framework)


def test_it_is_the_old_op_at_every_order_if_the_frameworks_files_are_unchanged(tmp_path):
    ops = square_then_regenerated(tmp_path, "x * x * x")
    for act, grad, x in (
        (ops.torch.act, torch.func.grad, torch.tensor(3.0)),
        (ops.jax.act, jax.grad, np.float32(3)),
    ):
        assert [f(x).item() for f in (act, grad(act), grad(grad(act)))] == [9, 6, 2]


def test_pickles_give_their_own_op_in_another_process(tmp_path):
    ops = gs.define_ops(ACT.format("x * x"))
    (tmp_path / "ops").write_bytes(pickle.dumps((ops.torch.act, ops.jax.act, ops.torch)))
    torch.save(ops.torch.act, tmp_path / "saved")
    script = f"""
        import pickle, torch
        import gradsmith as gs
        other = gs.define_ops({ACT.format("x * x * x")!r}).torch
        saved, x = torch.load("saved", weights_only=False), torch.tensor(3.0)
        in_torch, in_jax, module = pickle.load(open("ops", "rb"))
        print(saved(x).item(), in_torch(x).item(), in_jax(3.0).item(), module.act is in_torch)
    """
    assert run_python(script, cwd=tmp_path).split() == ["9.0", "9.0", "9.0", "True"]


def test_a_model_that_holds_them_is_copied_and_compiled():
    class Model(torch.nn.Module):
        def __init__(self, ops):
            super().__init__()
            self.ops, self.in_torch = ops, ops.torch

        def forward(self, x):
            return self.ops.torch.act(x) + self.in_torch.act(x)

    model = copy.deepcopy(Model(gs.define_ops(ACT.format("x * x"))))
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    assert compiled(torch.tensor(3.0)).item() == 18


def test_the_frameworks_do_not_keep_bound_kernels_alive():
    ops, table = gs.define_ops(ACT.format("x * x") + UNBOUND), np.ones(3)
    ops.bind_kernel("other", table.dot)
    in_torch, in_jax, table = ops.torch.act, ops.jax.act, weakref.ref(table)
    del ops
    gc.collect()
    assert table() is None
    assert (in_torch(torch.tensor(3.0)).item(), jax.grad(in_jax)(3.0).item()) == (9, 6)


def test_ops_of_several_files_call_each_other(tmp_path):
    (tmp_path / "a.yaml").write_text(
        "- {op: annotations, args: (Tensor x), invoke: _twice(x) + 1}\n" + ACT.format("x * x")
    )
    (tmp_path / "b.yaml").write_text("- {op: _twice, args: (Tensor x), invoke: act(x) * 2}\n")
    ops = gs.load_ops(tmp_path)
    assert ops.torch.__all__ == ops.jax.__all__ == ["act", "annotations"]
    assert ops.torch.annotations(torch.tensor(3.0)).item() == ops.jax.annotations(3.0).item() == 19
