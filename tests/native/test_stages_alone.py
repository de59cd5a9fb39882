"""The runtime of indexed kernels as programs: with other compilers and CPUs, and sanitized."""

import subprocess
from pathlib import Path

import pytest

from gradsmith_runtime.toolchain import binaries
from gradsmith_runtime.toolchain.build import level_flags
from gradsmith_runtime.toolchain.kernel_sources import LAUNCHER_SOURCES
from support.native import DRIVER, compiled
from support.stage_kernels import SOURCE

HERE = Path(__file__).parent
BEST = level_flags(binaries.cpu_levels()[0])
# The compiler and its flags, then what runs the program.
BUILDS = {
    "address-sanitizer": (
        ["gcc", "-O1", *BEST, "-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
        [],
    ),
    "thread-sanitizer": (["gcc", "-O1", "-fsanitize=thread"], []),
    "baseline": (["gcc", "-O3", *level_flags(binaries.BASELINE)], []),
    "clang": (["clang", "-O3", *BEST], []),
    "aarch64": (["aarch64-linux-gnu-gcc", "-O2", "-static"], ["qemu-aarch64"]),
}


def check(build, program, *arguments):
    compiler, runner = BUILDS[build]
    compiled(*compiler, f"-I{LAUNCHER_SOURCES}", *arguments, "-lm", "-o", program)
    done = subprocess.run([*runner, program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("build", ["address-sanitizer", "baseline", "clang", "aarch64"])
def test_products_and_sorting(build, tmp_path):
    check(build, tmp_path / "program", HERE / "services_harness.c")


def test_stages_have_no_races(tmp_path):
    headers = f"-I{LAUNCHER_SOURCES.parents[1]}/toolchain/include"
    sources = (HERE / "stages_harness.c", SOURCE, *DRIVER)
    check("thread-sanitizer", tmp_path / "program", headers, "-DGS_FLOAT64", *sources)
