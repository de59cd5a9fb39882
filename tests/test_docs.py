"""Runs the manual's samples. A page's Python samples run in order, in one namespace.

Samples marked `py` need PyTorch or JAX, and are left to tests/peers.
"""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from support.processes import run

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
CLI, PACKAGING = ROOT / "docs/cli.md", ROOT / "docs/packaging.md"
GRADSMITH = (sys.executable, "-m", "gradsmith_cli")


def samples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [p for p in PAGES if samples(p, "python")], ids=lambda p: p.name)
def test_samples_run(page, tmp_path):
    for definitions in samples(page, "yaml")[:1]:
        (tmp_path / "ops.yaml").write_text(definitions)
    (tmp_path / "samples.py").write_text("\n".join(samples(page, "python")))
    done = subprocess.run(
        [sys.executable, "samples.py"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr


def test_the_error_is_the_one_shown(tmp_path):
    shown = samples(CLI, "text")[0]
    line = shown.splitlines()[1].strip()
    (tmp_path / "ops.yaml").write_text(f"- op: snake\n  args: (Tensor x, Tensor alpha)\n  {line}\n")
    command = (*GRADSMITH, "generate", "ops.yaml", "--out", "my_ops")
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert done.stderr.startswith(shown)


def test_the_settings_and_the_hints_work(tmp_path):
    (settings,), (definitions,) = samples(CLI, "toml"), samples(CLI, "yaml")
    (tmp_path / "pyproject.toml").write_text(settings)
    (tmp_path / "yaml").mkdir()
    (tmp_path / "yaml/ops.yaml").write_text(definitions)
    run(*GRADSMITH, "generate", cwd=tmp_path)
    run(*GRADSMITH, "verify", "--strict", "src/my_ops", cwd=tmp_path)
    assert "picked_logs" in (tmp_path / "docs/ops.md").read_text()


@pytest.mark.parametrize("command", ["generate", "verify", "explain", "new", "profile"])
def test_each_command_has_the_options_shown(command):
    section = CLI.read_text().partition(f"\n## {command}\n")[2].partition("\n## ")[0]
    assert f"gradsmith {command} " in section
    options = set(re.findall(r"^  (--[\w-]+)", run(*GRADSMITH, command, "--help"), re.MULTILINE))
    assert set(re.findall(r"[`\[](--[\w-]+)", section)) == options


def test_a_new_project_passes_its_tests_and_has_the_settings_shown(tmp_path):
    """The search path stands in for `pip install`, which tests/packaging runs."""
    script = re.sub(r"^pip install .*\n", "", samples(PACKAGING, "sh")[0], flags=re.MULTILINE)
    programs = 'gradsmith() { "$0" -m gradsmith_cli "$@"; }; pytest() { "$0" -m pytest; }\n'
    path = os.pathsep.join([str(tmp_path / "my_ops/src"), *sys.path])
    shown = run("bash", "-ec", programs + script, sys.executable, cwd=tmp_path, PYTHONPATH=path)
    assert " passed" in shown
    written = (tmp_path / "my_ops/pyproject.toml").read_text()
    (settings,) = samples(PACKAGING, "toml")
    build = tomllib.loads(written)["tool"]["hatch"]["build"]
    del build["targets"]["wheel"]["packages"]
    assert tomllib.loads(settings)["tool"]["hatch"]["build"] == build


def test_ci_runs_the_make_commands_of_the_readme():
    commands = re.findall(r"^make [\w-]+", "".join(samples(ROOT / "README.md", "sh")), re.MULTILINE)
    assert commands
    assert set(commands) <= set((ROOT / ".ci/run").read_text().splitlines())


def anchors(page):
    tokens = MarkdownIt().parse(page.read_text())
    titles = [tokens[k + 1].content for k, t in enumerate(tokens) if t.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
