"""Generates a package and imports it in one step, or imports one from its folder."""

from __future__ import annotations

import importlib.util
import itertools
import os
import sys
import warnings
from collections.abc import Collection, Iterable
from pathlib import Path
from types import ModuleType

from gradsmith_runtime import binaries
from gradsmith_runtime.errors import BuildError

from .emit.package import render_package
from .output import build_kernels, write_if_changed
from .plan import plan_package

_numbers = itertools.count(1)


def define_package(files: Iterable[tuple[str, bytes | str]], skip: Collection[str]) -> ModuleType:
    plan = plan_package(files, skip)
    for warning in plan.warnings:
        warnings.warn(str(warning), stacklevel=3)
    rendered = render_package(plan, is_standard=False)
    build_kernels(plan, rendered)
    folder = (
        binaries.cache_folder() / "packages" / binaries.digest(*itertools.chain(*rendered.items()))
    )
    try:
        for name, text in rendered.items():
            write_if_changed(folder / name, text)
    except OSError as error:
        raise BuildError(
            f"cannot write to the cache: {error}. GRADSMITH_CACHE chooses another."
        ) from error
    # A new name each time: the same text defined twice must not share bound kernels.
    return import_folder(folder, f"defined_ops_{next(_numbers)}")


def import_folder(folder: Path, name: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, os.path.abspath(folder / "__init__.py"))
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
