"""Installed outside the checkout, gradsmith generates, builds and runs a user's op."""

import tomllib

from support.command_line import TWO_OPS
from support.environments import check_wheel, environment_with, without_compiler
from support.processes import run

USE = """
import sys
import gradsmith as gs, my_ops

x = gs.tensor([1.0, 2.0], requires_grad=True)
my_ops.cube(x).sum().backward()
print(x.grad.tolist(), gs.__file__.startswith(sys.prefix))
"""
# `invoke` needs the standard definitions, which the installed generator must carry.
COMPOSED = "- op: twice\n  args: (Tensor x)\n  invoke: add(x, x)\n"


def check_installation(requirement, folder):
    programs = environment_with(folder / "venv", requirement)
    bare = without_compiler(programs)
    standard = "import gradsmith as gs; print(gs.exp(0).item())"
    assert run(programs / "python", "-c", standard, cwd=folder, **bare) == "1.0\n"

    (folder / "ops.yaml").write_text(TWO_OPS + COMPOSED)
    run(programs / "gradsmith", "generate", "ops.yaml", "--out", "my_ops", cwd=folder)
    assert run(programs / "python", "-c", USE, cwd=folder, **bare) == "[3.0, 12.0] True\n"
    return programs


def test_from_a_wheel_built_from_the_sdist(gradsmith_wheel, tmp_path):
    check_wheel(gradsmith_wheel, "gradsmith_runtime", "gradsmith_ops")
    check_installation(gradsmith_wheel, tmp_path)


def test_from_a_git_url(checkout, tmp_path):
    url = f"git+{checkout.as_uri()}"
    programs = check_installation(url, tmp_path)
    run(programs / "gradsmith", "new", "project", cwd=tmp_path)
    settings = tomllib.loads((tmp_path / "project/pyproject.toml").read_text())
    commit = run("git", "rev-parse", "HEAD", cwd=checkout).strip()
    assert f"gradsmith @ {url}@{commit}" in settings["build-system"]["requires"]
