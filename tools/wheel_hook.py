"""Compiles the launcher and the standard kernels into the wheel, so that first use is quick."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileKernels(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # a checkout builds on first import, and again after each edit
            return
        root = Path(self.root)
        sys.path.insert(0, str(root / "runtime"))
        from gradsmith_runtime import binaries
        from gradsmith_runtime.build import build_module

        self._scratch = tempfile.TemporaryDirectory()
        for package, module in (
            (root / "runtime" / "gradsmith_runtime", binaries.CORE_MODULE),
            (root / "generated" / "gradsmith_ops", binaries.KERNELS_MODULE),
        ):
            binary = build_module(package, module, Path(self._scratch.name))
            inside = f"{package.name}/{binaries.BUILD_FOLDER}/{binary.name}"
            build_data["force_include"][str(binary)] = inside
        build_data.update(pure_python=False, infer_tag=True)
