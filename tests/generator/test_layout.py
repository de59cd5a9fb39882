"""A package has a module for each definition file, and an edit shows as a small diff."""

import pickle
from pathlib import Path

import pytest

import gradsmith as gs
from gradsmith_codegen.digests import definitions_digest
from gradsmith_codegen.emit import package
from gradsmith_codegen.plan import plan_package
from support.tensors import leaf

SNAKE = "- op: snake\n  args: (Tensor x, Tensor alpha)\n  formula: x + sin(alpha * x)**2 / alpha\n"
OTHER = "- op: other\n  args: (Tensor x)\n  invoke: snake(x, x)\n"
C_BODY = "- op: twice\n  args: (Tensor x)\n  layout: () -> ()\n  c: |\n    *out = 2 * *x;\n"


def rendered(**files):
    plan = plan_package([(f"{name}.yaml", text) for name, text in files.items()])
    return package.render_package(plan, is_standard=False)


def test_a_package_of_one_op_is_short_and_has_no_headers():
    files = rendered(ops=SNAKE)
    assert sum(text.count("\n") for text in files.values()) < 400
    assert [name for name in files if name.startswith("csrc")] == ["csrc/snake.c"]


@pytest.mark.parametrize(
    "edited",
    [
        SNAKE.replace("sin", "cos"),
        SNAKE.replace("x + sin(alpha * x)**2 / alpha", "x + alpha"),  # needs no backward kernel
        SNAKE.replace("alpha)\n", "alpha, float unused = 1)\n"),
        SNAKE + "  dtypes: [float64]\n",
        SNAKE + "  inplace: (x -> out)\n",
        SNAKE + "  doc: New words.\n",
    ],
)
def test_an_edit_changes_only_the_files_of_its_definition_file_and_the_manifest(edited):
    old, new = (rendered(waves=text, rest=OTHER + C_BODY) for text in (SNAKE, edited))
    changed = {name for name in {*old, *new} if old.get(name) != new.get(name)}
    assert {"gradsmith.json", "ops/_waves.py"} <= changed
    assert {name for name in changed if "waves" not in name} <= {"gradsmith.json", "csrc/snake.c"}


def test_the_frameworks_share_one_text_of_each_function():
    files = rendered(waves=SNAKE, rest=OTHER)
    holders = [name for name, text in files.items() if "= snake(x, x)" in text]
    assert holders == ["ops/_rest.py", "_frameworks/rest_functions.py"]


def test_files_of_any_name_may_call_each_other(tmp_path):
    names = ["a/ops", "b/ops", "c/OPS", "class", "my-ops", "my ops", "2d", "größe", "中", "package"]
    names += ["__init__", "nodes", "x" * 200, "x" * 201]
    paths = [tmp_path / f"{name}.yaml" for name in names]
    for k, path in enumerate(paths):
        following = f"last_{(k + 1) % len(paths)}"
        path.parent.mkdir(exist_ok=True)
        path.write_text(
            f"- op: first_{k}\n  args: (Tensor x)\n  invoke: {following}(x) + {k}\n"
            f"- op: last_{k}\n  args: (Tensor x)\n  invoke: x * {k}\n"
        )
    ops = gs.load_ops(*paths)
    found = [getattr(ops, f"first_{k}")(100).item() for k in range(len(paths))]
    assert found == [100 * ((k + 1) % len(paths)) + k for k in range(len(paths))]
    assert len(list(Path(ops.__file__).parent.glob("ops/_[a-z]*.py"))) == len(paths)


def test_a_backward_entry_and_what_it_calls_may_be_in_other_files(tmp_path):
    (tmp_path / "ops.yaml").write_text(
        "- {op: f, args: (Tensor x), kernel: {func: 'numpy:positive'}, backward: f_grad}\n"
        "- {op: g, args: (Tensor x), invoke: x * 1, backward: g_grad}\n"
    )
    entry = (
        "- backward_op: {0}_grad\n  forward: {0} (Tensor x) -> Tensor(out)\n"
        "  args: (Tensor out_grad)\n  output: Tensor(x_grad)\n  {1}\n"
    )
    (tmp_path / "backward.yaml").write_text(
        entry.format("f", "kernel: {func: 'numpy:negative'}")
        + entry.format("g", "invoke: _triple(out_grad)")
    )
    (tmp_path / "helpers.yaml").write_text("- {op: _triple, args: (Tensor x), invoke: x * 3}\n")
    ops, x = gs.load_ops(tmp_path), leaf(1)
    assert [gs.grad(op(x), x)[0].item() for op in (ops.f, ops.g)] == [-1, 3]


def digest_of(*files, skip=()):
    return definitions_digest(plan_package(files, skip))


def test_the_digest_depends_only_on_what_the_definitions_say():
    expected = digest_of(("a.yaml", SNAKE), ("b.yaml", C_BODY))
    assert digest_of(("x/b.yaml", C_BODY), ("y/c.yaml", SNAKE.encode())) == expected
    assert digest_of(("a.yaml", f"# Both.\n{C_BODY}{SNAKE}".replace("\n", "\r\n"))) == expected
    assert digest_of(("a.yaml", SNAKE + C_BODY.replace("2 *", "3 *"))) != expected
    assert digest_of(("a.yaml", SNAKE + C_BODY), skip=["twice"]) != expected


def test_a_pickle_names_no_definition_file():
    assert pickle.dumps(gs.exp, 0).startswith(b"cgradsmith_ops.ops\nexp\n")
