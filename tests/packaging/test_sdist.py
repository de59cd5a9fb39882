"""The sdist is the project: it has every file of the checkout, and passes the same check."""

import os
import sys
import tarfile
import tomllib

import pytest

from support.processes import run, run_python


@pytest.fixture(scope="module")
def unpacked(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    run(sys.executable, "-m", "build", "--sdist", "--outdir", folder, checkout, cwd=folder)
    (sdist,) = folder.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        archive.extractall(folder, filter="data")
    return folder / sdist.name.removesuffix(".tar.gz")


def test_no_file_is_missing(checkout, unpacked):
    tracked = run("git", "ls-files", cwd=checkout).splitlines()
    assert [name for name in tracked if not (unpacked / name).exists()] == []


def test_its_own_generator_finds_its_generated_code_current(unpacked):
    settings = tomllib.loads((unpacked / "pyproject.toml").read_text())
    packages = settings["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    path = os.pathsep.join(str((unpacked / package).parent) for package in packages)
    script = """
        from gradsmith_cli import cli
        print(cli.main(["generate", "--check"]), cli.__file__)
    """
    assert f"0 {unpacked}" in run_python(script, cwd=unpacked, PYTHONPATH=path)
