"""The `gradsmith` command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

_INTERRUPTED = 130  # as a shell reports Ctrl-C


def _parser() -> argparse.ArgumentParser:
    from .commands import explain, generate, new, profile, verify

    parser = argparse.ArgumentParser(
        prog="gradsmith",
        description="Turns op definitions into a Python package with C kernels.",
        epilog="Exit status: 0 fine, 1 stale or a failed check, 2 bad definitions or usage.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (generate, verify, explain, new, profile):
        name, about = module.__name__.rpartition(".")[2], module.__doc__
        command = commands.add_parser(name, help=about, description=about)
        command.set_defaults(run=module.run)
        module.add_arguments(command)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        return _run(arguments)
    except KeyboardInterrupt:
        print("gradsmith: interrupted", file=sys.stderr)
        return _INTERRUPTED


def _run(arguments: Sequence[str] | None) -> int:
    # These wait until Ctrl-C is caught, since the first import of the runtime compiles it.
    from gradsmith_runtime.errors import BuildError

    from .commands import BAD_INPUT, FAILED
    from .diagnostics import DefinitionError
    from .plan import UsageError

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
