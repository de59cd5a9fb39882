"""Write a package and compile its kernels."""

from __future__ import annotations

import argparse
import keyword
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gradsmith_codegen import output
from gradsmith_codegen.emit.package import STANDARD_PACKAGE, render_package
from gradsmith_codegen.emit.reference import render_reference
from gradsmith_codegen.inputs import Settings, as_architectures, read_definitions, read_settings
from gradsmith_codegen.plan import UsageError, plan_package
from gradsmith_runtime.toolchain.build import Progress

from . import FAILED, FINE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "definitions",
        nargs="*",
        type=Path,
        metavar="FILE_OR_FOLDER",
        help="by default, those that [tool.gradsmith] in pyproject.toml names",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="its last part is the import name")
    parser.add_argument("--check", action="store_true", help="write nothing; fail if DIR is stale")
    parser.add_argument("--no-build", action="store_true", help="write the sources only")
    parser.add_argument(
        "--cuda",
        nargs="*",
        metavar="ARCH",
        help="add CUDA kernels, for sm_90 and the like, or else for the GPU that is present",
    )
    parser.add_argument("--skip", action="append", default=[], metavar="OP", help="leave an op out")


def run(options: argparse.Namespace) -> int:
    settings = _settings(options)
    folder = _importable(settings.out)
    plan = plan_package(read_definitions(settings.definitions), settings.skip)
    for warning in plan.warnings:
        print(warning, file=sys.stderr)
    is_standard = folder.resolve().name == STANDARD_PACKAGE
    files = render_package(plan, is_standard, has_cuda=settings.cuda is not None)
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
    binary, cubins = None, {}
    if not options.no_build:
        with _progress_bar() as progress:
            if settings.cuda is not None:
                cubins = output.build_cubins(lambda x: files[x].encode(), settings.cuda, progress)
            binary = output.build_kernels(plan, files, progress)
    changed = output.write_package(files, folder, pages, binary, cubins)
    ops = sum(not op.spec.is_backward for op in plan.ops.values())
    nodes = sum(op.has_node for op in plan.ops.values())
    made = f"{_count(ops, 'op')}, {_count(nodes, 'node')}"
    print(f"{folder}: {made}, {_count(changed, 'file')} changed.")
    return FINE


def _settings(options: argparse.Namespace) -> Settings:
    """What the command line says; if it names no definitions, with what pyproject.toml adds."""
    files, out, skip = tuple(options.definitions), options.out, tuple(options.skip)
    cuda = as_architectures(options.cuda, "--cuda")
    if files:
        named_after_file = Path(files[0].stem) if len(files) == 1 and files[0].suffix else None
        return Settings(files, out or named_after_file, skip, cuda=cuda)
    found = read_settings()
    if not found.definitions:
        raise UsageError(
            "name the definition files, or set `definitions` and `out` under [tool.gradsmith] "
            "in pyproject.toml"
        )
    reference = None if out else found.reference
    cuda = found.cuda if cuda is None else cuda
    return Settings(found.definitions, out or found.out, found.skip + skip, reference, cuda)


def _importable(folder: Path | None) -> Path:
    if folder is None:
        raise UsageError("say where the package goes, with --out DIR")
    name = folder.resolve().name
    if not name.isidentifier() or keyword.iskeyword(name):
        raise UsageError(f"{name!r} cannot be imported; give --out a last part such as my_ops")
    return folder


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' if number != 1 else ''}"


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
