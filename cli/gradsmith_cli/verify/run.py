"""Goes through a package's ops and gives a verdict on each."""

from __future__ import annotations

import enum
import functools
import importlib
import json
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gradsmith_bridges.cuda.driver import gpu
from gradsmith_bridges.cuda.emulator import emulator
from gradsmith_codegen.definitions.spec import python_name
from gradsmith_codegen.diagnostics import did_you_mean
from gradsmith_codegen.importing import import_folder
from gradsmith_codegen.plan import UsageError
from gradsmith_runtime.errors import MissingDerivativeError, UnboundKernelError
from gradsmith_runtime.packages.package import MANIFEST, Package, package_of

from .checks import Checker, MismatchError
from .devices import Device, compared_with, run_to_second_order
from .indexed_trials import IndexedSearch
from .trials import CannotCheckError, Search, Trial


class Outcome(enum.Enum):
    PASSED = "ok"
    NO_GRADIENT = "no gradient"
    NO_KERNEL = "no kernel"
    UNCHECKED = "not checked"
    FAILED = "FAILED"


Verdict = tuple[str, Outcome, str]  # the op, its outcome, and why


def verify_package(
    folder: Path, only: Collection[str], setup: str | None, device: str = "cpu"
) -> Iterator[Verdict]:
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
    check = _verify_op
    if device != "cpu":
        own = package_of(package.ops)
        if "cuda" not in own.manifest:
            raise UsageError(f"{folder.name} has no CUDA. Generate it with --cuda.")
        check = functools.partial(_compare_op, gpu(0) if device == "cuda" else emulator(), own)
    for name, description in described.items():
        if name in only or not only:
            with np.errstate(all="ignore"):
                outcome, detail = check(getattr(package, python_name(name)), description)
            yield name, outcome, detail


def _trials(op: Callable[..., Any], description: Mapping[str, Any]) -> list[Trial]:
    return (IndexedSearch if "layout" in description else Search)(op, description).trials()


def _unchecked(reason: CannotCheckError) -> tuple[Outcome, str]:
    return Outcome.UNCHECKED, f"{reason} Its definition can give hints under `verify`."


def _compare_op(
    device: Device, package: Package, op: Callable[..., Any], description: Mapping[str, Any]
) -> tuple[Outcome, str]:
    try:
        trials = _trials(op, description)
        with compared_with(device, package) as comparisons:
            for trial in trials:
                run_to_second_order(trial, description["dtypes"] or ["float64"])
    except CannotCheckError as reason:
        return _unchecked(reason)
    except MismatchError as mismatch:
        return Outcome.FAILED, f"{mismatch}."
    has_run = any(comparison.count for comparison in comparisons.values())
    return (Outcome.PASSED if has_run else Outcome.NO_KERNEL), ""


def _verify_op(op: Callable[..., Any], description: Mapping[str, Any]) -> tuple[Outcome, str]:
    if not description["differentiable"]:
        return Outcome.NO_GRADIENT, ""
    try:
        trials = _trials(op, description)
    except CannotCheckError as reason:
        return _unchecked(reason)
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
