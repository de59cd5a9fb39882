"""NVRTC compiles every standard formula and the gallery. That needs no GPU."""

import functools
import json
import re
from pathlib import Path

import pytest

from gradsmith_codegen.emit.package import render_package
from gradsmith_codegen.inputs import read_definitions
from gradsmith_codegen.plan import plan_package
from gradsmith_runtime.toolchain.cuda import compile_unit, units_of

ROOT = Path(__file__).resolve().parents[2]
SOURCES = {
    "standard": [ROOT / "yaml"],
    "gallery": [ROOT / "examples/indexed" / name for name in ("ops.yaml", "recurrences.yaml")],
}


@functools.cache
def rendered(source):
    plan = plan_package(read_definitions(SOURCES[source]))
    files = render_package(plan, False, has_cuda=True)
    return plan, [*units_of(json.loads(files["gradsmith.json"]), lambda x: files[x].encode())]


def cases():
    """Each op is compiled for both architectures, and each of its dtypes for at least one."""
    for source in SOURCES:
        units = rendered(source)[1]
        for name in dict.fromkeys(unit.name for unit in units):
            own = [unit for unit in units if unit.name == name]
            for k in range(max(len(own), 2)):
                unit, architecture = own[k % len(own)], ("sm_90", "sm_80")[k % 2]
                yield pytest.param(unit, architecture, id=f"{name}-{unit.dtype}-{architecture}")


@pytest.mark.parametrize("source", SOURCES)
def test_every_formula_has_cuda_but_for_a_scatter_within_steps_or_a_require_of_tensors(source):
    plan, units = rendered(source)
    formulas = [op for op in plan.ops.values() if op.formula or op.indexed]
    without = {op.spec.name for op in formulas} - {unit.name for unit in units}
    assert without == {"standard": {"_ctc_loss", "_padded_rows"}, "gallery": {"heat"}}[source]


@pytest.mark.parametrize(("unit", "architecture"), list(cases()))
def test_it_compiles(unit, architecture):
    cubin, log = compile_unit(unit, architecture)
    kernels = re.findall(rf"Compiling entry function '(\w+)' for '{architecture}'", log)
    assert cubin.startswith(b"\x7fELF") and kernels
    assert all(name.startswith(unit.name) for name in kernels)
    if b"gs_passes.h" in unit.source():
        assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}
