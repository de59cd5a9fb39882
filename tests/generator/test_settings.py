"""Arguments of `generate`, and [tool.gradsmith]."""

from pathlib import Path

import pytest

from support.command_line import generate

pytestmark = pytest.mark.usefixtures("definitions")


def configure(table):
    Path("pyproject.toml").write_text(f"[tool.gradsmith]\n{table}\n")


def test_settings_are_relative_to_the_project_file(tmp_path, monkeypatch):
    configure('definitions = ["ops.yaml"]\nout = "src/my_ops"\nskip = ["halve"]')
    Path("docs").mkdir()
    monkeypatch.chdir("docs")
    assert generate("--no-build").status == 0
    source = (tmp_path / "src/my_ops/ops/_ops.py").read_text()
    assert ("def cube(" in source, "def halve(" in source) == (True, False)
    assert generate("--check").status == 0


def test_arguments_override_the_settings():
    configure('definitions = "."\nout = "my_ops"')
    assert generate("--no-build", "--out", "other", "--skip", "cube").status == 0
    source = Path("other/ops/_ops.py").read_text()
    assert ("def cube(" in source, "def halve(" in source) == (False, True)
    assert not Path("my_ops").exists()


def test_a_skipped_op_may_be_broken():
    Path("broken.yaml").write_text("- op: broken\n  args: (Tensr x)\n  formula: y\n")
    assert generate(".", "--out", "my_ops", "--no-build", "--skip", "broken").status == 0


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('definitons = ["ops.yaml"]', "Did you mean 'definitions'"),
        ('definitions = ["ops.yaml"]', "--out"),
        ('definitions = ["ops.yaml"]\nout = ["a", "b"]', "out must be a string"),
        ("definitions = 3", "definitions must be"),
        ("definitions = [", "pyproject.toml"),
        ("", "[tool.gradsmith]"),
    ],
)
def test_bad_settings(table, message):
    configure(table)
    done = generate()
    assert done.status == 2
    assert message in done.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.yaml --out my_ops", "missing.yaml"),
        ("ops.yaml --out my-ops", "my-ops"),
        ("ops.yaml --out class", "class"),
        ("ops.yaml --out my_ops --skip cueb", "cueb"),
    ],
)
def test_bad_usage(arguments, message):
    done = generate(*arguments.split())
    assert done.status == 2
    assert message in done.err
    assert [path.name for path in Path().iterdir()] == ["ops.yaml"]
