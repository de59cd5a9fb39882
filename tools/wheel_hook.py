"""Compiles the launcher and the standard kernels into gradsmith's own wheel."""

from __future__ import annotations

import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
sys.path[:0] = [str(ROOT / folder) for folder in ("cli", "codegen", "runtime")]

from gradsmith_cli import wheels  # noqa: E402


class OwnKernelsHook(wheels.KernelsHook):
    def modules(self) -> dict[Path, str]:
        from gradsmith_runtime.toolchain import binaries

        return {
            ROOT / "runtime" / "gradsmith_runtime" / "launch": binaries.CORE_MODULE,
            ROOT / "generated" / "gradsmith_ops": binaries.KERNELS_MODULE,
        }

    def cubins_of(self, package: Path) -> dict[str, bytes]:
        """The standard package has no CUDA, and its build lacks the generator's libraries."""
        return {}
