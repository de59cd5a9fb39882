"""Runs programs in fresh processes."""

import os
import subprocess
import sys
import textwrap


def run(*command, cwd=None, **environment: str) -> str:
    """The standard output of a command that must succeed."""
    done = subprocess.run(
        command,
        cwd=cwd,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_python(script: str, cwd=None, **environment: str) -> str:
    return run(sys.executable, "-c", textwrap.dedent(script), cwd=cwd, **environment)
