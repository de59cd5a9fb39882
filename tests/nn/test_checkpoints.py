import json
import math
import os
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal

import gradsmith as gs
from support.examples import load_example


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def test_nesting_keys_and_plain_values_come_back(path):
    value = {
        "a.b": gs.tensor([1.5], gs.float32),
        "a": {"b": gs.tensor(2), 0: None, "0": np.array([True])},
        "__metadata__": gs.tensor(np.ones((0, 2))),
        "tuple": [(0.9, 1e-300), {"tensor": 'a"b'}, [], 2**100, True, -0.0, -math.inf, math.nan],
    }
    gs.save(value, path)
    assert repr(gs.load(path)) == repr(value)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.T,
        lambda x: x[::-1, ::2],
        lambda x: x[1, 2],
        lambda x: gs.broadcast_to(x[0], (2, 4)),
        lambda x: x.numpy().astype(">f8"),
    ],
)
def test_a_view_is_saved_by_its_values(view, path):
    value = view(gs.tensor(np.arange(12.0).reshape(3, 4), requires_grad=True))
    values = value.numpy() if isinstance(value, gs.Tensor) else value
    gs.save(value, path)
    loaded = gs.load(path)
    assert loaded.shape == value.shape
    assert_array_equal(loaded, values)
    loaded[...] = 0
    assert_array_equal(gs.load(path), values)


def test_other_programs_read_and_write_the_files(path):
    layer = gs.nn.Linear(3, 2)
    gs.save(layer.state_dict(), path)
    arrays = safetensors.numpy.load_file(path)
    assert_array_equal(arrays["weight"], layer.weight.numpy())
    safetensors.numpy.save_file(arrays, path)
    assert_array_equal(gs.load(path)["bias"], layer.bias.numpy())


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    gs.save(1, path)
    with pytest.raises(TypeError, match=r"model, which is a Linear; save its state_dict\(\)"):
        gs.save({"model": gs.nn.Linear(1, 1)}, path)

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=f"No space.*{path.name}"):
        gs.save(2, path)
    assert gs.load(path) == 1
    assert list(path.parent.iterdir()) == [path]


def test_saving_again_keeps_links_and_permissions(path):
    gs.save(1, path)
    path.chmod(0o640)
    link = path.with_name("latest")
    link.symlink_to(path)
    gs.save(2, link)
    assert gs.load(path) == 2
    assert path.stat().st_mode & 0o777 == 0o640


def test_a_missing_or_cut_file_is_named(path):
    with pytest.raises(FileNotFoundError, match=path.name):
        gs.load(path)
    gs.save(gs.tensor([1.0, 2.0]), path)
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(ValueError, match=f"cannot load .*{path.name}"):
        gs.load(path)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"version": 2, "tree": 0}, "format version 2"),
        ({"version": 1, "tree": {"tensor": "absent"}}, "lacks 'absent'"),
        ({"version": 1, "tree": {"set": []}}, "unknown entry"),
    ],
)
def test_an_unknown_header_is_refused(header, message, path):
    safetensors.numpy.save_file({"x": np.ones(1)}, path, {"gradsmith": json.dumps(header)})
    with pytest.raises(ValueError, match=message):
        gs.load(path)


def test_random_numbers_go_on_from_a_saved_state(path):
    x = np.ones(101)  # an odd count leaves half of a 64-bit draw in the generator
    gs.dropout(x)
    gs.save(gs.get_rng_state(), path)
    expected = gs.dropout(x)
    gs.set_rng_state(gs.load(path))
    with pytest.raises(ValueError, match="not from get_rng_state"):
        gs.set_rng_state({"state": 1})
    assert_array_equal(gs.dropout(x), expected)


@pytest.mark.parametrize(("name", "steps"), [("convnet", 20), ("transformer", 4)])
def test_resuming_an_example_half_way_gives_the_same_bits(name, steps, tmp_path):
    if name == "convnet":
        pytest.importorskip("sklearn")
    example = load_example(name)
    example.train(steps, tmp_path / "straight")
    example.train(steps // 2, tmp_path / "resumed")
    half_way = (tmp_path / "resumed").read_bytes()
    example.train(steps, tmp_path / "resumed")
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "straight").read_bytes() != half_way


def test_importing_gradsmith_leaves_slow_modules_for_later():
    program = "import sys, gradsmith; print({'safetensors', 'numpy.random'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
