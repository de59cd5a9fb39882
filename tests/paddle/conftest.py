"""Paddle's own definition files, which live beside the repository and not in it."""

import importlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[3] / "shared" / "data" / "paddle"
FILES = ("ops.yaml", "backward.yaml", "dygraph_ops.yaml", "dygraph_backward.yaml")


@pytest.fixture(scope="session")
def paddle_files():
    if not all((DATA / name).is_file() for name in (*FILES, "nodes.json")):
        pytest.skip("Paddle's definition files are not in ../shared/data/paddle")
    return [DATA / name for name in FILES]


@pytest.fixture(scope="session")
def expected_nodes(paddle_files):
    return json.loads((DATA / "nodes.json").read_text())


@pytest.fixture(scope="session")
def generate_paddle(paddle_files):
    def generate(folder, *options):
        command = [sys.executable, "-m", "gradsmith_cli", "generate", *paddle_files]
        return subprocess.run([*command, "--out", folder, *options], capture_output=True, text=True)

    return generate


@pytest.fixture(scope="session")
def paddle_run(generate_paddle, tmp_path_factory):
    """The package's folder, and the finished command that wrote it."""
    folder = tmp_path_factory.mktemp("paddle") / "paddle_ops"
    return folder, generate_paddle(folder, "--skip", "add_n")


@pytest.fixture(scope="session")
def paddle_ops(paddle_run):
    folder, run = paddle_run
    assert run.returncode == 0, run.stderr
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder.parent)
        return importlib.import_module(folder.name)
