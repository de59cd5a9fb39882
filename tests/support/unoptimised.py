"""Saves compile time in tests that define many large ops."""

import contextlib
import os
from unittest import mock


def unoptimised():
    """Compiles with -O0, unless the environment has flags of its own, even none."""
    if "GRADSMITH_CFLAGS" in os.environ:
        return contextlib.nullcontext()
    return mock.patch.dict(os.environ, GRADSMITH_CFLAGS="-O0")
