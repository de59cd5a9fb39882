"""When the compiler runs, and what importing a generated package needs."""

import contextlib
import os
import pty
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

import gradsmith as gs
from support.command_line import TWO_OPS, generate
from support.processes import run_python

USE = """
    import sys
    import my_ops

    x = my_ops.halve([2.0, 4.0]).requires_grad_()
    (my_ops.cube(x) * 2 + x[0]).sum().backward()
    print(x.grad.tolist(), {"jinja2", "yaml", "rich", "gradsmith_codegen"} & set(sys.modules))
"""
RESULT = "[8.0, 24.0] set()\n"


@pytest.fixture
def uncached(definitions):
    """Adds an op that no cache has seen, so that a build has to happen."""
    name = f"op_{uuid.uuid4().hex}"
    extra = f"- op: {name}\n  args: (Tensor x)\n  dtypes: [float64]\n  formula: floor(x)\n"
    definitions.write_text(TWO_OPS + extra)


def test_a_built_package_imported_first_works_without_a_compiler(definitions):
    done = generate("ops.yaml", "--out", "my_ops")
    assert (done.status, done.err) == (0, "")
    assert len(list(Path("my_ops").rglob("*.so"))) == 1
    assert run_python(USE, CC="no-such-compiler") == RESULT


@pytest.mark.usefixtures("uncached")
def test_without_a_build_the_first_import_compiles_into_the_cache(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("CC", "no-such-compiler")
        assert generate("ops.yaml", "--out", "my_ops", "--no-build").status == 0
    assert run_python(USE) == RESULT
    assert not list(Path("my_ops").rglob("*.so"))


def test_importing_gradsmith_leaves_the_generator_unloaded():
    modules = run_python("import sys, gradsmith; gradsmith.exp(1.0); print(*sys.modules)").split()
    assert "gradsmith_ops" in modules
    assert not {"jinja2", "yaml", "rich", "gradsmith_codegen"} & set(modules)


def test_only_the_changed_unit_is_compiled_again(definitions, tmp_path, monkeypatch):
    log, wrapper = tmp_path / "log", tmp_path / "logging-cc"
    wrapper.write_text(f'#!/bin/sh\necho "$@" >> "{log}"\nexec {os.getenv("CC", "cc")} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("CC", str(wrapper))
    monkeypatch.setenv("GRADSMITH_CACHE", str(tmp_path / "cache"))

    def compiled(text):
        definitions.write_text(text)
        log.write_text("")
        assert generate("ops.yaml", "--out", "my_ops").status == 0
        return [Path(word).name for word in log.read_text().split() if word.endswith(".c")]

    assert {"cube.c", "halve.c"} <= set(compiled(TWO_OPS))
    assert compiled(TWO_OPS.replace("third", "3rd")) == []
    assert compiled(TWO_OPS.replace("x / 2", "x / 4")) == ["halve.c"]
    assert len(list(Path("my_ops").rglob("*.so"))) == 1


def test_a_changed_definition_runs_the_new_code(definitions):
    old = gs.load_ops(definitions)
    definitions.write_text(TWO_OPS.replace("x / 2", "x / 4"))
    assert (gs.load_ops(definitions).halve(8).item(), old.halve(8).item()) == (2, 4)


@pytest.mark.usefixtures("uncached")
@pytest.mark.parametrize(("compiler", "message"), [("no-such-cc", "set CC"), ("false", "failed")])
def test_a_failed_build_is_explained_and_writes_nothing(monkeypatch, compiler, message):
    monkeypatch.setenv("CC", compiler)
    done = generate("ops.yaml", "--out", "my_ops")
    assert done.status == 1
    assert message in done.err
    assert not Path("my_ops").exists()


@pytest.mark.usefixtures("uncached")
def test_a_terminal_shows_progress():
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "gradsmith_cli", "generate", "ops.yaml", "--out", "my_ops"]
    environment = {**os.environ, "TERM": "xterm"}
    shown = b""
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment) as process:
        os.close(terminal)
        with contextlib.suppress(OSError):  # how Linux reports that the other end has closed
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert process.returncode == 0
    assert b"Compiling kernels" in shown
    assert b"3 ops" in shown
