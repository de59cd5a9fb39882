"""Checks of arguments that layers, loops and the profiler have in common."""

from gradsmith_runtime.tensors.attributes import as_int


def at_least(caller: str, name: str, value: int, least: int) -> int:
    if (count := as_int(caller, name, value)) < least:
        raise ValueError(f"{caller}: {name} must be at least {least}, not {count}")
    return count
