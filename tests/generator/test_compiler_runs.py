"""How many compilers a build starts, with which instructions, and how they stop."""

import os
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

import psutil
import pytest

from gradsmith_runtime.toolchain import binaries, build
from support.command_line import generate

CC = os.getenv("CC", "cc")
GENERATE = ("ops.yaml", "--out", "my_ops")


@pytest.fixture
def compiler_that(definitions, monkeypatch):
    """Definitions that no cache has seen, and a script to run before each compilation."""
    definitions.write_text(
        "- op: twice\n  args: (Tensor x)\n  layout: () -> ()\n"
        f"  c: |\n    *out = 2 * *x; /* {uuid.uuid4()} */\n"
    )

    def install(script):
        path = Path("wrapped-cc").absolute()
        path.write_text(f'#!/bin/sh\n{script}\nexec {CC} "$@"\n')
        path.chmod(0o755)
        monkeypatch.setenv("CC", str(path))

    return install


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("stage", ["*twice.c*", "*-pthread*"], ids=["compiling", "linking"])
def test_ctrl_c_stops_the_compilers_without_a_traceback(compiler_that, stage):
    compiler_that(f'case "$*" in {stage}) sleep 900 & echo $! >> pids; wait;; esac')
    program = (
        "import signal, sys; from gradsmith_cli.cli import main;"
        "signal.signal(signal.SIGINT, signal.default_int_handler); sys.exit(main())"
    )
    command, pids = [sys.executable, "-c", program, "generate", *GENERATE], Path("pids")
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    try:
        while process.poll() is None and not (pids.exists() and pids.read_text()):
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)  # not to the compilers, as in a notebook
        assert process.communicate(timeout=120)[1] == "gradsmith: interrupted\n"
    except BaseException:
        os.killpg(process.pid, signal.SIGKILL)
        raise
    assert process.returncode == 130
    assert not any(is_running(int(pid)) for pid in pids.read_text().split())
    assert not Path("my_ops").exists()


@pytest.mark.parametrize(
    ("cores", "variables", "expected"),
    [
        ({0}, {}, 1),
        ({0, 1, 2, 3}, {"OMP_NUM_THREADS": "1"}, 1),
        ({0, 1, 2, 3}, {"OMP_NUM_THREADS": "1", "GRADSMITH_NUM_THREADS": "3"}, 3),
    ],
)
@pytest.mark.usefixtures("compiler_that")
def test_a_build_uses_only_the_cores_that_it_is_given(monkeypatch, cores, variables, expected):
    for name in ("OMP_NUM_THREADS", "GRADSMITH_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: cores, raising=False)
    sizes, pool = [], build.ThreadPoolExecutor
    monkeypatch.setattr(build, "ThreadPoolExecutor", lambda size: sizes.append(size) or pool(size))
    assert generate(*GENERATE).status == 0
    assert sizes == [expected]


def test_a_compiler_that_knows_no_x86_levels_will_do(compiler_that):
    compiler_that('case "$*" in *-march=x86-64-v*) echo "bad value for -march" >&2; exit 1;; esac')
    assert generate(*GENERATE).status == 0


@pytest.mark.skipif(not binaries.is_x86(), reason="other processors have one level")
def test_a_level_allows_no_instruction_that_is_not_tested_for():
    command = [CC, *build.level_flags("x86-64-v3"), "-dM", "-E", "-xc", os.devnull]
    macros = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert {"__AVX2__", "__FMA__"} <= macros
    assert not {"__BMI__", "__BMI2__", "__LZCNT__", "__MOVBE__"} & macros


@pytest.mark.skipif(not binaries.is_x86(), reason="other processors have one level")
def test_avx_512_is_used_only_on_request_and_where_the_cpu_has_it(monkeypatch):
    from numpy._core._multiarray_umath import __cpu_features__ as features

    for feature in binaries.X86_LEVELS["x86-64-v4"]:
        monkeypatch.setitem(features, feature, True)
    monkeypatch.delenv("GRADSMITH_CPU_LEVEL", raising=False)
    assert binaries.cpu_levels() == ("x86-64-v3", "baseline")
    monkeypatch.setenv("GRADSMITH_CPU_LEVEL", "x86-64-v4")
    assert binaries.cpu_levels() == binaries.all_levels()
    monkeypatch.setitem(features, "AVX512DQ", False)
    with pytest.raises(ValueError, match="this CPU runs only: x86-64-v3, baseline"):
        binaries.cpu_levels()
