"""Start a project: an op package that pip can install."""

from __future__ import annotations

import argparse
import json
import keyword
import os
import re
import shlex
import sys
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from gradsmith_codegen.emit.package import render, render_package
from gradsmith_codegen.output import cannot_write
from gradsmith_codegen.plan import UsageError, plan_package
from gradsmith_codegen.publishing import publish

from . import FINE

_FILES = {
    "README.md": "README.md.j2",
    "ops.yaml": "ops.yaml.j2",
    "pyproject.toml": "pyproject.toml.j2",
    "tests/test_ops.py": "test_ops.py.j2",
    ".github/workflows/ci.yml": "ci.yml.j2",
    ".gitignore": "gitignore.j2",
    ".pre-commit-config.yaml": "pre-commit-config.yaml.j2",
}
# What is imported or installed beside an op package, and the project's own folders.
_TAKEN = re.compile(
    "gradsmith(_ops|_runtime|_codegen)?|cffi|pycparser|jinja2|markupsafe|numpy|(py)?yaml|rich"
    "|psutil|pygments|safetensors|torch|jax(lib)?|pip|setuptools|hatchling|packaging|pluggy"
    "|pytest|py|build|dist|src|tests?|test_ops"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, metavar="NAME", help="a new folder; its last part names the package"
    )


def run(options: argparse.Namespace) -> int:
    folder: Path = options.folder
    package = _import_name(folder.name)
    if os.path.lexists(folder):
        raise UsageError(f"{folder} already exists. Choose another name, or move it away.")
    pinned, origin = f"gradsmith=={metadata.version('gradsmith')}", _origin()
    fields = {"name": folder.name, "package": package, "pinned": pinned, "origin": origin}
    files = {path: render(f"project/{source}", path, **fields) for path, source in _FILES.items()}
    plan = plan_package([("ops.yaml", files["ops.yaml"])], ())
    for path, text in render_package(plan, is_standard=False).items():
        files[f"src/{package}/{path}"] = text
    try:
        publish({folder / path: text.encode() for path, text in files.items()})
    except OSError as error:
        raise cannot_write(folder, error) from None
    links = "" if origin else " --find-links FOLDER_OF_GRADSMITH_WHEELS"
    print(f"Made {folder}. Its ops are in ops.yaml. Next:\n")
    print(f'    cd {shlex.quote(str(folder))}\n    pip install{links} -e ".[test]"\n    pytest')
    if not origin or urlsplit(origin).scheme.endswith("file"):
        print(
            "\nFor CI and other machines to find gradsmith, which is not on PyPI, give its git URL"
            "\nunder [build-system] in pyproject.toml."
        )
    return FINE


def _import_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z]([A-Za-z0-9_-]*[A-Za-z0-9])?", name):
        raise UsageError(
            f"{name!r} cannot name a package. Use ASCII letters, digits, - and _, starting with a "
            "letter and ending with a letter or digit, as in my_ops."
        )
    package = name.lower().replace("-", "_")
    if keyword.iskeyword(package):
        reason = "is a Python keyword"
    elif package in sys.stdlib_module_names:
        reason = "is a module of Python's standard library"
    elif _TAKEN.fullmatch(package):
        reason = "would clash with a package or folder that the project uses"
    else:
        return package
    raise UsageError(f"{package!r} {reason}. Choose another name, such as my_{package}.")


def _origin() -> str | None:
    """The URL from which this gradsmith was installed, if the installer recorded one."""
    recorded = metadata.distribution("gradsmith").read_text("direct_url.json")
    if not recorded:
        return None
    facts = json.loads(recorded)
    url: str = facts["url"]
    if urlsplit(url).scheme == "file" and not Path(unquote(urlsplit(url).path)).exists():
        return None
    if vcs := facts.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if subdirectory := facts.get("subdirectory"):
        url += f"#subdirectory={subdirectory}"
    return url
