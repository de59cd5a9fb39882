"""Virtual environments, and what is in a wheel."""

import platform
import re
import sys
import zipfile
from pathlib import Path

from gradsmith_runtime.toolchain import binaries
from support.processes import run


def environment_with(folder: Path, *requirements) -> Path:
    """The `bin` folder of a new virtual environment. It borrows our pip, to save time."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    pip(folder / "bin", "install", *requirements)
    return folder / "bin"


def pip(programs: Path, *arguments, **environment: str) -> str:
    return run(
        sys.executable, "-m", "pip", "--python", programs / "python", *arguments, **environment
    )


def without_compiler(programs: Path) -> dict[str, str]:
    """Variables under which nothing can be compiled, and no cache helps."""
    return {"PATH": str(programs), "CC": "", "GRADSMITH_CACHE": str(programs.parent / "no-cache")}


def check_wheel(wheel: Path, *packages: str) -> None:
    """It is tagged for this Python and platform, and has one binary a level for each package."""
    python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    assert wheel.stem.split("-")[2:4] == [python, python]
    assert wheel.stem.endswith(platform.machine())
    with zipfile.ZipFile(wheel) as archive:
        built = [name for name in archive.namelist() if "_build" in Path(name).parts]
    found = [
        re.fullmatch(r"(\w+)(?:/launch)?/_build/\w+-\w+-([\w-]+)\..*so", name).groups()
        for name in built
    ]
    assert sorted(found) == sorted((p, level) for p in packages for level in binaries.all_levels())
