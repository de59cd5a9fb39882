"""The `gradsmith` command, run in this process, and what it leaves on disk."""

import contextlib
import io
from dataclasses import dataclass
from pathlib import Path

from gradsmith_cli.cli import main

TWO_OPS = """\
- op: cube
  doc: x to the third power.
  args: (Tensor x)
  dtypes: [float64]
  formula: x ** 3

- op: halve
  args: (Tensor x)
  dtypes: [float64]
  formula: x / 2
"""


@dataclass(frozen=True)
class Outcome:
    status: int
    out: str
    err: str


def generate(*arguments: str) -> Outcome:
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main(["generate", *arguments])
    return Outcome(status, out.getvalue(), err.getvalue())


def contents(folder: str | Path) -> dict[str, bytes]:
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
