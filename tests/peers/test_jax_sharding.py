"""Explicit and automatic meshes, on two devices."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("kind", ["Explicit", "Auto"])
def test_two_devices_agree_with_one(kind):
    command = [sys.executable, "-m", "support.on_two_devices", kind]
    run = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert run.returncode == 0 and "agreed" in run.stdout, run.stderr
