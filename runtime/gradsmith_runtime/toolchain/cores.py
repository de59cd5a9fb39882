"""How many threads the user lets us run."""

from __future__ import annotations

import os
import re


def default_thread_count() -> int:
    """GRADSMITH_NUM_THREADS, else OMP_NUM_THREADS, else the cores that the process may use."""
    if chosen := os.environ.get("GRADSMITH_NUM_THREADS"):
        if not chosen.strip().isdecimal() or int(chosen) < 1:
            raise ValueError(f"GRADSMITH_NUM_THREADS must be a positive integer, not {chosen!r}")
        return int(chosen)
    # It lists a count for each level of nesting. Like OpenMP, we pass over a bad value.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if re.fullmatch(r"\+?0*[1-9][0-9]{0,8}", outermost):
        return int(outermost)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
