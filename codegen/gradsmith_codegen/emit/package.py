"""Renders every file of a generated package."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from gradsmith_runtime.packages.package import CUDA_PLANS, MANIFEST
from gradsmith_runtime.toolchain import cuda
from gradsmith_runtime.toolchain.binaries import ABI_VERSION, SOURCE_FOLDER, STAMP, digest

from ..definitions.spec import FLOAT_DTYPES, NO_DEFAULT, CBody, KernelBody, python_name
from ..digests import definitions_digest
from ..formulas.ir import Expr
from ..plan import OpPlan, PackagePlan
from . import text
from .c_units import Unit, unit_of
from .cuda_units import CudaUnit, cuda_unit_of
from .lengths import code_of
from .modules import ModuleView, module_views

STANDARD_PACKAGE = "gradsmith_ops"

_TEMPLATES = Path(__file__).parent.parent / "templates"
_FRAMEWORKS = {"torch": "PyTorch", "jax": "JAX"}
_DIGEST_MARK = "\0"  # no author's text has one


def stamp(path: str) -> str:
    """Heads each file. It names the file, so that a user's copy under another name is theirs."""
    return f"{path}: {STAMP}"


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters |= {
        "literal": text.python_literal,
        "tuple": text.python_tuple,
        "targets": text.targets,
        "commas": ", ".join,
        "annotated": "{}: {}".format,
        "reexported": "{0} as {0}".format,
        "without_default": functools.partial(re.sub, r" = .*", " = ..."),
        "docstring": text.docstring,
        "c_string": text.c_string,
        "wrap": text.wrap,
        "wrap_c": functools.partial(text.wrap, trailing_comma=False),
    }
    environment.tests |= {
        "c_body": lambda body: isinstance(body, CBody),
        "kernel_body": lambda body: isinstance(body, KernelBody),
    }
    environment.globals["DIGEST_MARK"] = _DIGEST_MARK
    return environment


def render(template: str, path: str, **fields: Any) -> str:
    return _environment().get_template(template).render(path=path, stamp=stamp(path), **fields)


def render_unit(unit: Unit) -> str:
    return render(unit.template, f"{SOURCE_FOLDER}/{unit.file_name}", unit=unit)


def render_cuda(unit: CudaUnit) -> str:
    return render("cuda/op.cu.j2", _cuda_path(unit), unit=unit)


def _cuda_path(unit: CudaUnit) -> str:
    return f"{cuda.SOURCE_FOLDER}/{unit.of_cpu.symbol}.cu"


def render_package(plan: PackagePlan, is_standard: bool, has_cuda: bool = False) -> dict[str, str]:
    """The text of each file, by its path inside the package, in the order in which to write them.

    An import checks each file against the manifest, so those that start the checks come first.
    """
    modules = module_views(plan, is_standard)
    common = {"modules": modules, "is_standard": is_standard, "abi": ABI_VERSION}
    files = {
        path: render(f"python/{template}.j2", path, **common, **fields)
        for path, template, fields in _python_files(modules)
    }
    ops = [view.op for module in modules for view in module.functions]
    on_gpu = [x for op in ops if has_cuda and (x := cuda_unit_of(op)) and x.has_kernels]
    if has_cuda:
        files[CUDA_PLANS] = render("python/cuda.py.j2", CUDA_PLANS, units=on_gpu)
    files |= {path: f"# {stamp(path)}\n" for path in ("_frameworks/__init__.py", "py.typed")}
    # A digest of the text also covers what other definition files and the templates put into it.
    digests = {path: digest(content) for path, content in files.items()}
    files = {path: files[path].replace(_DIGEST_MARK, digests[path], 1) for path in files}
    units = [unit for op in ops if (unit := unit_of(op))]
    sources = {f"{SOURCE_FOLDER}/{unit.file_name}": render_unit(unit) for unit in units}
    sources |= {_cuda_path(unit): render_cuda(unit) for unit in on_gpu}
    files |= sources
    digests |= {path: digest(content) for path, content in sources.items()}
    listed = {"cuda": {x.of_cpu.symbol: x.of_cpu.dtypes for x in on_gpu}} if has_cuda else {}
    files[MANIFEST] = _json(
        MANIFEST,
        definitions=definitions_digest(plan),
        files=dict(sorted(digests.items())),
        units={u.file_name: {"flags": u.flags, "kernels": u.kernel_symbols} for u in units},
        **listed,
        ops={op.spec.name: _describe(op) for op in ops if op.spec.is_public},
    )
    return files


def _python_files(modules: list[ModuleView]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """The path of each, its template, and what that needs."""
    yield "ops/__init__.py", "ops.py", {}
    for path in ("__init__.py", "nodes.py"):
        yield path, path, {}
    for name, title in _FRAMEWORKS.items():
        yield f"{name}.py", "framework.py", {"framework": name, "title": title}
    for module in modules:
        fields, stem = {"module": module}, f"_frameworks/{module.name}"
        if module.functions:
            yield f"ops/_{module.name}.py", "module.py", fields
        if module.framework_functions or module.refusals:
            yield f"{stem}_functions.py", "shared_functions.py", fields
        if module.rules:
            yield f"{stem}_rules.py", "_rules.py", fields
        if module.framework_exported:
            for name in _FRAMEWORKS:
                yield f"{stem}_{name}.pyi", "framework.pyi", {**fields, "framework": name}


def _json(path: str, **sections: Any) -> str:
    """JSON with one item of each section to a line, which keeps diffs small."""
    parts = [f'  "about": {json.dumps(stamp(path))}']
    for name, section in sections.items():
        if isinstance(section, Mapping):
            items = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in section.items()]
            body = "{" + ",".join(f"\n    {item}" for item in items) + "\n  }"
        else:
            body = json.dumps(section)
        parts.append(f'  "{name}": {body}')
    return "{\n" + ",\n".join(parts) + "\n}\n"


def _describe(op: OpPlan) -> dict[str, Any]:
    """What `gradsmith verify` needs in order to call an op."""
    spec, hints = op.spec, op.spec.hints
    cores: Sequence[Any] = spec.body.inputs if isinstance(spec.body, CBody) else ()
    indexed = {}
    if op.indexed and not op.time:
        formula = op.indexed.formula

        def text(node: Expr) -> int | str:
            code = code_of(node, spec, lambda leaf: python_name(leaf.value))
            return int(code) if code.isdecimal() else code

        cores = [list(map(text, array.shape)) for array in formula.program.inputs]
        indexed["layout"] = {
            "lengths": list(map(text, formula.lengths)),
            "output_lengths": [text(n) for array in formula.program.outputs for n in array.shape],
            "conditions": list(map(text, formula.requirements.values())),
        }
    layouts: Mapping[str, Any] = dict(
        zip((tensor.name for tensor in spec.tensors), cores, strict=False)
    )
    starts = op.time.starts if op.time else ()
    shapes = {name: [1] for name in starts} | dict(hints.shapes)
    given = {"core": layouts, "shape": shapes, "range": hints.ranges, "value": hints.values}
    args = []
    for arg in spec.args:
        facts: dict[str, Any] = {"name": arg.name, "type": arg.kind.value}
        flags = {
            "list": arg.is_list,
            "dtype": arg.dtype,
            "optional": arg.optional,
            "surrogate": arg.name in op.surrogates,
            "edited": spec.edits_in_place and arg.name in dict(spec.inplace),
        }
        facts |= {key: value for key, value in flags.items() if value}
        if arg.default is not NO_DEFAULT:
            facts["default"] = arg.default
        facts |= {key: table[arg.name] for key, table in given.items() if arg.name in table}
        args.append(facts)
    return {"dtypes": op.dtypes, "differentiable": _may_have_gradient(op), "args": args, **indexed}


def _may_have_gradient(op: OpPlan) -> bool:
    if op.formula or op.indexed:
        return op.has_node
    spec = op.spec
    inputs = [t for t in spec.tensors if op.has_node or t.name not in spec.no_need_buffer]
    has_floats = op.dtypes is None or any(dtype in FLOAT_DTYPES for dtype in op.dtypes)
    return has_floats and all(any(v.may_be_float for v in side) for side in (inputs, spec.outputs))
