"""Run a script under the profiler, print the summary and write the trace."""

from __future__ import annotations

import argparse
import runpy
import sys
import traceback
from pathlib import Path

from gradsmith_codegen.plan import UsageError

from . import FAILED, FINE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from gradsmith.profiler.session import MAX_EVENTS
    from gradsmith.profiler.summary import TIME_UNITS, SortedKeys

    add, flag = parser.add_argument, "store_true"
    add("--trace", type=Path, metavar="FILE", help="default: the script's name, with .trace.json")
    add("--record-shapes", action=flag, help="record the shapes of each op's inputs")
    add("--profile-memory", action=flag, help="count the bytes held in tensor wrappers")
    add("--op-detail", action=flag, help="list under each op its shapes and what it called")
    add("--thread-sep", action=flag, help="give each thread its own tables")
    add("--sorted-by", choices=[key.value for key in SortedKeys], default=SortedKeys.CPUTotal)
    add("--time-unit", choices=TIME_UNITS, default="ms")
    add("--max-events", type=int, default=MAX_EVENTS, metavar="N", help=f"default: {MAX_EVENTS}")
    add("script", type=Path, metavar="SCRIPT")
    rest = add("arguments", nargs=argparse.REMAINDER, metavar="ARGUMENTS", help="for the script")
    rest.required = False


def run(options: argparse.Namespace) -> int:
    from gradsmith.profiler import Profiler

    # The script may change the working directory.
    trace = (options.trace or Path(f"{options.script.stem}.trace.json")).absolute()
    if not options.script.is_file():
        raise UsageError(f"there is no script {options.script}")
    if trace.is_dir() or trace.resolve() == options.script.resolve():
        raise UsageError(f"--trace must name a file for the trace, not {options.trace or trace}")
    if options.max_events < 1:
        raise UsageError(f"--max-events must be at least 1, not {options.max_events}")
    trace.parent.mkdir(parents=True, exist_ok=True)
    with Profiler(
        record_shapes=options.record_shapes,
        profile_memory=options.profile_memory,
        max_events=options.max_events,
    ) as profiler:
        status = _run_script(options.script, options.arguments)
    # The trace comes first, so that it is there even if the summary goes to a pipe that closes.
    try:
        profiler.export(trace)
    finally:
        op_detail = options.op_detail or options.record_shapes
        print(profiler.summary(options.sorted_by, op_detail, options.thread_sep, options.time_unit))
    print(f"\nThe trace is {trace}")
    return status


def _run_script(script: Path, arguments: list[str]) -> int:
    """As `python` would, except that a failure or Ctrl-C still leaves a profile."""
    before = sys.argv, sys.path[:]
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    try:
        runpy.run_path(str(script.absolute()), run_name="__main__")
    except SystemExit as stop:
        if not isinstance(stop.code, int | None):
            print(stop.code, file=sys.stderr)
        return FAILED if stop.code else FINE
    except (Exception, KeyboardInterrupt) as error:
        frames, launchers = error.__traceback__, (__name__, "runpy", "pkgutil")
        while frames and frames.tb_frame.f_globals.get("__name__") in launchers:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return FAILED
    finally:
        sys.argv, sys.path[:] = before
    return FINE
