"""The example, the manual's samples and the benchmark that need PyTorch or JAX."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def output_of(*arguments, folder=ROOT):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_two_processes_end_at_the_weights_of_one():
    lines = output_of("examples/distributed/train.py").splitlines()
    before, after, difference = (float(line.rpartition(": ")[2]) for line in lines)
    assert after < before / 10
    assert difference < 1e-10


@pytest.mark.parametrize(("name", "count"), [("README.md", 1), ("docs/frameworks.md", 2)])
def test_samples_run(name, count, tmp_path):
    """Those marked `py`, which tests/test_docs.py leaves because they need a framework."""
    page = (ROOT / name).read_text()
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    (tmp_path / "ops.yaml").write_text(next(text for kind, text in blocks if kind == "yaml"))
    output_of("-m", "gradsmith_cli", "generate", "ops.yaml", "--out", "my_ops", folder=tmp_path)
    samples = [text for kind, text in blocks if kind == "py"]
    assert len(samples) == count
    output_of("-c", "\n".join(samples), folder=tmp_path)


def test_the_benchmark_prints_its_four_tables():
    quick = [
        "--ops",
        "cosine_similarity",
        "--shapes",
        "3x5",
        "--threads",
        "1",
        "--seconds",
        "0.001",
    ]
    printed = output_of("-m", "benchmarks", "pytorch", "--peers", "eager", *quick)
    assert printed.count("| cosine_similarity 3x5 ") == 3
    assert re.search(r"\| forward, recorded .* \d+\.\d\dx \|", printed)
