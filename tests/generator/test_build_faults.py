"""Each fault ends in success or in a message that says what to do, and loses nothing."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import gradsmith as gs
from gradsmith_runtime.packages.package import package_of
from gradsmith_runtime.toolchain import binaries, cache
from support.command_line import TWO_OPS, contents, generate
from support.processes import run_python

USE = "import my_ops; print(my_ops.cube(2.0).item())"
IMPORT = (sys.executable, "-B", "-c", USE)
GENERATE = (sys.executable, "-m", "gradsmith_cli", "generate", "ops.yaml", "--out")
PACKAGE = ("ops.yaml", "--out", "my_ops")
CC = os.getenv("CC", "cc")


def scaling(factor):
    """The cheapest op to compile."""
    head = "- op: scale\n  args: (Tensor x)\n  dtypes: [float64]\n  layout: () -> ()\n"
    return f"{head}  c: |\n    *out = {factor} * *x;\n"


@pytest.fixture(scope="module")
def standard_binaries():
    """The launcher and the standard kernels, unless the checkout has its own."""
    runtime = Path(binaries.__file__).parents[1] / "launch"
    sources = binaries.sources_in(runtime), package_of(sys.modules["gradsmith_ops"]).sources
    modules = binaries.cache_folder() / "modules"
    return [path for each in sources for path in modules.glob(f"*{each.digest}*")]


@pytest.fixture
def own_cache(definitions, standard_binaries, tmp_path, monkeypatch):
    """A cache that holds only gradsmith's binaries, and an unbuilt `my_ops`."""
    folder = tmp_path / "cache"
    (folder / "modules").mkdir(parents=True)
    for binary in standard_binaries:
        shutil.copy(binary, folder / "modules")
    (tmp_path / "temp").mkdir()
    monkeypatch.setenv("GRADSMITH_CACHE", str(folder))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temp"))
    assert generate(*PACKAGE, "--no-build").status == 0
    return folder


def attempt(*command, **environment):
    return subprocess.run(
        command, env={**os.environ, **environment}, capture_output=True, text=True, timeout=300
    )


def compiler_that(script):
    path = Path("wrapped-cc").absolute()
    path.write_text(f'#!/bin/sh\n{script}\nexec {CC} "$@"\n')
    path.chmod(0o755)
    return str(path)


def litter():
    return [
        *Path().rglob(".gradsmith-drafts-*"),
        *Path().glob("cache/locks/*"),
        *Path().glob("temp/*"),
    ]


def with_mounts(script):
    """Runs a shell script whose mounts are its own. Unlike permissions, they hold for root too."""
    private = ("unshare", "--map-root-user", "--mount", "sh", "-ec")
    if not shutil.which("unshare") or attempt(*private, "mount -t tmpfs none temp").returncode:
        pytest.skip("needs mount namespaces")
    return attempt(*private, script)


def test_eight_imports_at_once_build_once(own_cache, monkeypatch):
    monkeypatch.setenv("CC", compiler_that('echo "$@" >> log'))
    processes = [subprocess.Popen(IMPORT, stdout=subprocess.PIPE, text=True) for _ in range(8)]
    assert [process.communicate(timeout=300)[0] for process in processes] == ["8.0\n"] * 8
    assert Path("log").read_text().count("cube.c") == 1
    assert litter() == []


@pytest.mark.parametrize("stage", ["*cube.c*", "*-pthread*"], ids=["compiling", "linking"])
def test_a_killed_build_is_finished_by_the_next(own_cache, monkeypatch, stage):
    half_way = 'for last; do :; done; echo half > "$last"; echo half > "$TMPDIR/x"; kill -KILL 0'
    script = f'case "$*" in {stage}) [ -e spare ] || {{ {half_way}; }};; esac'
    monkeypatch.setenv("CC", compiler_that(script))
    # In a session of its own, so that `kill 0` reaches this build and nothing else.
    killed = subprocess.run(IMPORT, start_new_session=True, timeout=300)
    assert killed.returncode == -signal.SIGKILL
    assert litter()
    Path("spare").touch()
    assert run_python(USE) == "8.0\n"
    assert litter() == []


def test_a_killed_generate_is_finished_by_the_next(own_cache, definitions):
    definitions.write_text(TWO_OPS.replace("halve", "half"))
    dying = f"""
import os, pathlib
from gradsmith_cli.cli import main
rename = pathlib.Path.replace
pathlib.Path.replace = lambda *paths: (rename(*paths), os._exit(9))
main(["generate", *{PACKAGE}, "--no-build"])
"""
    assert attempt(sys.executable, "-c", dying).returncode == 9
    assert generate(*PACKAGE, "--check").status == 1
    assert generate(*PACKAGE, "--no-build").status == 0
    assert (generate(*PACKAGE, "--check").status, litter()) == (0, [])


def test_a_file_cut_anywhere_is_not_whole(tmp_path):
    whole = Path(sys.modules["numpy._core._multiarray_umath"].__file__)
    assert binaries.is_whole(whole)
    (tmp_path / "a.c").write_text("int a = 1;")
    assert attempt(*shlex.split(CC), "-c", tmp_path / "a.c", "-o", tmp_path / "a.o").returncode == 0
    cut = tmp_path / "a.o"
    assert binaries.is_whole(cut)
    for length in reversed(range(cut.stat().st_size if sys.platform == "linux" else 64)):
        os.truncate(cut, length)
        assert not binaries.is_whole(cut), length


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[: len(content) // 2],
        lambda content: content[: len(content) // 4].ljust(len(content), b"\0"),
        lambda content: b"",
        lambda content: b"not a binary\n" * 50,
    ],
    ids=["cut off", "zeroed", "empty", "overwritten"],
)
def test_damaged_files_in_the_cache_are_built_again(own_cache, damage):
    before = set(own_cache.rglob("*"))
    assert generate(*PACKAGE).status == 0
    shutil.rmtree("my_ops/_build")
    built = [path for path in set(own_cache.rglob("*")) - before if path.suffix in (".o", ".so")]
    assert {path.suffix for path in built} == {".o", ".so"}
    for path in built:
        path.write_bytes(damage(path.read_bytes()))
    assert run_python(USE) == "8.0\n"


def test_a_cut_off_binary_in_the_package_is_passed_over_and_replaced(own_cache):
    assert generate(*PACKAGE).status == 0
    (binary,) = Path("my_ops/_build").glob("*.so")
    whole = binary.read_bytes()
    binary.write_bytes(whole[:5000])
    done = attempt(*IMPORT)
    assert (done.stdout, "is cut off" in done.stderr) == ("8.0\n", True)
    (own_cache / "modules" / binary.name).unlink()
    assert "Reinstall my_ops" in attempt(*IMPORT, CC="no-such-cc").stderr
    assert generate(*PACKAGE).status == 0
    assert binary.stat().st_size == len(whole)


def test_a_cache_that_cannot_be_made_is_done_without(own_cache, definitions, monkeypatch):
    monkeypatch.setenv("GRADSMITH_CACHE", str(definitions / "cache"))
    with pytest.warns(UserWarning, match="set GRADSMITH_CACHE"):
        assert gs.define_ops(scaling(3)).scale(2.0).item() == 6
    assert definitions.read_text() == TWO_OPS


READ_ONLY = "mount --bind cache cache; mount -o remount,bind,ro cache"
FULL = (
    "cp -r cache kept; mount -t tmpfs -o size=$(($(du -sk kept | cut -f1) + 8))k none cache;"
    "cp -r kept/* cache"
)


@pytest.mark.parametrize(
    ("mount", "reason"), [(READ_ONLY, "Read-only"), (FULL, "No space")], ids=["read-only", "full"]
)
def test_a_cache_that_cannot_be_written_is_done_without(own_cache, mount, reason):
    done = with_mounts(f"{mount}; {shlex.join(IMPORT)}")
    assert done.stdout == "8.0\n", done.stderr
    assert re.search(f"{reason}.*set GRADSMITH_CACHE", done.stderr)
    assert litter() == []


def test_with_no_room_anywhere_the_message_says_so(own_cache):
    done = with_mounts(f"{FULL}; mount -t tmpfs -o size=8k none temp; {shlex.join(IMPORT)}")
    assert re.search("BuildError: .*No space left.*Make room", done.stderr.splitlines()[-1])


def test_a_full_disk_leaves_the_old_package_whole(own_cache, definitions):
    assert generate(*PACKAGE).status == 0
    definitions.write_text(TWO_OPS.replace("halve", "half"))
    done = with_mounts(f"""
        mkdir disk; mount -t tmpfs -o size=$(($(du -sk my_ops | cut -f1) + 16))k none disk
        cp -r my_ops disk
        {shlex.join(GENERATE)} disk/my_ops || echo $?
        {shlex.join(GENERATE[:3])} new disk/project || echo $?
        cp -r disk after
    """)
    assert done.stdout == "2\n2\n", done.stderr
    assert done.stderr.count("No space left on device. Make room") == 2
    assert contents("after/my_ops") == contents("my_ops")
    assert (os.listdir("after"), litter()) == (["my_ops"], [])


@pytest.mark.parametrize(
    ("compiler", "advice"),
    [
        (lambda: "no-such-cc", "was not found. Install gcc or clang"),
        (lambda: "true", "wrote nothing. Install gcc or clang"),
        (lambda: "'gcc", "CC cannot be split"),
        (lambda: compiler_that("echo 'fatal error: Python.h: No such file' >&2; exit 1"), "-dev"),
    ],
)
def test_a_missing_tool_is_named(own_cache, monkeypatch, compiler, advice):
    monkeypatch.setenv("CC", compiler())
    with pytest.raises(gs.BuildError, match=advice):
        gs.define_ops(scaling(3))
    assert litter() == []


def test_a_missing_source_is_not_blamed_on_the_cache(own_cache):
    Path("my_ops/csrc/cube.c").unlink()
    assert re.search("cube.c.*generate it again", attempt(*IMPORT).stderr)


def test_a_package_of_another_abi_is_refused_until_it_is_generated_again(own_cache):
    ops = Path("my_ops/ops/__init__.py")
    ops.write_text(re.sub(r"abi=\d+", "abi=0", ops.read_text()))
    refusal = attempt(*IMPORT, CC="no-such-cc").stderr.splitlines()[-1]
    assert re.match("ImportError: my_ops .* another ABI .* Run `gradsmith generate`", refusal)
    assert generate(*PACKAGE).status == 0
    assert run_python(USE) == "8.0\n"


def test_fifty_definitions_of_one_op_each_run_the_newest(own_cache):
    factors = [*range(40), *range(10)]  # a notebook also goes back to earlier versions
    versions = []
    for factor in factors:
        versions.append(gs.define_ops(scaling(factor)))
        assert versions[-1].scale(2.0).item() == 2 * factor
    assert [version.scale(1.0).item() for version in versions] == factors
    assert litter() == []


def test_the_cache_drops_what_was_used_longest_ago(own_cache, monkeypatch):
    def age(days):
        for path in own_cache.rglob("*"):
            os.utime(path, (time.time(), path.stat().st_mtime - days * 86400))

    def ours():
        return {path for path in own_cache.glob("*/*") if path not in foreign}

    foreign = [own_cache / "packages" / "notes.txt", own_cache / "modules" / "mine.so"]
    gs.define_ops(scaling(1))
    first = ours()
    gs.define_ops(scaling(2))
    second = ours() - first
    for path in foreign:
        path.write_text("mine")
    age(days=30)
    gs.define_ops(scaling(1))
    assert ours() == first | second  # it is under its limit

    age(days=1)
    reused = [path for path in first if path.stat().st_mtime > time.time() - 2 * 86400]
    assert {path.parent.name for path in reused} == {"modules", "packages"}
    size = sum(part.stat().st_size for path in reused for part in [*path.rglob("*")] or [path])
    monkeypatch.setattr(cache, "SIZE_LIMIT", size)
    monkeypatch.setenv("CC", "no-such-cc")
    assert gs.define_ops(scaling(1)).scale(2.0).item() == 2
    assert ours() == set(reused)
    assert [path.read_text() for path in foreign] == ["mine", "mine"]
