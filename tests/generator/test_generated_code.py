"""Awkward names and text reach the generated package intact, and it passes the linters."""

import inspect
import json
import os
import sys
from pathlib import Path

import pytest

import gradsmith as gs
from support import random_formulas
from support.command_line import generate
from support.processes import run
from support.tensors import leaf

ROOT = Path(__file__).resolve().parents[2]

# Keywords, builtins and macros of Python and C, and names that generated code might use itself.
NAME_GROUPS = [
    "lambda self node grads wanted edges dtype shape result",
    "int double register T NULL errno linux y0 I",
    "i n row rows tile columns count lanes j",
    "len tuple e pi inf exp sum x_grad out_grad",
    "Tensor _rt _kernels np x X x_ name order",
]
RENAMED = {"lambda": "lambda_", "_rt": "_rt_", "_kernels": "_kernels_"}
LOCALS = ["float", "i", "T", "tile", "x_grad", "größe", "_"]
OP_NAMES = ["int", "tuple", "main", "on", "print"]
DOCS = [
    'Quotes """ and \\N, a backslash \\',
    "*/ {{ braces }} {% raw %} %s ??/",
    'Größe ∂x "quoted"',
    "First line.\n\n    indented\nlast",
]


def weighted_squares(op, names, kind):
    args = ", ".join(f"{kind} {name}" for name in names)
    terms = " + ".join(f"{k} * {name} * {name}" for k, name in enumerate(names, 1))
    return f"""
- op: {op}
  args: (Tensor scale, {args})
  dtypes: [float64]
  formula: scale * ({terms})
"""


def awkward_definitions():
    entries = [
        weighted_squares(f"{kind.lower()}_names_{index}", group.split(), kind)
        for index, group in enumerate(NAME_GROUPS)
        for kind in ("Tensor", "float")
    ]
    locals_ = "".join(f"    {name} = out + x\n    out = {name} * 1.5\n" for name in LOCALS)
    entries.append(
        f"- op: local_names\n  args: (Tensor x)\n  formula: |\n    out = x\n{locals_}"
        "    out = out * x  # */ a comment \\\n"
    )
    entries += [
        f"- op: doc_{index}\n  doc: {json.dumps(doc)}\n  args: (Tensor x)\n"
        "  kernel: {func: 'numpy:negative'}\n"
        for index, doc in enumerate(DOCS)
    ]
    entries += [
        f"- op: {name}\n  args: (Tensor x)\n  dtypes: [float64]\n  formula: 2 * x\n"
        for name in OP_NAMES
    ]
    return "".join(entries)


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops(awkward_definitions())


@pytest.mark.parametrize("index", range(len(NAME_GROUPS)))
def test_awkward_argument_names(ops, index):
    names = [RENAMED.get(name, name) for name in NAME_GROUPS[index].split()]
    values, scale = range(1, len(names) + 1), leaf(1)
    tensors = {name: leaf(value) for name, value in zip(names, values, strict=True)}
    total = getattr(ops, f"tensor_names_{index}")(scale, **tensors)
    total += getattr(ops, f"float_names_{index}")(scale, **dict(zip(names, values, strict=True)))
    total.backward()
    assert total.item() == scale.grad.item() == 2 * sum(k**3 for k in values)
    assert [x.grad.item() for x in tensors.values()] == [2 * k**2 for k in values]


def test_awkward_names_inside_a_formula(ops):
    factor, x = 1, leaf(2)
    for _ in LOCALS:
        factor = (factor + 1) * 1.5
    assert gs.grad(ops.local_names(x), x)[0].item() == 4 * factor


@pytest.mark.parametrize("name", OP_NAMES)
def test_awkward_op_names(ops, name):
    x = leaf(3)
    assert gs.grad(getattr(ops, name)(x), x)[0].item() == 2


@pytest.mark.parametrize("index", range(len(DOCS)))
def test_doc_text_is_kept(ops, index):
    assert inspect.getdoc(getattr(ops, f"doc_{index}")).startswith(DOCS[index])


@pytest.fixture
def package(definitions):
    entries = random_formulas.definitions(random_formulas.random_formulas(2, 10))
    indexed = (ROOT / "tests/support/indexed_ops.yaml").read_text()
    definitions.write_text(entries + ORDINARY + indexed)
    assert generate("ops.yaml", "--out", "my_ops", "--no-build").status == 0
    return "my_ops"


ORDINARY = """
- op: layer
  doc: An optional tensor, a fixed dtype and a keyword.
  args: (Tensor x, Tensor<bool> mask, Tensor bias = None, float lambda = 1e-5)
  formula: where(mask, x * lambda, x if bias is None else x * bias)
  inplace: (x -> out)
- op: tiled
  args: (Tensor x, int[] counts = {2, 1}, str mode = "a")
  kernel: {func: tiled}
  backward: tiled_grad
- backward_op: tiled_grad
  forward: tiled (Tensor x, int[] counts, str mode) -> Tensor(out)
  args: (Tensor x, Tensor out_grad, int[] counts)
  output: Tensor(x_grad)
  no_need_buffer: x
  kernel: {func: tiled_grad}
"""


def test_a_users_package_passes_ruff(package):
    pytest.importorskip("ruff")
    options = ("--no-cache", "--config", ROOT / "pyproject.toml")
    assert "All checks passed" in run(sys.executable, "-m", "ruff", "check", *options, package)


TYPED_PROGRAM = """
from typing import assert_type

import gradsmith as gs
import my_ops
from gradsmith_bridges import for_jax, for_torch
from my_ops.jax import layer as in_jax
from my_ops.torch import layer as in_torch

assert_type(my_ops.layer(1.0, True), gs.Tensor)
assert_type(in_torch(1.0, True), for_torch.Tensor)
assert_type(in_jax(1.0, True), for_jax.Tensor)
node: my_ops.nodes.GradNodeLayerMid
my_ops.bind_kernel("tiled", abs)
in_torch(1.0)  # type: ignore[call-arg]
"""


def test_a_users_package_passes_strict_mypy(package):
    pytest.importorskip("mypy")
    cache = Path(os.environ["GRADSMITH_CACHE"], "mypy")
    options = ("--strict", "--follow-imports=silent", "--cache-dir", cache)
    Path("program.py").write_text(TYPED_PROGRAM)
    assert "Success" in run(sys.executable, "-m", "mypy", *options, package, "program.py")
