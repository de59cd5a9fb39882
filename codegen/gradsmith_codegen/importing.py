"""Generates a package and imports it in one step, or imports one from its folder."""

from __future__ import annotations

import importlib.util
import itertools
import os
import shutil
import sys
import warnings
from collections.abc import Collection, Iterable
from pathlib import Path
from types import ModuleType

from gradsmith_runtime import binaries
from gradsmith_runtime.cache import in_cache
from gradsmith_runtime.drafts import publish

from .emit.package import render_package
from .output import build_kernels, changed
from .plan import plan_package

_numbers = itertools.count(1)


def define_package(files: Iterable[tuple[str, bytes | str]], skip: Collection[str]) -> ModuleType:
    plan = plan_package(files, skip)
    for warning in plan.warnings:
        warnings.warn(str(warning), stacklevel=3)
    rendered = render_package(plan, is_standard=False)
    build_kernels(plan, rendered)

    def write(cache: Path) -> Path:
        folder = cache / "packages" / binaries.digest(*itertools.chain(*rendered.items()))
        publish(changed({folder / name: text for name, text in rendered.items()}))
        # On a full disk Python can write half a .pyc file, and then fails on it for ever.
        shutil.rmtree(folder / "__pycache__", ignore_errors=True)
        binaries.mark_used(folder)
        return folder

    # A new name each time: the same text defined twice must not share bound kernels.
    return import_folder(in_cache(write), f"defined_ops_{next(_numbers)}")


def import_folder(folder: Path, name: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, os.path.abspath(folder / "__init__.py"))
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
