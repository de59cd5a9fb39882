"""Lists what generated packages use of the runtime: Python names, and C headers."""

import ast
import inspect
import re
from pathlib import Path

from gradsmith_bridges import framework, rules
from gradsmith_codegen.emit.package import render_package
from gradsmith_codegen.inputs import read_definitions
from gradsmith_codegen.plan import plan_package
from gradsmith_runtime import abi
from gradsmith_runtime.packages.python_kernels import KernelRegistry
from gradsmith_runtime.toolchain import binaries
from gradsmith_runtime.toolchain.kernel_sources import headers
from support.interface import parameters_of
from support.releases import RELEASES

ROOT = Path(__file__).resolve().parents[2]
RECORD = ROOT / "tests/compatibility/abi.json"
# Between them they have every kind of op.
SAMPLES = (
    ROOT / "yaml",
    ROOT / "tests/support/framework_ops.yaml",
    ROOT / "tests/support/indexed_ops.yaml",
    RELEASES[-1] / "ops.yaml",
)


def _attributes(tree):
    return {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}


def _used_names():
    """What each kind of module takes from its `_rt`, and every attribute that any code reads."""
    taken, read = {abi: {"Package", "Tensor"}, rules: set(), framework.Framework: set()}, set()
    for sample in SAMPLES:
        plan = plan_package(read_definitions([sample]))
        for path, text in render_package(plan, is_standard=sample.is_dir()).items():
            if path.endswith(".py"):
                is_shared = path.startswith(("_frameworks", "torch", "jax"))
                owner = framework.Framework if is_shared else abi
                owner = rules if is_shared and path.endswith("_rules.py") else owner
                taken[owner] |= set(re.findall(r"\b_rt\.(\w+)", text))
                read |= _attributes(ast.parse(text))
    return taken, read


def _signature(value):
    is_ours = str(getattr(value, "__module__", "")).startswith("gradsmith")
    return ", ".join(parameters_of(value)) if is_ours and callable(value) else ""


def current_abi():
    taken, read = _used_names()
    found = {"KernelRegistry": KernelRegistry}
    for owner, names in taken.items():
        prefix = owner.__name__.removeprefix("gradsmith_runtime.")
        found |= {f"{prefix}.{name}": getattr(owner, name, None) for name in names}
    for path, value in list(found.items()):
        if inspect.isclass(value) and value.__module__.startswith("gradsmith"):
            used = read.intersection(dir(value))
            found |= {f"{path}.{name}": getattr(value, name) for name in used if name[:2] != "__"}
    python = {path: _signature(found[path]) for path in sorted(found)}
    words = {name: re.sub(rb"(?s)/\*.*?\*/", b"", text).split() for name, text in headers().items()}
    digests = {name: binaries.digest(*words[name]) for name in words}
    return {"version": binaries.ABI_VERSION, "python": python, "headers": digests}
