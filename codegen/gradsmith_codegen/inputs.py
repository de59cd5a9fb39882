"""Finds the definition files, and the project's settings."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .definitions.limits import LARGEST_FILE
from .definitions.typography import first_lookalike
from .diagnostics import did_you_mean
from .plan import UsageError

_BACKSLASH_HINT = "Separate folders with /: a backslash starts an escape."
_SUFFIXES = (".yaml", ".yml")


@dataclass(frozen=True)
class Settings:
    definitions: tuple[Path, ...] = ()
    out: Path | None = None
    skip: tuple[str, ...] = ()
    reference: Path | None = None
    cuda: tuple[str, ...] | None = None  # architectures; none stands for the GPUs that are present


def read_definitions(paths: Iterable[str | os.PathLike[str]]) -> list[tuple[str, bytes]]:
    """The name and content of each file. A folder stands for the YAML files directly in it."""
    files: dict[str, Path] = {}
    try:
        for path in map(Path, paths):
            found = [path]
            if path.is_dir():
                found = sorted(filter(_is_definition_file, path.iterdir()))
                if not found:
                    raise UsageError(f"{path} holds no .yaml file")
            for file in found:
                files.setdefault(os.path.realpath(file), file)
        return [(str(file), _read_head(file)) for file in files.values()]
    except OSError as error:
        hint = _path_hint(str(error.filename)) if isinstance(error, FileNotFoundError) else ""
        message = f"cannot read {error.filename}: {error.strerror}. {hint}"
        raise type(error)(message.strip()) from None


def _is_definition_file(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and path.name[0] != "." and not path.is_dir()


def _read_head(file: Path) -> bytes:
    """All of a file, or just enough to show that it is too large."""
    with file.open("rb") as stream:
        return stream.read(LARGEST_FILE + 1)


def _path_hint(missing: str) -> str:
    if "*" in missing:
        return "Patterns are not expanded; a folder stands for the YAML files in it."
    if "\\" in missing:
        return "Separate folders with /."
    folder = Path(missing).parent
    return did_you_mean(Path(missing).name, (path.name for path in folder.glob("*")))


def read_settings() -> Settings:
    """`[tool.gradsmith]` of the nearest pyproject.toml, whose paths are relative to that file."""
    folders = (Path.cwd(), *Path.cwd().parents)
    root = next((folder for folder in folders if (folder / "pyproject.toml").is_file()), None)
    if root is None:
        return Settings()
    root = Path(os.path.relpath(root))
    file = root / "pyproject.toml"
    values: dict[str, list[str]] = {}
    for key, value in _table(file).items():
        known = Settings.__dataclass_fields__
        if key not in known:
            hint = did_you_mean(key, known, f"The keys are {', '.join(known)}.")
            raise UsageError(f"{file}: [tool.gradsmith] has no key {key!r}. {hint}")
        if key == "cuda" and isinstance(value, bool):
            values |= {key: []} if value else {}
            continue
        takes_list = key in ("definitions", "skip", "cuda")
        values[key] = value if isinstance(value, list) and takes_list else [value]
        if not all(isinstance(item, str) for item in values[key]):
            expected = "a string or a list of strings" if takes_list else "a string"
            raise UsageError(f"{file}: [tool.gradsmith] {key} must be {expected}")
        for item in values[key]:
            if not item.strip() or re.search(r"[\0-\x1f]", item):
                hint = f" {_BACKSLASH_HINT}" if item.strip() else ""
                raise UsageError(f"{file}: [tool.gradsmith] {key} cannot be {item!r}.{hint}")
    definitions = tuple(root / path for path in values.get("definitions", ()))
    paths = {key: root / values[key][0] for key in ("out", "reference") if key in values}
    cuda = as_architectures(values.get("cuda"), f"{file}: [tool.gradsmith] cuda")
    return Settings(definitions, skip=tuple(values.get("skip", ())), cuda=cuda, **paths)


def as_architectures(names: list[str] | None, source: str) -> tuple[str, ...] | None:
    if names is None:
        return None
    words = [word for name in names for word in name.replace(",", " ").split()]
    for word in words:
        if not re.fullmatch(r"sm_\d{2,3}", word.lower()):
            hint = " Name the definitions first." if os.path.exists(word) else ""
            raise UsageError(f"{source} takes architectures such as sm_90, not {word!r}.{hint}")
    return tuple(dict.fromkeys(word.lower() for word in words))


def _table(file: Path) -> dict[str, Any]:
    try:
        text = file.read_text(encoding="utf-8-sig")
        project = tomllib.loads(text)
    except UnicodeDecodeError:
        raise UsageError(f"{file}: cannot read this file as text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file}: {error}. {_toml_hint(str(error), text)}".strip()) from None
    tools = project.get("tool", {})
    table = tools.get("gradsmith") if isinstance(tools, dict) else None
    if isinstance(table, dict):
        return table
    if table is not None:
        raise UsageError(f"{file}: tool.gradsmith must be a table, headed [tool.gradsmith]")
    for heading in re.findall(r"(?m)^\s*\[([\w.-]+)\]", text):
        if did_you_mean(heading.rpartition(".")[2], ["gradsmith"]):
            raise UsageError(f"{file} has [{heading}]. Did you mean [tool.gradsmith]?")
    return {}


def _toml_hint(message: str, text: str) -> str:
    place = re.search(r"line (\d+), column (\d+)", message)
    if not place:
        return ""
    line, column = text.split("\n")[int(place[1]) - 1], int(place[2]) - 1
    if found := first_lookalike(line[column : column + 1]):
        return f"{found[1][0].upper()}{found[1][1:]}. {found[2]}"
    if "\\" in line[:column]:
        return _BACKSLASH_HINT
    return "Text needs quotes." if message.startswith("Invalid value") else ""
