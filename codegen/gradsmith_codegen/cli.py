"""The `gradsmith` command."""

from __future__ import annotations

import argparse
import keyword
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gradsmith_runtime.build import Progress
from gradsmith_runtime.errors import BuildError

from . import output
from .diagnostics import DefinitionError
from .emit.package import STANDARD_PACKAGE, render_package
from .emit.reference import render_reference
from .explain import explain
from .inputs import Settings, read_definitions, read_settings
from .plan import UsageError, plan_package

FINE, FAILED, BAD_INPUT = 0, 1, 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gradsmith",
        description="Turns op definitions into a Python package with C kernels.",
        epilog="Exit status: 0 fine, 1 stale or a failed check, 2 bad definitions or usage.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, run: Callable[[argparse.Namespace], int], about: str
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=about, description=about)
        added.set_defaults(run=run)
        return added

    generate = command("generate", _generate, "Write a package and compile its kernels.")
    generate.add_argument(
        "definitions",
        nargs="*",
        type=Path,
        metavar="FILE_OR_FOLDER",
        help="by default, those that [tool.gradsmith] in pyproject.toml names",
    )
    generate.add_argument(
        "--out", type=Path, metavar="DIR", help="its last part is the import name"
    )
    generate.add_argument(
        "--check", action="store_true", help="write nothing; fail if DIR is stale"
    )
    generate.add_argument("--no-build", action="store_true", help="write the sources only")
    generate.add_argument(
        "--skip", action="append", default=[], metavar="OP", help="leave an op out"
    )

    verify = command("verify", _verify, "Check a package's derivatives by finite differences.")
    verify.add_argument("package", type=Path, metavar="DIR")
    verify.add_argument("--op", action="append", default=[], help="check only this op")
    verify.add_argument("--setup", metavar="MODULE", help="import this first, to bind kernels")
    verify.add_argument("--strict", action="store_true", help="fail if an op cannot be checked")

    explain = command("explain", _explain, "Show an op's gradient, what it saves, and its passes.")
    explain.add_argument("definitions", nargs="+", type=Path, metavar="FILE")
    explain.add_argument("op", metavar="OP")
    explain.add_argument("--c", action="store_true", help="print the C too")
    explain.add_argument(
        "--skip", action="append", default=[], metavar="OP", help="leave an op out"
    )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        status: int = options.run(options)
    except DefinitionError as error:
        print(error, file=sys.stderr)
        return BAD_INPUT
    except (UsageError, OSError) as error:
        print(f"gradsmith: {error}", file=sys.stderr)
        return BAD_INPUT
    except BuildError as error:
        print(f"gradsmith: {error}", file=sys.stderr)
        return FAILED
    return status


def _settings(options: argparse.Namespace) -> tuple[Settings, Path]:
    if options.definitions:
        settings = Settings(tuple(options.definitions), options.out, tuple(options.skip))
        if settings.out is None and len(options.definitions) == 1 and options.definitions[0].suffix:
            settings = Settings(
                settings.definitions, Path(options.definitions[0].stem), settings.skip
            )
    else:
        found = read_settings()
        if not found.definitions:
            raise UsageError(
                "name the definition files, or set `definitions` and `out` under [tool.gradsmith] "
                "in pyproject.toml"
            )
        reference = None if options.out else found.reference
        skip = (*found.skip, *options.skip)
        settings = Settings(found.definitions, options.out or found.out, skip, reference)
    if settings.out is None:
        raise UsageError("say where the package goes, with --out DIR")
    name = settings.out.resolve().name
    if not name.isidentifier() or keyword.iskeyword(name):
        raise UsageError(f"{name!r} cannot be imported; give --out a last part such as my_ops")
    return settings, settings.out


def _generate(options: argparse.Namespace) -> int:
    settings, folder = _settings(options)
    plan = plan_package(read_definitions(settings.definitions), settings.skip)
    for warning in plan.warnings:
        print(warning, file=sys.stderr)
    files = render_package(plan, is_standard=folder.resolve().name == STANDARD_PACKAGE)
    pages = {}
    if settings.reference:
        pages[settings.reference] = render_reference(plan, settings.reference.name)
    if options.check:
        lines = list(output.differences(files, folder))
        lines += [line for path, text in pages.items() for line in output.diff(path, text)]
        sys.stdout.writelines(lines)
        print(f"{folder} is stale; run `gradsmith generate`." if lines else f"{folder} is current.")
        return FAILED if lines else FINE
    output.check_writable(files, folder)
    for path in pages:
        output.check_page_writable(path)
    binary = None
    if not options.no_build:
        with _progress_bar() as progress:
            binary = output.build_kernels(plan, files, progress)
    changed = output.write_package(files, folder)
    changed += sum(output.write_if_changed(path, text) for path, text in pages.items())
    if binary:
        output.install_binary(binary, folder)
    ops = sum(not op.spec.is_backward for op in plan.ops.values())
    nodes = sum(op.has_node for op in plan.ops.values())
    made = f"{_count(ops, 'op')}, {_count(nodes, 'node')}"
    print(f"{folder}: {made}, {_count(changed, 'file')} changed.")
    return FINE


def _verify(options: argparse.Namespace) -> int:
    from .verify.run import Outcome, verify_package

    tally: Counter[Outcome] = Counter()
    for verdict in verify_package(options.package, options.op, options.setup):
        tally[verdict.outcome] += 1
        detail = f": {verdict.detail}" if verdict.detail else ""
        print(f"{verdict.outcome.value:<12}{verdict.op}{detail}", flush=True)
    print(
        f"{tally[Outcome.PASSED]} ok, {tally[Outcome.FAILED]} failed, {tally[Outcome.UNCHECKED]} "
        f"not checked, {tally[Outcome.NO_GRADIENT]} without a gradient."
    )
    return (
        FAILED if tally[Outcome.FAILED] or (options.strict and tally[Outcome.UNCHECKED]) else FINE
    )


def _explain(options: argparse.Namespace) -> int:
    plan = plan_package(read_definitions(options.definitions), options.skip)
    sys.stdout.write(explain(plan, options.op, options.c))
    return FINE


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


@contextmanager
def _progress_bar() -> Iterator[Progress | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich import console, progress

    columns = (*progress.Progress.get_default_columns()[:2], progress.MofNCompleteColumn())
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Compiling kernels", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
