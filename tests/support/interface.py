"""Lists what programs can rely on: each public name with its parameters, and each flag."""

import argparse
import inspect
import re
from pathlib import Path

import gradsmith as gs
from gradsmith_cli.cli import _parser


def parameters_of(function) -> list[str]:
    """Like a signature, without the types: `x`, `axis=-1`, `*keyword_only=None`, `**rest`."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    marks = {"VAR_POSITIONAL": "...", "KEYWORD_ONLY": "*", "VAR_KEYWORD": "**"}
    return [
        marks.get(p.kind.name, "") + p.name + ("" if p.default is p.empty else _default(p.default))
        for p in parameters
    ]


def _default(value) -> str:
    is_plain = value is None or isinstance(value, bool | int | float | str | tuple)
    return f"={value!r}" if is_plain else "=..."


def _is_ours(value) -> bool:
    return str(getattr(value, "__module__", "")).startswith("gradsmith")


def public_interface() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for module in (gs, gs.nn, gs.nn.init, gs.nn.utils, gs.optim, gs.profiler, gs.sparse):
        names = getattr(module, "__all__", None) or (n for n in vars(module) if n[0] != "_")
        for name in names:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if (
                not hasattr(module, "__all__")
                and getattr(value, "__module__", 0) != module.__name__
            ):
                continue
            is_enum = inspect.isclass(value) and hasattr(value, "__members__")
            found[path] = parameters_of(value) if _is_ours(value) and not is_enum else []
            for base in filter(_is_ours, value.__mro__) if inspect.isclass(value) else ():
                for member in (member for member in vars(base) if member[0] != "_"):
                    own = getattr(value, member)
                    found[f"{path}.{member}"] = (
                        parameters_of(own) if inspect.isfunction(own) else []
                    )
    [commands] = (a for a in _parser()._actions if isinstance(a, argparse._SubParsersAction))
    for name, command in commands.choices.items():
        flags = (flag for action in command._actions for flag in action.option_strings)
        found |= {f"gradsmith {name} {flag}": [] for flag in flags}
    return found


def shown_in_docs(interface: dict[str, list[str]], root: Path) -> dict[str, list[str]]:
    """The names that a page for users has in its code. Only those are promised."""
    pages = [root / "README.md", *(root / "docs").glob("*.md")]
    text = "".join(p.read_text() for p in pages if p.stem not in ("architecture", "performance"))
    code = " ".join(re.findall(r"(?s)```.*?```|`[^`]+`", text))
    words = {"gradsmith", *re.findall(r"\w+", code), *re.findall(r"(?<!\w)--?[\w-]+", code)}
    return {name: rest for name, rest in interface.items() if words >= set(re.split("[. ]", name))}


def breaks(old: list[str], new: list[str]) -> bool:
    """Whether a call that fits the old parameters may fail or change under the new ones."""

    def kept(before: str, after: str) -> bool:
        return after == before or ("=" not in before and after.startswith(f"{before}="))

    positional = [parameter for parameter in old if not parameter.startswith("*")]
    by_name = [parameter.lstrip("*") for parameter in old if parameter.startswith("*")]
    rest = new[len(positional) :]
    if len(new) < len(positional) or not all(map(kept, positional, new)):
        return True
    if not all(any(kept(before, after.lstrip("*")) for after in rest) for before in by_name):
        return True
    required = (p.lstrip("*") for p in rest if "=" not in p and not p.startswith(("...", "**")))
    return not set(required) <= set(by_name)
