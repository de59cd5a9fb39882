"""`gradsmith verify --device`, on all that we define and on faults that are planted."""

import sys
from pathlib import Path

import pytest
import yaml

import gradsmith as gs
from gradsmith_bridges.cuda import emulator
from gradsmith_cli.cli import main
from gradsmith_cli.verify.checks import MismatchError
from gradsmith_cli.verify.devices import compared_with
from gradsmith_runtime.packages.package import package_of
from support.command_line import TWO_OPS, generate
from support.processes import run
from support.stand_in_driver import stand_in
from support.unoptimised import unoptimised

ROOT = Path(__file__).resolve().parents[2]
FILES = [
    *sorted((ROOT / "examples/indexed").glob("*.yaml")),
    ROOT / "examples/recurrences/ops.yaml",
    ROOT / "api/gradsmith/selected_rows.yaml",
]
STANDARD = [
    entry["op"]
    for path in sorted((ROOT / "yaml").glob("*.yaml"))
    for entry in yaml.safe_load(path.read_text())
    if "formula" in entry and not entry["op"].startswith("_")
]
PORTABLE = {"nearest_neighbours", "segment_softmax", "heat"}


def verified(definitions, folder, device_name, *options):
    with unoptimised():
        assert generate(str(definitions), "--out", str(folder), "--no-build", "--cuda").status == 0
        command = ["-m", "gradsmith_cli", "verify", folder, "--strict", "--device", device_name]
        lines = run(sys.executable, *command, *options).splitlines()[:-1]
    return {line[12:]: line[:12].strip() for line in lines}


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_the_examples(path, tmp_path, device_name):
    outcomes = verified(path, tmp_path / "on_device", device_name)
    assert outcomes and outcomes == {x: "no kernel" if x in PORTABLE else "ok" for x in outcomes}


def test_the_standard_formulas(tmp_path, device_name):
    options = [f"--op={name}" for name in STANDARD]
    outcomes = verified(ROOT / "yaml", tmp_path / "on_device", device_name, *options)
    assert outcomes == dict.fromkeys(STANDARD, "ok")


@pytest.mark.parametrize(
    ("header", "barrier", "definition", "shapes"),
    [
        ("gs_passes.h", 0, "formula: x - sum(x * y)", [(2, 2048)] * 2),
        ("gs_passes.h", 1, "formula: x / sum(x * y) - max(x)", [(2, 2048)] * 2),
        *(
            (
                "gs_tiles.h",
                barrier,
                "layout: '(N, K), (K, M) -> (N, M)', "
                "formula: 'out[i, j] = sum(x[i, k] * y[k, j] for k in range(K))'",
                [(32, 70), (70, 64)],
            )
            for barrier in range(3)
        ),
    ],
)
def test_a_missing_barrier_is_caught(header, barrier, definition, shapes, monkeypatch):
    headers = emulator.cuda_headers()
    parts = headers[header].split(b"gs_barrier();")
    parts[barrier : barrier + 2] = [parts[barrier] + parts[barrier + 1]]
    text = f"- {{op: f, args: '(Tensor x, Tensor y)', dtypes: [float32], {definition}}}"

    def compare():
        with unoptimised():
            ops = gs.define_ops(text, cuda=True)
            with compared_with(emulator.emulator(), package_of(ops.ops), with_halves=False):
                ops.f(*(gs.rand(shape, dtype="float32") for shape in shapes))

    compare()
    monkeypatch.setattr(
        emulator, "cuda_headers", lambda: headers | {header: b"gs_barrier();".join(parts)}
    )
    with pytest.raises(MismatchError, match=r"out of f_forward in float32 is .* where C gives"):
        compare()


def test_a_package_without_cuda_is_refused(tmp_path, capsys):
    (tmp_path / "ops.yaml").write_text(TWO_OPS)
    generate(str(tmp_path / "ops.yaml"), "--out", str(tmp_path / "plain_ops"))
    assert main(["verify", str(tmp_path / "plain_ops"), "--device", "emulated-cuda"]) == 2
    assert "plain_ops has no CUDA. Generate it with --cuda." in capsys.readouterr().err


@pytest.mark.parametrize(("architecture", "is_shipped"), [("sm_90", True), ("sm_80", False)])
def test_the_driver_gets_the_packages_cubin_or_one_from_the_cache(
    architecture, is_shipped, tmp_path, monkeypatch, capsys
):
    driver, folder = stand_in(), tmp_path / f"for_{architecture}"
    (tmp_path / "ops.yaml").write_text(TWO_OPS)
    generate(str(tmp_path / "ops.yaml"), "--out", str(folder), "--cuda", architecture)
    (cache := tmp_path / "cache").mkdir()
    monkeypatch.setenv("GRADSMITH_CACHE", str(cache))
    monkeypatch.setattr("gradsmith_cli.verify.run.package_of", driver.serve)
    assert main(["verify", str(folder), "--device", "cuda"]) == 0
    assert "2 ok, 0 failed" in capsys.readouterr().out and not driver.memory
    assert len(list(cache.rglob("*-sm_90.cubin"))) == (0 if is_shipped else 2)
