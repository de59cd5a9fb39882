"""Ops from definitions, with no package to keep."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Collection
from types import ModuleType


def load_ops(
    *paths: str | os.PathLike[str], skip: Collection[str] = (), cuda: bool = False
) -> ModuleType:
    """Generates, compiles and imports the ops in YAML files or folders of them.

    With `cuda`, `.torch` and `.jax` have kernels for a GPU, which are compiled on first use.
    """
    from gradsmith_codegen.inputs import read_definitions

    from .defined import define

    return define(read_definitions(paths), skip, cuda)


def define_ops(text: str, *, skip: Collection[str] = (), cuda: bool = False) -> ModuleType:
    """Generates, compiles and imports the ops that YAML `text` defines. It may be indented."""
    from .defined import define

    return define([("<text>", textwrap.dedent(text))], skip, cuda)
