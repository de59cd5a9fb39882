"""The gallery's two programs reach their goals, and save their pictures."""

import functools
import re
import runpy
import sys

import numpy as np
import yaml
from PIL import Image

import gradsmith as gs
from support.examples import EXAMPLES


@functools.cache
def load_used_ops(path):
    """The whole gallery is slow to compile. tests/peers checks the rest of it."""
    used = {"chamfer", "gauss_sum", "ssim"}
    entries = [entry for entry in yaml.safe_load(path.read_text()) if entry["op"] in used]
    return gs.define_ops(yaml.safe_dump(entries))


def run(script, tmp_path, monkeypatch, capsys, *options):
    """The numbers that it prints, and its picture."""
    monkeypatch.setattr(gs, "load_ops", load_used_ops)
    monkeypatch.setenv("GRADSMITH_CFLAGS", "-O0")
    out = tmp_path / "picture.png"
    monkeypatch.setattr(sys, "argv", [script, "--out", str(out), *options])
    runpy.run_path(str(EXAMPLES / "indexed" / script), run_name="__main__")
    with Image.open(out) as picture:
        pixels = np.asarray(picture, float)
    return map(float, re.findall(r"-?\d+\.\d+", capsys.readouterr().out)), pixels


def test_the_blobs_come_to_look_like_the_photograph(tmp_path, monkeypatch, capsys):
    options = "--width", "30", "--steps", "40"
    (before, after), pixels = run("fit_image.py", tmp_path, monkeypatch, capsys, *options)
    assert before < 0.4 and after > 0.8
    start, result, photograph = np.split(pixels, 3, axis=1)
    assert abs(result - photograph).mean() < abs(start - photograph).mean() / 4


def test_the_clouds_come_together(tmp_path, monkeypatch, capsys):
    printed, pixels = run("align_clouds.py", tmp_path, monkeypatch, capsys, "--points", "300")
    before, after, degrees_off = printed
    assert after < before / 20 and degrees_off < 3
    apart, aligned = (np.count_nonzero(half < 255) for half in np.split(pixels, 2, axis=1))
    assert 0 < aligned < apart
