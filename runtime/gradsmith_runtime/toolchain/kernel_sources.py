"""All that a generated package's binary is built from: its C, our headers, and a table."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from . import binaries
from .binaries import SOURCE_FOLDER, Sources

LAUNCHER_SOURCES = Path(__file__).parents[1] / "launch" / SOURCE_FOLDER
_INCLUDE = Path(__file__).with_name("include")
_TABLE = "kernel-table.c"  # no op's file has a hyphen


@functools.cache
def headers() -> dict[str, bytes]:
    paths = (*sorted(LAUNCHER_SOURCES.glob("gs_*.h")), *sorted(_INCLUDE.glob("*.h")))
    return {path.name: path.read_bytes() for path in paths}


def kernel_sources(manifest: Mapping[str, Any], read: Callable[[str], bytes]) -> Sources:
    """`read` takes a path inside the package. It is called only if the binary must be built."""
    units = manifest["units"]
    digests = {name: manifest["files"][f"{SOURCE_FOLDER}/{name}"] for name in units}

    def files() -> dict[str, bytes]:
        found = {name: read(f"{SOURCE_FOLDER}/{name}").replace(b"\r\n", b"\n") for name in units}
        for name, content in found.items():
            if binaries.digest(content) != digests[name]:
                raise ValueError(f"{name} is not the file that was generated with the others")
        flags = {name: unit["flags"] for name, unit in units.items()} | {_TABLE: [["-O0"]]}
        table = _table(symbol for unit in units.values() for symbol in unit["kernels"])
        listing = json.dumps({"units": flags})
        return found | headers() | {_TABLE: table.encode(), "units.json": listing.encode()}

    return Sources(binaries.build_digest(json.dumps([units, digests]), *headers().values()), files)


def _table(kernels: Iterable[str]) -> str:
    symbols = list(kernels)
    return (
        '#include "gs_kernel.h"\n'
        f"extern const gs_kernel {', '.join(symbols)};\n"
        f"static const gs_kernel *const table[] = {{&{', &'.join(symbols)}, 0}};\n"
        "const void *gs_kernel_table(void) { return table; }\n"
    )
