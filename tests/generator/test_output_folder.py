"""What `generate` writes, checks and refuses to touch."""

import sys
from pathlib import Path

import pytest

from support import random_formulas
from support.command_line import TWO_OPS, contents, generate
from support.processes import run

SOURCES = ("ops.yaml", "--out", "my_ops", "--no-build")


@pytest.fixture
def package(definitions):
    assert generate(*SOURCES).status == 0
    return Path("my_ops")


def append(path, text):
    with Path(path).open("a", newline="") as file:
        file.write(text)


def test_a_second_run_rewrites_nothing(package):
    inodes = {path: path.stat().st_ino for path in package.rglob("*")}
    assert generate(*SOURCES, "--check").status == 0
    assert "0 files changed" in generate(*SOURCES).out
    assert {path: path.stat().st_ino for path in package.rglob("*")} == inodes


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        (lambda: Path("ops.yaml").write_text(TWO_OPS.replace("third", "3rd")), "3rd power"),
        (lambda: append("my_ops/ops/_ops.py", "edited = True\n"), "-edited = True"),
        (lambda: append("my_ops/csrc/cube.c", "/* edited */"), "-/* edited */"),
        (lambda: append("my_ops/leftover.py", ""), "leftover.py"),
        (lambda: Path("my_ops/nodes.py").unlink(), "nodes.py"),
    ],
)
def test_check_shows_the_difference_and_writes_nothing(package, change, shown):
    change()
    before = contents(".")
    done = generate(*SOURCES, "--check")
    assert done.status == 1
    assert shown in done.out
    assert contents(".") == before


def test_check_does_not_create_a_missing_package(definitions):
    assert generate(*SOURCES, "--check").status == 1
    assert not Path("my_ops").exists()


def test_only_its_own_files_are_removed_or_restored(definitions, package):
    foreign = {"notes.txt": b"mine", "csrc/helper.c": b"int mine;", ".hidden": b"mine"}
    foreign["backup.py"] = (package / "nodes.py").read_bytes()
    foreign["my_ops.py"] = foreign["backup.py"]
    for name, content in foreign.items():
        (package / name).write_bytes(content)
    (package / "nodes.py").write_text("edited")
    definitions.write_text(TWO_OPS.replace("halve", "half"))
    assert generate(*SOURCES).status == 0
    generate("ops.yaml", "--out", "fresh/my_ops", "--no-build")
    assert contents(package) == contents("fresh/my_ops") | foreign


@pytest.mark.parametrize("name", ["__init__.py", "ops.py", "csrc/cube.c", "gradsmith.json", "csrc"])
def test_a_foreign_file_in_the_way_stops_everything(definitions, name):
    path = Path("my_ops", name)
    path.parent.mkdir(parents=True)
    path.write_text("mine")
    done = generate(*SOURCES)
    assert done.status == 2
    assert name in done.err
    assert contents("my_ops") == {name: b"mine"}


def test_the_output_depends_on_neither_hash_seed_nor_folder(definitions):
    definitions.write_text(random_formulas.definitions(random_formulas.random_formulas(1, 12)))
    for seed, source in (("1", "ops.yaml"), ("2", definitions)):
        command = ("generate", source, "--out", f"{seed}/my_ops", "--no-build")
        run(sys.executable, "-m", "gradsmith_cli", *command, PYTHONHASHSEED=seed)
    assert "ops/_ops.py" in contents("1/my_ops")
    assert contents("1") == contents("2")
