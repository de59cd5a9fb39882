"""Prints constraints for pip: the lowest version of each dependency that pyproject.toml allows."""

from __future__ import annotations

import re
import tomllib
from pathlib import Path


def pin(requirement: str) -> str:
    bounded = re.fullmatch(r"([\w-]+)>=([\d.]+)", requirement)
    if bounded is None:
        raise SystemExit(f"pyproject.toml: expected NAME>=VERSION, got {requirement!r}")
    return f"{bounded[1]}=={bounded[2]}"


if __name__ == "__main__":
    settings = Path(__file__).parent.parent / "pyproject.toml"
    project = tomllib.loads(settings.read_text(encoding="utf-8"))["project"]
    requirements = (*project["dependencies"], *project["optional-dependencies"]["jax"])
    print(*map(pin, requirements), sep="\n")
