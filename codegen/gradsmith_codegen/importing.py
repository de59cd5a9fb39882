"""Generates a package into the build cache, and imports one from its folder."""

from __future__ import annotations

import importlib.util
import itertools
import os
import shutil
import sys
from pathlib import Path
from types import ModuleType

from gradsmith_runtime.toolchain import binaries
from gradsmith_runtime.toolchain.cache import in_cache

from .emit.package import STANDARD_PACKAGE, render_package
from .output import build_kernels, changed
from .plan import PackagePlan
from .publishing import publish


def cached_package(plan: PackagePlan, has_cuda: bool = False) -> Path:
    """The folder of the package, with its kernels built."""
    rendered = render_package(plan, False, has_cuda)
    build_kernels(plan, rendered)

    def write(cache: Path) -> Path:
        folder = cache / "packages" / binaries.digest(*itertools.chain(*rendered.items()))
        publish(changed({folder / name: text for name, text in rendered.items()}))
        # On a full disk Python can write half a .pyc file, and then fails on it for ever.
        for parent in {(folder / name).parent for name in rendered}:
            shutil.rmtree(parent / "__pycache__", ignore_errors=True)
        binaries.mark_used(folder)
        return folder

    return in_cache(write)


def import_folder(folder: Path, name: str) -> ModuleType:
    if name == STANDARD_PACKAGE and name in sys.modules:
        return sys.modules[name]  # tensors already use it
    spec = importlib.util.spec_from_file_location(name, os.path.abspath(folder / "__init__.py"))
    assert spec is not None and spec.loader is not None
    for part in [part for part in list(sys.modules) if part.startswith(f"{name}.")]:
        del sys.modules[part]  # of another folder, or of an earlier state of this one
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
