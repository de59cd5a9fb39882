"""Finds the definition files, and the project's settings."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .diagnostics import did_you_mean
from .plan import UsageError

_SUFFIXES = (".yaml", ".yml")


@dataclass(frozen=True)
class Settings:
    definitions: tuple[Path, ...] = ()
    out: Path | None = None
    skip: tuple[str, ...] = ()
    reference: Path | None = None


def read_definitions(paths: Iterable[str | os.PathLike[str]]) -> list[tuple[str, bytes]]:
    """The name and content of each file. A folder stands for the YAML files directly in it."""
    files: dict[Path, Path] = {}
    try:
        for path in map(Path, paths):
            found = [path]
            if path.is_dir():
                found = sorted(
                    p for p in path.iterdir() if p.suffix in _SUFFIXES and p.name[0] != "."
                )
                if not found:
                    raise UsageError(f"{path} holds no .yaml file")
            for file in found:
                files.setdefault(file.resolve(), file)
        return [(str(file), file.read_bytes()) for file in files.values()]
    except OSError as error:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}") from None


def read_settings() -> Settings:
    """`[tool.gradsmith]` of the nearest pyproject.toml, whose paths are relative to that file."""
    folders = (Path.cwd(), *Path.cwd().parents)
    root = next((folder for folder in folders if (folder / "pyproject.toml").is_file()), None)
    if root is None:
        return Settings()
    root = Path(os.path.relpath(root))
    file = root / "pyproject.toml"
    try:
        table = (
            tomllib.loads(file.read_text(encoding="utf-8-sig")).get("tool", {}).get("gradsmith", {})
        )
    except ValueError as error:
        raise UsageError(f"{file}: {error}") from None
    values: dict[str, list[str]] = {}
    for key, value in table.items():
        known = Settings.__dataclass_fields__
        if key not in known:
            hint = did_you_mean(key, known, f"The keys are {', '.join(known)}.")
            raise UsageError(f"{file}: [tool.gradsmith] has no key {key!r}. {hint}")
        takes_list = key in ("definitions", "skip")
        values[key] = value if isinstance(value, list) and takes_list else [value]
        if not all(isinstance(item, str) for item in values[key]):
            expected = "a string or a list of strings" if takes_list else "a string"
            raise UsageError(f"{file}: [tool.gradsmith] {key} must be {expected}")
    paths = {key: [root / item for item in items] for key, items in values.items()}
    return Settings(
        definitions=tuple(paths.get("definitions", ())),
        out=next(iter(paths.get("out", ())), None),
        skip=tuple(values.get("skip", ())),
        reference=next(iter(paths.get("reference", ())), None),
    )
