"""`gradsmith generate --cuda`, its key in pyproject.toml, and what `explain` says."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from gradsmith_cli.cli import main
from support.command_line import TWO_OPS, contents, generate
from support.processes import run
from support.stand_in_driver import has_driver, stand_in

ROOT = Path(__file__).resolve().parents[2]
SETTINGS = '[tool.gradsmith]\ndefinitions = "ops.yaml"\nout = "ops"\ncuda = {}\n'


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ops.yaml").write_text(TWO_OPS)


def cubins(names=None):
    parts = (Path(name).stem.split("-") for name in names or contents("ops") if ".cubin" in name)
    return sorted(f"{op} {architecture}" for op, _, _, architecture in parts)


def test_the_package_holds_what_was_asked_for_and_no_more():
    assert generate("ops.yaml", "--cuda", "sm_80", "SM_90,").status == 0
    assert cubins() == ["cube sm_80", "cube sm_90", "halve sm_80", "halve sm_90"]
    assert "GS_KERNEL(cube_backward" in Path("ops/cuda/cube.cu").read_text()
    assert generate("ops.yaml", "--check", "--cuda").status == 0
    assert generate("ops.yaml", "--check").status == 1
    generate("ops.yaml", "--cuda", "sm_90")
    assert cubins() == ["cube sm_90", "halve sm_90"]
    generate("ops.yaml")
    assert not [name for name in contents("ops") if "cuda" in name or "cubin" in name]


@pytest.mark.parametrize(
    ("value", "expected"),
    [('"sm_80"', ["sm_80"]), ('["sm_86"]', ["sm_86"]), ("true", ["sm_90"]), ("false", [])],
)
def test_the_setting(value, expected):
    stand_in()
    Path("pyproject.toml").write_text(SETTINGS.format(value))
    assert generate().status == 0
    assert cubins() == [f"{op} {name}" for op in ("cube", "halve") for name in expected]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--cuda", "ops.yaml"], 2, "such as sm_90, not 'ops.yaml'. Name the definitions first."),
        (["ops.yaml", "--cuda", "9.0"], 2, "--cuda takes architectures such as sm_90, not '9.0'"),
        (["ops.yaml", "--cuda", "sm_99"], 1, "cannot compile for sm_99, only "),
    ],
)
def test_a_wrong_architecture_writes_nothing(arguments, status, message):
    done = generate(*arguments)
    assert done.status == status and message in done.err and not Path("ops").exists()


@pytest.mark.parametrize(
    ("hidden", "architectures", "message"),
    [
        ("cuda.bindings", ["sm_75"], "pip install 'gradsmith[cuda]'"),
        ("nothing", [], "need an NVIDIA GPU, with a driver"),
    ],
)
def test_what_to_install(hidden, architectures, message):
    if has_driver() and not architectures:
        pytest.skip("a driver is installed")
    script = f"import sys; sys.modules[{hidden!r}] = None; import gradsmith_cli.__main__"
    command = [sys.executable, "-c", script, "generate", "ops.yaml", "--cuda", *architectures]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr


def test_a_wheel_carries_the_cubins():
    Path("pyproject.toml").write_text(
        '[project]\nname = "ops"\nversion = "1"\n[tool.hatch.build.hooks.gradsmith]\n'
        + SETTINGS.format('["sm_80"]')
    )
    generate("--no-build")
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel")
    with zipfile.ZipFile(next(Path("dist").glob("*.whl"))) as wheel:
        assert cubins(wheel.namelist()) == ["cube sm_80", "halve sm_80"]
        assert "ops/cuda/cube.cu" in wheel.namelist()


def test_explain_says_what_is_portable(capsys):
    main(["explain", str(ROOT / "examples/indexed/more_ops.yaml"), "nearest_neighbours"])
    said = "forward runs in the portable form: there is no CUDA kernel for `sorted` or `argsort`"
    assert said in capsys.readouterr().out
    main(["explain", "ops.yaml", "cube", "--cuda"])
    assert "GS_KERNEL(cube_forward" in capsys.readouterr().out
