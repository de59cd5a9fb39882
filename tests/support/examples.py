"""Imports the example scripts, which are not a package."""

import functools
import importlib.util
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


@functools.cache
def load_example(name):
    spec = importlib.util.spec_from_file_location(f"{name}_example", EXAMPLES / name / "train.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
