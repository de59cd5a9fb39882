"""Goes through a package's ops and gives a verdict on each."""

from __future__ import annotations

import enum
import importlib
import json
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gradsmith_codegen.definitions.spec import python_name
from gradsmith_codegen.diagnostics import did_you_mean
from gradsmith_codegen.importing import import_folder
from gradsmith_codegen.plan import UsageError
from gradsmith_runtime.errors import MissingDerivativeError, UnboundKernelError
from gradsmith_runtime.packages.package import MANIFEST

from .checks import Checker, MismatchError
from .indexed_trials import IndexedSearch
from .trials import CannotCheckError, Search


class Outcome(enum.Enum):
    PASSED = "ok"
    NO_GRADIENT = "no gradient"
    UNCHECKED = "not checked"
    FAILED = "FAILED"


Verdict = tuple[str, Outcome, str]  # the op, its outcome, and why


def verify_package(folder: Path, only: Collection[str], setup: str | None) -> Iterator[Verdict]:
    try:
        described = json.loads((folder / MANIFEST).read_bytes())["ops"]
    except (OSError, ValueError, KeyError):
        raise UsageError(f"{folder} is not a generated package: no readable {MANIFEST}") from None
    for name in only:
        if name not in described:
            raise UsageError(f"{folder} has no op {name!r}. {did_you_mean(name, described)}")
    folder = folder.resolve()
    sys.path[:0] = [str(Path.cwd()), str(folder.parent)]  # for the modules that kernels are in
    try:
        package = import_folder(folder, folder.name)
        if setup:
            importlib.import_module(setup)
    except ImportError as error:
        raise UsageError(str(error)) from None
    for name, description in described.items():
        if name in only or not only:
            with np.errstate(all="ignore"):
                outcome, detail = _verify_op(getattr(package, python_name(name)), description)
            yield name, outcome, detail


def _verify_op(op: Callable[..., Any], description: Mapping[str, Any]) -> tuple[Outcome, str]:
    if not description["differentiable"]:
        return Outcome.NO_GRADIENT, ""
    try:
        trials = (IndexedSearch if "layout" in description else Search)(op, description).trials()
    except CannotCheckError as reason:
        return Outcome.UNCHECKED, f"{reason} Its definition can give hints under `verify`."
    checkers = [checker for checker in map(Checker, trials) if checker.is_differentiable]
    if not checkers:
        return Outcome.NO_GRADIENT, ""
    surrogates = [arg["name"] for arg in description["args"] if arg.get("surrogate")]
    stages = (
        (Checker.first_order, ""),
        (Checker.recorded_gradients, ""),
        (Checker.second_order, "the first derivative is right, but "),
        (Checker.forward_mode, "reverse mode is right, but "),
    )
    for stage, so_far in stages:
        try:
            for checker in checkers:
                stage(checker)
        except MismatchError as mismatch:
            hint = " If that is meant, mark it `surrogate`." if stage is Checker.first_order else ""
            return Outcome.FAILED, f"{mismatch}.{hint}"
        except (MissingDerivativeError, UnboundKernelError) as error:
            return Outcome.UNCHECKED, f"{so_far}{error}"
        except Exception as error:  # a user's backward kernel may raise anything
            return Outcome.FAILED, f"{so_far}backward raised {type(error).__name__}: {error}"
    if not any(checker.conclusive for checker in checkers):
        detail = "it is too rough for finite differences; give a range under `verify`."
        return Outcome.UNCHECKED, detail
    return Outcome.PASSED, f"surrogate gradient for {', '.join(surrogates)}" if surrogates else ""
