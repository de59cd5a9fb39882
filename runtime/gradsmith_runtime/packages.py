"""A generated package, as the runtime sees it."""

from __future__ import annotations

import json
from pathlib import Path
from types import ModuleType

MANIFEST = "gradsmith.json"


class Package:
    def __init__(self, name: str, file: str) -> None:
        manifest = json.loads(Path(file).with_name(MANIFEST).read_bytes())
        self.digest: str = manifest["definitions"]
        self.name = "defined_ops" if name.startswith("defined_ops_") else name


def package_of(module: ModuleType) -> Package:
    """The package that a generated module belongs to."""
    package: Package = module._package
    return package
