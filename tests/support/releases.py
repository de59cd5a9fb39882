"""What each release stored in tests/compatibility."""

import shutil
from pathlib import Path

from gradsmith_codegen.importing import import_folder
from support.command_line import generate

RELEASES = sorted(
    path.parent for path in Path(__file__).parents[1].glob("compatibility/*/ops.yaml")
)


def regenerated_package(release, folder):
    """A copy of the release's package, after `gradsmith generate` over it."""
    package = shutil.copytree(release / "stored_ops", folder / "stored_ops")
    assert generate(str(release / "ops.yaml"), "--out", str(package)).status == 0
    return import_folder(package, f"stored_{release.name.replace('.', '_')}")
