"""CUDA kernels beside the C ones, at sizes that take several tiles, blocks and chunks."""

import functools
from pathlib import Path

import numpy as np
import pytest
import yaml
from benchmarks.indexed.operands import operands

import gradsmith as gs
from gradsmith_bridges.cuda.kernels import gpu_kernels
from gradsmith_cli.verify.devices import compared_with, run_on_device
from gradsmith_runtime.packages.package import package_of
from support.unoptimised import unoptimised

ROOT = Path(__file__).resolve().parents[2]
FILES = ["examples/indexed/ops.yaml", "examples/indexed/recurrences.yaml", "benchmarks/ops.yaml"]
ENTRIES = {x["op"]: x for path in FILES for x in yaml.safe_load((ROOT / path).read_text())}
ENTRIES |= {
    entry["op"]: entry
    for entry in yaml.safe_load("""
    - {op: spread, args: "(Tensor x, Tensor w, int[] axis)", formula: max(x * w) + mean(x * x)}
    - {op: centred, args: "(Tensor x, Tensor w, int[] axis)", formula: (x - mean(x * w)) * w}
    - {op: product, args: "(Tensor x, Tensor w)", formula: x * sin(w)}
    """)
}
# The shapes of the inputs, and of the integer ones with the number that they stay below.
GALLERY = {
    "gauss_sum": [(2, 70, 3), (133, 3), (133, 2)],
    "chamfer": [(2, 150, 3), (2, 77, 3)],
    "causal_attention": [(2, 101, 70), (101, 70), (2, 101, 70)],
    "linear_gelu": [(70, 150), (150, 133), (133,)],
    "linear_cross_entropy": [(45, 70), (1100, 70), ((45,), 1100)],
    "label_loss": [(9, 700), ((9,), 700)],
    "rope": [(3, 37, 12), (37, 6), (37, 6)],
    "causal_conv": [(2, 5, 300), (5, 4), (5,)],
    "conv": [(2, 5, 11, 13), (35, 5, 3, 3)],
    "ssim": [(2, 19, 23), (2, 19, 23), (5,)],
    "bilinear": [(2, 3, 9, 7), (2, 700, 2)],
    "propagate": [(90, 5), (4500,), ((4500,), 90), ((4500,), 90)],
    "selective_scan": [(2, 70, 40), (2, 70, 40), (40, 9), (2, 70, 9), (2, 70, 9)],
    "iir": [(3, 100), (3, 5), (3, 4)],
    "soft_dtw": [(2, 37, 9)],
}
LAYOUTS = [
    ((5, 7), (7,), [1]),
    ((700, 3), (700, 1), [1]),
    ((3, 20_001), (20_001,), [1]),
    ((20_001, 3), (3,), [0]),
    ((300, 260), (260,), [1]),
    ((300, 70), (), [0, 1]),
    ((5, 6, 7, 9), (6, 1, 9), [0, 2]),
    ((0, 4), (4,), [1]),
]


@functools.cache
def package(name):
    with unoptimised():
        return gs.define_ops(yaml.safe_dump([ENTRIES[name] | {"dtypes": ["float32"]}]), cuda=True)


def arrays(shapes):
    random = np.random.default_rng(0)
    return [
        random.integers(shape[1], size=shape[0])
        if shape and isinstance(shape[0], tuple)
        else np.asarray(random.uniform(0.05, 0.24, shape), np.float32)
        for shape in shapes
    ]


def compare(device, name, inputs, *attributes, with_halves=False):
    leaves = [gs.asarray(x) for x in inputs]
    floats = [x.requires_grad_() for x in leaves if x.dtype.kind == "f"]
    with compared_with(device, package_of(package(name).ops), with_halves) as comparisons:
        out = getattr(package(name), name)(*leaves, *attributes)
        out = out[0] if isinstance(out, tuple) else out
        gs.grad(gs.sin(out).sum(), floats)
    assert comparisons[f"{name}_forward"].count and comparisons[f"{name}_backward"].count


@pytest.mark.parametrize("name", GALLERY)
def test_the_gallery(device, name):
    inputs = arrays(GALLERY[name])
    if name == "bilinear":
        inputs[1] = (inputs[1] - 0.07) * 60
    compare(device, name, inputs)


def test_ragged_sequences(device):
    given = operands("sequence_max", n=12)
    compare(device, "sequence_max", [given.inputs["x"][:, :5], *given.constants], with_halves=True)


@pytest.mark.parametrize("name", ["spread", "centred", "product"])
@pytest.mark.parametrize(("shape", "other", "axis"), LAYOUTS, ids=str)
def test_layouts(device, name, shape, other, axis):
    x, w = arrays([shape, other])
    for own in x, np.asfortranarray(x):
        compare(device, name, [own, w], *[axis][: name != "product"], with_halves=own is x)


def test_a_scatter_gives_the_same_bits_each_time(device):
    module, inputs = package("propagate"), arrays(GALLERY["propagate"])
    kernel, calls = gpu_kernels(package_of(module.ops))["propagate_forward"], []
    with pytest.MonkeyPatch.context() as patch:
        spy = lambda *given: calls.append(given) or kernel.of_cpu(*given)  # noqa: E731
        patch.setattr(package_of(module.ops).kernels, "propagate_forward", spy)
        module.propagate(*inputs)
    assert len({run_on_device(device, kernel, *calls[0])[0].tobytes() for _ in range(3)}) == 1
