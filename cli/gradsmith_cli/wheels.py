"""The hatchling build hook `gradsmith`, which compiles kernels into a wheel.

hatchling imports every installed plugin, so the runtime is imported only when a wheel is built.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.plugin import hookimpl

if TYPE_CHECKING:
    from gradsmith_runtime.toolchain.binaries import Sources


class KernelsHook(BuildHookInterface):  # type: ignore[type-arg]
    PLUGIN_NAME = "gradsmith"

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = contextlib.ExitStack()
        if self.target_name != "wheel" or version == "editable":
            return  # a checkout is compiled by `gradsmith generate`, or on first import
        # The flags are part of a binary's name: only users who set the same would find it.
        if flags := os.environ.pop("GRADSMITH_CFLAGS", None):
            self._scratch.callback(os.environ.update, GRADSMITH_CFLAGS=flags)
        from gradsmith_runtime.toolchain import binaries

        folder = Path(self._scratch.enter_context(tempfile.TemporaryDirectory()))
        for package, module in self.modules().items():
            builds = self.build_config.get_distribution_path(
                os.path.relpath(package / binaries.BUILD_FOLDER, self.root)
            )
            sources = _sources_of(package, module)
            for level in binaries.wheel_levels():
                binary = _build_into(sources, module, level, folder)
                build_data["force_include"][str(binary)] = f"{builds}/{binary.name}"
            for name, cubin in self.cubins_of(package).items():
                (folder / name).write_bytes(cubin)
                build_data["force_include"][str(folder / name)] = f"{builds}/{name}"
            build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.close()

    def cubins_of(self, package: Path) -> dict[str, bytes]:
        from gradsmith_codegen.inputs import read_settings
        from gradsmith_codegen.output import build_cubins

        with contextlib.chdir(self.root):
            architectures = read_settings().cuda
        if architectures is None:
            return {}
        return build_cubins(lambda path: (package / path).read_bytes(), architectures)

    def modules(self) -> dict[Path, str]:
        """The name of the extension module to build, for each package that has C."""
        from gradsmith_codegen.inputs import read_settings
        from gradsmith_runtime.toolchain import binaries

        from .cli import main

        with contextlib.chdir(self.root):
            if main(["generate", "--check"]):
                raise SystemExit(
                    "gradsmith: no wheel is built until `gradsmith generate --check` passes under "
                    "the gradsmith that [build-system] requires."
                )
            out = read_settings().out
        assert out is not None
        package = Path(self.root, out)
        has_c = any((package / binaries.SOURCE_FOLDER).glob("*.c"))
        return {package: binaries.KERNELS_MODULE} if has_c else {}


def _build_into(sources: Sources, module: str, level: str, folder: Path) -> Path:
    from gradsmith_runtime.toolchain.build import draft_binary
    from gradsmith_runtime.toolchain.cache import in_cache

    def build(cache: Path) -> Path:
        with draft_binary(sources, module, level, cache, None) as draft:
            return Path(shutil.copy(draft, folder))

    return in_cache(build)


def _sources_of(package: Path, module: str) -> Sources:
    from gradsmith_runtime.packages.package import MANIFEST
    from gradsmith_runtime.toolchain import binaries
    from gradsmith_runtime.toolchain.kernel_sources import kernel_sources

    if module == binaries.CORE_MODULE:
        return binaries.sources_in(package)
    manifest = json.loads((package / MANIFEST).read_bytes())
    return kernel_sources(manifest, lambda path: (package / path).read_bytes())


@hookimpl
def hatch_register_build_hook() -> type[KernelsHook]:
    return KernelsHook
