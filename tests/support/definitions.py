"""Definitions taken as far as source text, which needs no compiler."""

import textwrap

from gradsmith_codegen.emit.package import render_package
from gradsmith_codegen.plan import plan_package


def sources(content: str | bytes, name: str = "ops.yaml") -> dict[str, str]:
    """The package's files. Python has compiled those that are Python."""
    files = render_package(plan_package([(name, content)]), is_standard=False)
    for path, text in files.items():
        if path.endswith(".py"):
            compile(text.encode(), path, "exec")
    return files


def entry(body, key="formula", args="Tensor x, Tensor y", name="f"):
    block = textwrap.indent(body, "    ")
    return f"- op: {name}\n  args: ({args})\n  dtypes: [float64]\n  {key}: |\n{block}\n"
