"""The benchmark harness prints its tables, and only for results that agree."""

import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from benchmarks.indexed.operands import MAKERS, operands
from benchmarks.indexed.ours import GALLERY
from benchmarks.measure import measure
from benchmarks.report import Row, Table, render
from benchmarks.settings import Settings
from benchmarks.suites import gpu, indexed

from support.unoptimised import unoptimised

ROOT = Path(__file__).resolve().parents[2]
QUICK = ["--peers", "eager", "--threads", "1", "--seconds", "0.001"]
QUICK_SETTINGS = Settings(1, ("eager",), ops=(), indexed_ops=(), shapes=(), seconds=0.001)
SOFTMAX = ["ops", "--ops", "softmax", "--shapes", "3x5"]


def run_python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)


def table_rows(output):
    lines = [line for line in output.splitlines() if line.startswith("|")]
    cells = [[cell.strip() for cell in line[1:-1].split("|")] for line in lines]
    return {label: dict(zip(cells[0][1:], rest, strict=True)) for label, *rest in cells[2:]}


@pytest.mark.parametrize(
    ("arguments", "label"),
    [
        pytest.param(SOFTMAX, "softmax 3x5", id="ops"),
        pytest.param(["layouts", *SOFTMAX[1:]], "softmax 3x5", id="layouts"),
        pytest.param(["handwritten", "--shapes", "3x5"], "gelu 3x5", id="handwritten"),
        pytest.param(["chain"], "300 ops on 16 elements", id="chain"),
        pytest.param(["profiler"], "recording", id="profiler"),
        pytest.param(["training"], "64-128-10 network, batch 64", id="training"),
    ],
)
def test_table_has_the_ratio(arguments, label):
    done = run_python("-m", "benchmarks", *arguments, *QUICK)
    assert done.returncode == 0, done.stderr
    assert "Threads: 1 " in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 100
    row = table_rows(done.stdout)[label]
    ratio = float(row["eager"]) / float(row["gradsmith"])
    assert float(row["vs eager"].removesuffix("x")) == pytest.approx(ratio, rel=0.02, abs=0.01)


def test_halves_reports_the_time_and_the_error():
    done = run_python("-m", "benchmarks", "halves", "--ops", "snake", "--shapes", "40x50", *QUICK)
    assert done.returncode == 0, done.stderr
    times, errors = (table_rows(text)["snake 40x50"] for text in done.stdout.split("The error"))
    assert times["vs eager"].endswith("x")
    assert 0.05 < float(errors["gradsmith"]) < float(errors["eager"])


def test_memory_counts_what_each_keeps():
    done = run_python("-m", "benchmarks", "memory", "--ops", "mish", "--shapes", "512x512", *QUICK)
    assert done.returncode == 0, done.stderr
    kept, bandwidth = done.stdout.split("Forward plus backward")
    # We keep x. PyTorch keeps x, and the output of tanh.
    assert table_rows(kept)["mish"] == {"gradsmith": "1.00", "eager": "2.00", "vs eager": "2.00x"}
    assert table_rows(bandwidth)["mish"]["vs copy"].endswith("x")


def test_the_sweep_reports_its_largest_step():
    chosen = ["--ops", "rms_norm", "--shapes", "2x8,300x100"]
    done = run_python("-m", "benchmarks", "sweep", *chosen, *QUICK)
    assert done.returncode == 0, done.stderr
    times, steps = map(table_rows, done.stdout.split("The largest step"))
    small, large = (float(row["gradsmith"]) for row in times.values())
    step = float(steps["rms_norm"]["gradsmith"])
    assert step == pytest.approx(100 * (small / large - 1), rel=0.05)


def test_indexed_reports_the_time_and_the_first_gradient():
    done = run_python("-m", "benchmarks", "indexed", "--ops", "rope,causal_conv", *QUICK)
    assert done.returncode == 0, done.stderr
    times, waits = map(table_rows, done.stdout.split("From a definition"))
    assert times["rope"]["vs eager"].endswith("x") and not times["rope"]["vs hand"]
    assert times["causal_conv"]["vs hand"].endswith("x")
    assert list(waits) == ["rope", "causal_conv"]


def test_the_peak_shows_who_stores_the_logits():
    peaks = indexed.peak_row("linear_cross_entropy", QUICK_SETTINGS).figures
    assert peaks["gradsmith"] < 100e6 < 1024 * 32_000 * 4 < peaks["eager"]


def test_every_op_of_the_gallery_agrees_with_its_peers(monkeypatch):
    # Timing unoptimised kernels is slow, and adds nothing to the comparison.
    monkeypatch.setattr("benchmarks.measure._median_times", lambda able, _: dict.fromkeys(able, 1))
    cases = [indexed.case(op, operands(op, n=16)) for op in MAKERS]
    with unoptimised():  # `measure` compares them
        rows = measure(cases, ["gradsmith", "eager", "jax", "hand"], QUICK_SETTINGS)
    gallery = yaml.safe_load((GALLERY / "ops.yaml").read_text())
    assert [row.label for row in rows] == [entry["op"] for entry in gallery]
    assert [row.label for row in rows if "hand" not in row.figures] == ["gauss_sum", "rope"]


def test_a_peer_set_aside_has_no_part_in_the_summary():
    rows = [
        Row("without", {"gradsmith": 1, "eager": 8, "jax": 9}),
        Row("with", {"gradsmith": 1, "eager": 3, "jax": 2, "hand": 0.5}),
    ]
    shown = table_rows(render(Table("", "ms", rows, summarised=True, aside="hand")))
    assert [row["vs best"] for row in shown.values()] == ["8.00x", "2.00x", "4.00x"]
    assert [row["vs hand"] for row in shown.values()] == ["", "0.50x", ""]


def test_startup_reports_the_import_and_the_first_gradient():
    done = run_python("-m", "benchmarks", "startup", *QUICK)
    assert done.returncode == 0, done.stderr
    imports, formulas = done.stdout.split("From the formula")
    assert table_rows(imports)["import"]["vs numpy"].endswith("x")
    assert list(table_rows(formulas)) == ["first formula in a process", "second formula"]


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("weights / sum(weights)", "1.001 * weights / sum(weights)", "disagree on out: "),
        ("(out_grad - sum(out_grad * out))", "out_grad", "disagree on x_grad: "),
        ("weights / sum(weights)", "sqrt(-weights)", "disagree on out: not every value is finite"),
    ],
    ids=["value", "gradient", "nan"],
)
def test_wrong_result_is_refused(tmp_path, right, wrong, complaint):
    text = (ROOT / "benchmarks" / "ops.yaml").read_text()
    [softmax] = [entry for entry in text.split("\n\n") if entry.startswith("- op: softmax")]
    definitions = tmp_path / "ops.yaml"
    definitions.write_text(softmax.replace(right, wrong))
    script = (
        "import pathlib, sys; from benchmarks import cli; "
        "cli.ops.DEFINITIONS = pathlib.Path(sys.argv.pop(1)); sys.exit(cli.main())"
    )
    done = run_python("-c", script, definitions, *SOFTMAX, *QUICK)
    assert done.returncode == 1
    assert f"softmax 3x5: gradsmith and PyTorch eager {complaint}" in done.stderr
    assert not table_rows(done.stdout)


@pytest.mark.parametrize(
    "arguments",
    ["sprint", "--ops snail", "indexed --ops mish", "--shapes 3x0", "--threads 0", "--seconds nan"],
)
def test_bad_usage_is_explained(arguments):
    done = run_python("-m", "benchmarks", *arguments.split())
    assert done.returncode == 2
    assert re.search(r"error: .*(is not|must be)", done.stderr)


def test_a_baseline_is_timed_from_its_own_checkout(tmp_path):
    done = run_python("-m", "benchmarks", "chain", "--baseline", str(ROOT), *QUICK)
    assert "vs baseline" in table_rows(done.stdout)["300 ops on 16 elements"]
    (package := tmp_path / "api" / "gradsmith").mkdir(parents=True)
    (package / "py.typed").touch()
    (package / "__init__.py").write_text("raise ImportError('the other checkout')")
    done = run_python("-m", "benchmarks", "chain", "--baseline", str(tmp_path), *QUICK)
    assert done.returncode == 1 and "ImportError: the other checkout" in done.stderr


def test_the_gpu_suite_prints_its_tables_on_any_device(monkeypatch):
    monkeypatch.setattr(gpu, "DEVICE", "cpu")
    monkeypatch.setattr(gpu, "_name_of_gpu", lambda: "no GPU")
    chosen = replace(QUICK_SETTINGS, ops=("softmax",), indexed_ops=("rope",), shapes=((3, 5),))
    with unoptimised():
        plain, gallery = (table_rows(render(table)) for table in gpu.run(chosen))
    assert {"vs eager", "vs copy"} <= plain["softmax 3x5"].keys() & gallery["rope"].keys()
