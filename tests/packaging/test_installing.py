"""Installed outside the checkout, gradsmith generates, builds and runs a user's op."""

import shutil
import sys
from pathlib import Path

import pytest

from support.command_line import TWO_OPS
from support.processes import run

ROOT = Path(__file__).resolve().parents[2]

USE = """
import sys
import gradsmith as gs, my_ops

x = gs.tensor([1.0, 2.0], requires_grad=True)
my_ops.cube(x).sum().backward()
print(x.grad.tolist(), gs.__file__.startswith(sys.prefix))
"""
# `invoke` needs the standard definitions, which the installed generator must carry.
COMPOSED = "- op: twice\n  args: (Tensor x)\n  invoke: add(x, x)\n"


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A git repository of the working tree as it is now, committed or not."""
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout, to tell sources from build products")
    copy = tmp_path_factory.mktemp("checkout")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(None, listed.split("\0")):
        if (ROOT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name, follow_symlinks=False)
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run("git", *identity, "commit", "--no-gpg-sign", "-m", "Snapshot", cwd=copy)
    return copy


def check_installation(requirement, folder, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(folder)
    run(sys.executable, "-m", "venv", "venv")
    python = folder / "venv/bin/python"
    run(python, "-m", "pip", "install", "--no-compile", requirement)

    # The standard kernels come compiled: they need neither a compiler nor a cache.
    bare = {"CC": "no-such-compiler", "GRADSMITH_CACHE": str(folder / "empty")}
    assert run(python, "-c", "import gradsmith as gs; print(gs.exp(0).item())", **bare) == "1.0\n"

    Path("ops.yaml").write_text(TWO_OPS + COMPOSED)
    run(folder / "venv/bin/gradsmith", "generate", "ops.yaml", "--out", "my_ops")
    assert run(python, "-c", USE, **bare) == "[3.0, 12.0] True\n"


def test_from_a_wheel_built_from_the_sdist(checkout, tmp_path, monkeypatch):
    # With neither --sdist nor --wheel, `build` makes the wheel from the sdist.
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", checkout, cwd=tmp_path)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    assert not wheel.name.endswith("-any.whl")
    check_installation(wheel, tmp_path, monkeypatch)


def test_from_a_git_url(checkout, tmp_path, monkeypatch):
    check_installation(f"git+{checkout.as_uri()}", tmp_path, monkeypatch)
