"""Files as people really save and type them give the same package as a clean one."""

import functools
import json
import re
import unicodedata

import pytest
import yaml

from support.command_line import contents, generate
from support.definitions import sources

CLEAN = """\
- op: größe
  doc: Scales x.
  args: (Tensor x, Tensor μ, float eps = 1e-6)
  dtypes: [float32, float64]
  formula: x * μ + maximum(x, eps)
  grad:
    μ: out_grad * x
  verify:
    ranges: {μ: [1, 2]}

- op: total
  doc: |
    A running sum.

    Along the last axis.
  args: (Tensor μ)
  dtypes: [float32, float64]
  layout: (n) -> (n)
  c: |
    T sum = 0; // so far
    for (int64_t i = 0; i < n; i++) out[i] = sum += μ[i];
  backward: rückwärts

- backward_op: rückwärts
  forward: total (Tensor μ) -> Tensor(out)
  args: (Tensor out_grad)
  output: Tensor(μ_grad)
  invoke: |
    flipped = flip(out_grad, -1)
    μ_grad = flip(total(flipped), -1)
"""
FORMULA = "x * μ + maximum(x, eps)"
DTYPES = "dtypes: [float32, float64]"


@functools.cache
def sources_of_clean():
    return sources(CLEAN)


def swap(old, new):
    assert old in CLEAN
    return CLEAN.replace(old, new)


FORMS = {
    "crlf": swap("\n", "\r\n"),
    "cr": swap("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 13),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "byte-order mark in a string": f"\ufeff{CLEAN}",
    "utf-16 from PowerShell": ("\ufeff" + swap("\n", "\r\n")).encode("utf-16-le"),
    "utf-16 big-endian": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "no final newline": CLEAN.rstrip(),
    "blank lines": f"\n  \n{CLEAN}\n\n  \n",
    "comments": "# Ops\n"
    + swap(FORMULA, f"{FORMULA}  # it's: so\n  # more").replace(")\n  d", ") # a\n  d"),
    "document marks": f"%YAML 1.1\n---\n{CLEAN}...\n",
    "a document for each op": swap("\n- ", "\n---\n- ") + "---\n",
    "a dash left over": f"{CLEAN}-\n",
    "indented": "".join(f"    {line}" for line in CLEAN.splitlines(keepends=True)),
    "aligned colons": swap("  args: ", "  args    :   "),
    "tab after a colon": swap("  args: ", "  args:\t"),
    "trailing blanks": swap(")\n  d", ") \t\n  d"),
    "anchor": CLEAN.replace(DTYPES, "dtypes: &real [float32, float64]", 1).replace(
        DTYPES, "dtypes: *real"
    ),
    "merge key": CLEAN.replace(
        DTYPES, "<<: &shared {dtypes: [float64, float32], doc: a}", 1
    ).replace(DTYPES, "<<: [*shared]"),
    "single quotes": swap(FORMULA, f"'{FORMULA}'"),
    "double quotes": swap(FORMULA, f'"{FORMULA}"'),
    "folded": swap(FORMULA, ">\n    x * μ\n    + maximum(x, eps)"),
    "plain over two lines": swap(FORMULA, "x * μ +\n    maximum(x, eps)"),
    "literal block": swap(FORMULA, f"|-\n    {FORMULA}"),
    "names in blocks": swap("op: total", "op: |\n    total").replace("d: rü", "d: >\n    rü"),
    "args without parentheses": swap("args: (Tensor μ)", "args: Tensor μ"),
    "args over several lines": swap(", float eps = 1e-6)", ",\n    float eps=0.000001,\n    )"),
    "dtypes as a block": swap(DTYPES, "dtypes:\n  - float64\n  - float32"),
    "dtypes without brackets": swap(DTYPES, "dtypes: float32, float64"),
    "no-break spaces in code": swap("Tensor ", "Tensor\u00a0")
    .replace(" + ", "\u00a0+\u00a0")
    .replace("T sum", "T\u00a0sum"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "written by PyYAML": yaml.safe_dump(yaml.safe_load(CLEAN), width=30),
    "json": json.dumps(yaml.safe_load(CLEAN)),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_package_is_the_same(form):
    assert sources(FORMS[form]) == sources_of_clean()


def test_the_micro_sign_is_mu_except_where_a_comment_quotes_it():
    for name, text in sources(swap("μ", "\u00b5")).items():
        quoted = re.sub(r"(?m)^ *[#*] .*", lambda line: line[0].replace("\u00b5", "μ"), text)
        # A file's digest covers its comments.
        digests = re.compile(r"\b[0-9a-f]{20}\b")
        assert digests.sub("", quoted) == digests.sub("", sources_of_clean()[name])


def test_odd_paths_and_what_else_lies_in_the_folder(tmp_path):
    folder, out = tmp_path / "Meine Ops (größe) #1", tmp_path / "my work" / "ops"
    (folder / "old.yaml").mkdir(parents=True)
    (folder / "my ops.YAML").write_bytes(CLEAN.encode())
    for leftover in ("._my ops.yaml", "my ops.yaml~", "my ops.yaml.bak"):
        (folder / leftover).write_bytes(b"\0")
    assert generate(str(folder), "--out", str(out), "--no-build").status == 0
    written = {name: data.decode() for name, data in contents(out).items()}
    assert written == sources(CLEAN, "my_ops.yaml")
