"""Compiles generated C and the runtime's C by hand, with other compilers and flags."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gradsmith_cli.cli import main
from gradsmith_runtime.toolchain.kernel_sources import kernel_sources

ROOT = Path(__file__).resolve().parents[2]
RUNTIME = ROOT / "runtime/gradsmith_runtime/launch/csrc"
# The part of the runtime that needs no Python.
PARTS = "launch layout bodies driver sweep streaming blocks threads watch buffer_pool"
PARTS += " stages sums services product sort halves lanes"
DRIVER = [RUNTIME / f"{name}.c" for name in PARTS.split()]
FLAGS = ("-std=gnu11", "-fwrapv", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off")


def sources_of(definitions: str, folder: Path) -> Path:
    (folder / "ops.yaml").write_text(definitions)
    assert main(["generate", str(folder / "ops.yaml"), f"--out={folder}/ops", "--no-build"]) == 0
    return staged(folder / "ops", folder / "csrc")


def staged(package: Path, folder: Path) -> Path:
    """A package's C files, with the headers and the table that a build adds."""
    folder.mkdir()
    manifest = json.loads((package / "gradsmith.json").read_bytes())
    sources = kernel_sources(manifest, lambda path: (package / path).read_bytes())
    for name, content in sources.read().items():
        (folder / name).write_bytes(content)
    return folder


def compiled(compiler, *arguments) -> subprocess.CompletedProcess:
    done = subprocess.run([compiler, *FLAGS, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def objects_of(sources: Path, folder: Path, compiler, *flags) -> list[Path]:
    """Every unit of a package, in every dtype."""
    listed = json.loads((sources / "units.json").read_text())["units"]
    units = [(sources / name, *own) for name, variants in listed.items() for own in variants]
    objects = [folder / f"{number}.o" for number in range(len(units))]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda u, o: compiled(compiler, *u, *flags, "-c", "-o", o), units, objects))
    return objects
