"""The hot loops are vector code, by the word of gcc and of clang."""

import re

import pytest

from gradsmith_codegen.formulas.primitives import PRIMITIVES
from gradsmith_runtime.toolchain.build import level_flags
from support.native import ROOT, RUNTIME, compiled, sources_of

COMPILERS = ["gcc", "clang"]
LEVEL = "-march=x86-64-v3"
SCALAR_ARITHMETIC = re.compile(r"\tv?(?:add|sub|mul|div|sqrt|min|max|u?comi|fn?m\w+?)s[sd]\s")
WIDE_ARITHMETIC = re.compile(r"\tv\w+p[sd]\s.*%ymm")
# These two call libm's fmod for each lane.
BY_LANE = ("floor_divide", "remainder")
HEADERS = "".join(path.read_text() for path in sorted(ROOT.glob("runtime/*/toolchain/include/*.h")))
LONG_FUNCTION = "|".join(re.findall(r"^GS_LONG \w+ (\w+)", HEADERS, re.M))


@pytest.fixture(scope="module")
def formulas(tmp_path_factory):
    """The benchmark's ops, and two that use every function between them."""
    calls = [
        f"{name}({'2, x' if row.takes_order else ', '.join(['x', 'y', '2 * y'][: row.arity])})"
        for name, row in PRIMITIVES.items()
        if row.in_formulas and name not in BY_LANE
    ]
    definitions = (ROOT / "benchmarks/ops.yaml").read_text()
    for half in (0, 1):
        definitions += f"\n- op: half_{half}\n  args: (Tensor x, Tensor y)\n"
        definitions += f"  formula: {' + '.join(calls[half::2])}\n"
    sources = sources_of(definitions, tmp_path_factory.mktemp("formulas"))
    return sorted(path for path in sources.glob("*.c") if path.name != "kernel-table.c")


def steps_in(assembly):
    """With the long functions that they call."""
    names = rf"(?:forward|backward)\w*|(?:{LONG_FUNCTION})[.\w]*"
    return re.findall(rf"^({names}):(.*?)^\t\.size", assembly, re.M | re.S)


@pytest.mark.parametrize("dtype", ["FLOAT32", "FLOAT64"])
@pytest.mark.parametrize("compiler", COMPILERS)
def test_steps_have_no_scalar_arithmetic(formulas, compiler, dtype):
    """Steps are written in vectors, so no vectoriser reports on them. gcc can report the vector
    operations that it had to take apart; for both compilers the listing tells."""
    report = ["-Werror=vector-operation-performance"] * (compiler == "gcc")
    assert len(formulas) == 10
    for source in formulas:
        listing = compiled(compiler, "-O2", LEVEL, f"-DGS_{dtype}", *report, "-S", "-o-", source)
        steps = steps_in(listing.stdout)
        assert any(WIDE_ARITHMETIC.search(code) for _, code in steps), source.name
        for name, code in steps:
            assert not SCALAR_ARITHMETIC.findall(code), f"{source.name}, {name}"
            calls = re.findall(r"\tcallq?\t(\w+)", code)
            others = [x for x in calls if not re.fullmatch(rf"\w+_of_huge|{LONG_FUNCTION}", x)]
            assert not others, f"{source.name}, {name}"


@pytest.mark.parametrize(("compiler", "dtype"), [("gcc", "FLOAT32"), ("clang", "FLOAT64")])
def test_steps_take_the_whole_width_of_avx_512(formulas, compiler, dtype, tmp_path):
    for source in (path for path in formulas if path.stem in ("half_0", "half_1", "layer_norm")):
        flags = ("-O2", *level_flags("x86-64-v4"), f"-DGS_{dtype}")
        listing = compiled(compiler, *flags, "-S", "-o-", source).stdout
        steps = "".join(code for _, code in steps_in(listing))
        assert not SCALAR_ARITHMETIC.findall(steps), source.name
        widths = re.findall(r"\tv(?:add|mul|div|fmadd\d+)p[sd]\s.*%([xyz])mm", steps)
        assert set(widths) == {"z"}, source.name
        (tmp_path / "listing.s").write_text(listing)
        compiled(compiler, "-c", tmp_path / "listing.s", "-o", tmp_path / "listing.o")


def test_the_check_sees_a_scalar_step(tmp_path):
    definition = "- op: rest\n  args: (Tensor x, Tensor y)\n  formula: remainder(x, y)"
    source = sources_of(definition, tmp_path) / "rest.c"
    listing = compiled("gcc", "-O2", LEVEL, "-DGS_FLOAT32", "-S", "-o-", source).stdout
    assert "fmodf" in dict(steps_in(listing))["forward"]
    (tmp_path / "scalar.c").write_text("float twice(float x, float y) { return x * y; }")
    assert SCALAR_ARITHMETIC.search(
        compiled("gcc", "-O2", "-S", "-o-", tmp_path / "scalar.c").stdout
    )


def vectorised_lines(compiler, source, *flags):
    report = "-fopt-info-vec-optimized" if compiler == "gcc" else "-Rpass=loop-vectorize"
    text = compiled(compiler, "-O3", LEVEL, report, *flags, "-S", "-o-", source).stderr
    pattern = rf"{source.name}:(\d+):\d+: \w+: +(?:loop vectorized|vectorized loop)"
    return {int(line) for line in re.findall(pattern, text)}


def lines_with(pattern, source):
    lines = source.read_text().splitlines()
    return {number for number, line in enumerate(lines, 1) if re.match(pattern, line)}


@pytest.mark.parametrize("compiler", COMPILERS)
def test_the_drivers_copies_and_merges(compiler):
    source = RUNTIME / "blocks.c"
    expansions = lines_with(r"(COPIERS_TO|MERGERS)\(", source)
    assert len(expansions) == 10
    assert expansions <= vectorised_lines(compiler, source)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_plain_loop_in_a_c_body(compiler, tmp_path):
    definition = """
    - op: scaled
      args: (Tensor x, Tensor y)
      layout: (n), (n) -> (n)
      c: for (int64_t i = 0; i < n; i++) out[i] = x[i] * y[i] + sqrt(y[i]);
    """
    source = sources_of(definition, tmp_path) / "scaled.c"
    assert lines_with(r"\s*for \(", source) <= vectorised_lines(compiler, source, "-DGS_FLOAT64")
