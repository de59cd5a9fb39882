import os
import shutil
import sys
from pathlib import Path

import pytest

from support.processes import run

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module", autouse=True)
def away_from_the_checkout():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)
        patch.setenv("PIP_NO_COMPILE", "0")  # pip reads this as the value of `compile`
        yield


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """A git repository of the working tree as it is now, committed or not."""
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout, to tell sources from build products")
    copy = tmp_path_factory.mktemp("checkout")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(None, listed.split("\0")):
        if os.path.lexists(ROOT / name):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name, follow_symlinks=False)
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run("git", *identity, "commit", "--no-gpg-sign", "-m", "Snapshot", cwd=copy)
    return copy


@pytest.fixture(scope="session")
def gradsmith_wheel(checkout, tmp_path_factory):
    # With neither --sdist nor --wheel, `build` makes the wheel from the sdist.
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, checkout, cwd=folder, PYTHONPATH="")
    (wheel,) = folder.glob("*.whl")
    return wheel
