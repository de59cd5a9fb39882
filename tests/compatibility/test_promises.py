"""Holds the code to docs/compatibility.md, with what each release stored in its folder here."""

import json
import shutil

import numpy as np
import pytest

import gradsmith as gs
from gradsmith_codegen.importing import import_folder
from support.command_line import contents, generate
from support.interface import breaks, public_interface
from support.releases import RELEASES, regenerated_package


@pytest.fixture(scope="module", params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture(scope="module", params=["package", "definitions"])
def ops(request, release, tmp_path_factory):
    if request.param == "definitions":
        return gs.load_ops(release / "ops.yaml")
    return regenerated_package(release, tmp_path_factory.mktemp("release"))


def ema(x, decay):
    states = [0]
    for row in x:
        states.append(decay * states[-1] + (1 - decay) * row)
    return np.stack(states[1:])


REFERENCES = {
    "scaled_norm": lambda x, w: np.tanh(x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)) * w,
    "ema": ema,
    "affine": lambda x, w, b: x @ w + b,
    "running_total": lambda x: x.cumsum(-1),
    "reversed_rows": lambda x: x[::-1],
}
SHAPES = {"scaled_norm": [(19,)], "ema": [(19,)], "affine": [(19, 2), (2,)]}


@pytest.mark.parametrize("name", REFERENCES)
def test_ops_give_their_values_and_derivatives(ops, name):
    random = np.random.default_rng(0)
    arrays = [random.uniform(-1, 1, shape) for shape in [(3, 19), *SHAPES.get(name, [])]]
    leaves = [gs.tensor(array, requires_grad=True) for array in arrays]
    op = getattr(ops, name)
    np.testing.assert_allclose(op(*leaves).numpy(), REFERENCES[name](*arrays), atol=1e-12)
    assert gs.gradcheck(op, leaves)
    if name != "running_total":  # its backward entry has no backward
        assert gs.gradgradcheck(op, leaves)


def test_an_authored_gradient_and_an_edit_in_place(ops):
    x = gs.tensor([-3.0, 0.5], requires_grad=True)
    y = ops.clamped_(x * 2)
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([-1, 1], [2, 2])


def test_a_package_of_another_abi_asks_to_be_generated_again(tmp_path):
    shutil.copytree(RELEASES[0] / "stored_ops", tmp_path / "old_ops")
    with pytest.raises(ImportError, match=r"old_ops .* Run `gradsmith generate`"):
        import_folder(tmp_path / "old_ops", "old_ops")


def test_generating_over_a_stored_package_leaves_none_of_its_files(release, tmp_path):
    shutil.copytree(release / "stored_ops", tmp_path / "old/stored_ops")
    for folder in ("old", "new"):
        out = str(tmp_path / folder / "stored_ops")
        assert generate(str(release / "ops.yaml"), "--out", out, "--no-build").status == 0
    assert contents(tmp_path / "old") == contents(tmp_path / "new")


def test_a_checkpoint_resumes(release):
    saved = gs.load(release / "checkpoint.safetensors")
    assert saved["plain"] == {"step": 1, 2: (None, True, float("inf")), "note": ["π", 0.1]}
    gs.set_rng_state(saved["rng"])
    assert gs.rand(3).tolist() == saved["next_random"].tolist()
    layer = gs.nn.Linear(2, 1)
    layer.load_state_dict(saved["model"])
    optimizer = gs.optim.Adam(layer.parameters())
    optimizer.load_state_dict(saved["optimizer"])
    np.testing.assert_allclose(layer.weight.numpy(), [[0.75, 1.25]], rtol=1e-6)
    # With a gradient of zero, only the stored moments and step count move the weights.
    layer(gs.zeros((1, 2), gs.float32)).sum().backward()
    optimizer.step()
    move = 0.25 * (0.09 / 0.19) / (0.000999 / 0.001999) ** 0.5
    np.testing.assert_allclose(layer.weight.numpy(), [[0.75 - move, 1.25 + move]], rtol=1e-5)


def test_a_trace_opens_whole(release):
    written = json.loads((release / "trace.json").read_bytes())["traceEvents"]
    events = gs.profiler.load_profiler_result(release / "trace.json").events()
    names = sorted(event.name for event in events)
    assert names == sorted(item["name"] for item in written if item["ph"] == "X")
    assert {"a step", "sum dygraph", "GradNodeSumMid grad_node"} <= set(names)


def test_every_name_parameter_and_flag_is_still_there(release):
    old, new = json.loads((release / "interface.json").read_bytes()), public_interface()
    assert len(old) > 300
    assert [name for name in old if name not in new or breaks(old[name], new[name])] == []


@pytest.mark.parametrize(
    ("new", "is_break"),
    [
        ("x axis=-1 *out=None", False),
        ("x=0 axis=-1 more=1 out=None **rest", False),
        ("y axis=-1 *out=None", True),
        ("x axis=0 *out=None", True),
        ("x more=1 axis=-1 *out=None", True),
        ("x axis=-1", True),
        ("x axis=-1 *out=None *needed", True),
    ],
)
def test_what_counts_as_a_break(new, is_break):
    assert breaks(["x", "axis=-1", "*out=None"], new.split()) == is_break
