"""Compiles the launcher and the standard kernels into gradsmith's own wheel."""

from __future__ import annotations

import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
sys.path[:0] = [str(ROOT / "codegen"), str(ROOT / "runtime")]

from gradsmith_codegen import wheels  # noqa: E402


class OwnKernelsHook(wheels.KernelsHook):
    def modules(self) -> dict[Path, str]:
        from gradsmith_runtime import binaries

        return {
            ROOT / "runtime" / "gradsmith_runtime": binaries.CORE_MODULE,
            ROOT / "generated" / "gradsmith_ops": binaries.KERNELS_MODULE,
        }
