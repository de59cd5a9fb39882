"""Imports a defined package by the digest in its name, the only thing that old protocols keep."""

from __future__ import annotations

import pickle
import re
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from typing import NamedTuple

from gradsmith_codegen.importing import cached_package
from gradsmith_codegen.plan import PackagePlan, plan_package
from gradsmith_codegen.publishing import publish
from gradsmith_runtime.errors import BuildError
from gradsmith_runtime.packages.package import DEFINED
from gradsmith_runtime.toolchain import binaries

_NAME = re.compile(rf"{re.escape(DEFINED)}\.ops_([0-9a-f]{{20}})(_[0-9a-f]+)?")


class Definitions(NamedTuple):
    digest: str
    files: tuple[tuple[str, bytes | str], ...]
    skip: tuple[str, ...]
    has_cuda: bool

    @property
    def module(self) -> str:
        return f"{DEFINED}.ops_{self.digest}"

    def plan(self) -> PackagePlan:
        return plan_package(self.files, self.skip)


_known: dict[str, Definitions] = {}


def _path(digest: str) -> Path:
    return binaries.cache_folder() / "packages" / digest


def remember(definitions: Definitions) -> None:
    """Lets this process import them by name, and others that share its cache."""
    _known[definitions.digest] = definitions
    with suppress(OSError, BuildError):
        path, content = _path(definitions.digest), pickle.dumps(definitions)
        if not (path.exists() and path.read_bytes() == content):
            publish({path: content})
        binaries.mark_used(path)


def _recall(digest: str) -> Definitions:
    try:
        return _known.get(digest) or pickle.loads(_path(digest).read_bytes())
    except (OSError, EOFError, pickle.UnpicklingError):
        raise ImportError(
            "these ops came from `load_ops` or `define_ops`, and their definitions are not in the "
            "build cache. Load the same definitions first, or pickle with protocol 4 or later, "
            "which carries them."
        ) from None


class Finder:
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        found = _NAME.fullmatch(name)
        if not found:
            return None
        definitions = _recall(found[1])
        folder = cached_package(definitions.plan(), definitions.has_cuda)
        return spec_from_file_location(name, folder / "__init__.py")
