"""Ops from definitions, with no package to keep."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Collection
from types import ModuleType


def load_ops(*paths: str | os.PathLike[str], skip: Collection[str] = ()) -> ModuleType:
    """Generates, compiles and imports the ops in YAML files or folders of them."""
    from gradsmith_codegen.importing import define_package
    from gradsmith_codegen.inputs import read_definitions

    return define_package(read_definitions(paths), skip)


def define_ops(text: str, *, skip: Collection[str] = ()) -> ModuleType:
    """Generates, compiles and imports the ops that YAML `text` defines. It may be indented."""
    from gradsmith_codegen.importing import define_package

    return define_package([("<text>", textwrap.dedent(text))], skip)
