"""The `gradsmith` command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

_INTERRUPTED = 130  # as a shell reports Ctrl-C


def _parser(arguments: Sequence[str] | None = None) -> argparse.ArgumentParser:
    """Given the `arguments`, it knows the flags of only their command."""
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
        # `profile` imports the standard ops, which `generate` may be about to replace.
        if arguments is None or name in arguments[:1]:
            module.add_arguments(command)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        return _run(sys.argv[1:] if arguments is None else arguments)
    except KeyboardInterrupt:
        print("gradsmith: interrupted", file=sys.stderr)
        return _INTERRUPTED


def _run(arguments: Sequence[str]) -> int:
    # These wait until Ctrl-C is caught.
    from gradsmith_codegen.diagnostics import DefinitionError
    from gradsmith_codegen.plan import UsageError
    from gradsmith_runtime.errors import BuildError

    from .commands import BAD_INPUT, FAILED

    options = _parser(arguments).parse_args(arguments)
    try:
        return int(options.run(options))
    except DefinitionError as error:
        print(error, file=sys.stderr)
        return BAD_INPUT
    except (UsageError, OSError, BuildError) as error:
        print(f"gradsmith: {error}", file=sys.stderr)
        return FAILED if isinstance(error, BuildError) else BAD_INPUT
