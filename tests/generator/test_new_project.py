"""What `gradsmith new` writes and refuses. tests/packaging installs the result."""

import json
import shlex
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from gradsmith_cli.cli import main
from support.command_line import contents
from support.processes import run


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def test_the_project_is_current_and_its_tests_pass(monkeypatch):
    assert main(["new", "some folder/My-Ops"]) == 0
    monkeypatch.chdir("some folder/My-Ops")
    assert Path("src/my_ops/ops/_ops.py").exists()
    assert "3 passed" in run(sys.executable, "-m", "pytest", "-o", "pythonpath=src")

    (hook,) = yaml.safe_load(Path(".pre-commit-config.yaml").read_bytes())["repos"][0]["hooks"]
    program, *arguments = shlex.split(hook["entry"])
    assert (program, main(arguments)) == ("gradsmith", 0)
    Path("ops.yaml").write_text(Path("ops.yaml").read_text().replace("sin", "cos"))
    assert main(arguments) == 1


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        *((name, "cannot name") for name in ("", ".", "..", "2d", "a b", "a.b", "ops_", 'a"', "ü")),
        ("class", "keyword"),
        ("Random", "standard library"),
        *((name, "clash") for name in ("gradsmith", "gradsmith-ops", "numpy", "torch", "tests")),
        ("a" * 300, "too long"),
    ],
)
def test_a_bad_name_is_refused(name, reason, capsys):
    assert main(["new", name]) == 2
    assert reason in capsys.readouterr().err
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("name", ["full", "empty", "file", "link", "file/inside"])
def test_what_exists_is_left_alone(name, capsys):
    for folder in ("full", "empty"):
        Path(folder).mkdir()
    for file in ("full/README.md", "file"):
        Path(file).write_text("mine")
    Path("link").symlink_to("nowhere")
    assert main(["new", name]) == 2
    assert name in capsys.readouterr().err
    assert contents(".") == {"full/README.md": b"mine", "file": b"mine"}


@pytest.mark.parametrize(
    ("recorded", "requirement", "is_portable"),
    [
        (None, "gradsmith==7.0+source", False),
        ({"url": "file:///no/such/gradsmith.whl"}, "gradsmith==7.0+source", False),
        (
            {"url": Path(__file__).parent.as_uri()},
            f"gradsmith @ {Path(__file__).parent.as_uri()}",
            False,
        ),
        (
            {"url": "https://example.invalid/g", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "gradsmith @ git+https://example.invalid/g@abc",
            True,
        ),
    ],
)
def test_gradsmith_is_required_from_where_it_came(
    recorded, requirement, is_portable, tmp_path, monkeypatch, capsys
):
    installed = tmp_path / "gradsmith-7.0+source.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: gradsmith\nVersion: 7.0+source\n")
    if recorded:
        (installed / "direct_url.json").write_text(json.dumps(recorded))
    monkeypatch.syspath_prepend(tmp_path)
    assert main(["new", "my_ops"]) == 0
    project = tomllib.loads(Path("my_ops/pyproject.toml").read_text())
    assert project["build-system"]["requires"][1] == requirement
    assert project["project"]["dependencies"] == ["gradsmith==7.0+source"]
    assert ("give its git URL" in capsys.readouterr().out) != is_portable
