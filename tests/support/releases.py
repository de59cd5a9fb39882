"""What each release stored in tests/compatibility."""

import importlib.util
import sys
from pathlib import Path

RELEASES = sorted(
    path.parent for path in Path(__file__).parents[1].glob("compatibility/*/ops.yaml")
)


def stored_package(release):
    name = f"stored_{release.name.replace('.', '_')}"
    spec = importlib.util.spec_from_file_location(name, release / "stored_ops/__init__.py")
    package = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    return package
