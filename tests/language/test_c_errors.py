"""Faults in a C body or its layout are reported at their place in the YAML."""

import subprocess
import sys

import pytest

import gradsmith as gs

GOOD = """\
- op: twice
  args: (Tensor x)
  dtypes: [float64]
  layout: (n) -> (n)
  c: |
    // Doubles each element.

    for (int64_t i = 0; i < n; i++)
        out[i] = 2 * x[i];
"""


def problems(text):
    with pytest.raises(gs.DefinitionError) as caught:
        gs.define_ops(text)
    return caught.value.problems


def test_a_compiler_error_points_at_the_word():
    (problem,) = problems(GOOD.replace("x[i]", "missing[i]").replace("[float64]", "[int32, int64]"))
    assert (problem.place.line, problem.place.column) == (9, 22)
    assert "missing" in problem.message


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x[i];", "x[i]"),
        ("out[i] = 2 * x[i];", "{ out[i] = 2 * x[i];"),
        ("out[i] = 2 * x[i];", "x[i] = 0;"),
        ("2 * x[i]", "no_such_function(x[i])"),
    ],
)
def test_other_faults_point_at_the_line(old, new):
    assert {problem.place.line for problem in problems(GOOD.replace(old, new))} == {9}


@pytest.mark.parametrize(
    ("declaration", "use"), [("extern double nowhere;", ""), ("double nowhere(void);", "()")]
)
def test_a_name_that_nothing_defines_points_at_its_declaration(declaration, use):
    text = GOOD.replace("element.\n\n", f"nowhere.\n    {declaration}\n")
    (problem,) = problems(text.replace("2 *", f"nowhere{use} *"))
    assert (problem.place.line, problem.place.column) == (7, 5 + declaration.index("nowhere"))
    assert "'nowhere' is declared, but defined nowhere" in problem.message


def test_a_body_may_declare_a_function_of_the_c_library():
    text = GOOD.replace("// Doubles each element.", "extern int toupper(int);")
    assert gs.define_ops(text.replace("2 *", "toupper(x[i]) *")).twice([97.0]).item() == 65 * 97


def test_faults_in_two_bodies_come_in_one_run():
    broken = GOOD.replace("x[i]", "missing[i]")
    found = problems(broken + broken.replace("twice", "again"))
    assert [problem.place.line for problem in found] == [9, 18]


def test_a_compiler_error_leaves_the_old_package_alone(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-B", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    def generate(text):
        (tmp_path / "ops.yaml").write_text(text)
        finished = run("-m", "gradsmith_cli", "generate", "ops.yaml", "--out", "made")
        files = (tmp_path / "made").rglob("*")
        return finished, {path: path.read_bytes() for path in files if path.is_file()}

    first, before = generate(GOOD)
    second, after = generate(GOOD.replace("x[i]", "missing[i]"))
    assert (first.returncode, second.returncode) == (0, 2)
    assert second.stderr.startswith("ops.yaml:9:22: ")
    assert after == before
    assert run("-c", "import made; print(made.twice([4.0]).item())").stdout == "8.0\n"


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("(n)", "needs an arrow"),
        ("(n), (n) -> (n)", "2 tensor arguments"),
        ("(n) -> (n), ()", "2 outputs"),
        ("(n) -> (m)", "nothing gives the length m"),
        ("n -> (n)", "parentheses"),
        ("(n -> (n)", "never closed"),
        ("(x) -> (x)", "x names a length"),
        ("(n) -> (n + 1)", "cannot be a name"),
    ],
)
def test_a_bad_layout(layout, message):
    (problem,) = problems(GOOD.replace("(n) -> (n)", layout))
    assert problem.place.line == 4
    assert message in problem.message


def test_a_body_needs_a_layout():
    (problem,) = problems(GOOD.replace("  layout: (n) -> (n)\n", ""))
    assert "layout" in problem.message


def test_a_body_takes_no_list_of_tensors():
    (problem,) = problems(GOOD.replace("Tensor x", "Tensor[] x"))
    assert (problem.place.line, "Tensor[]" in problem.message) == (2, True)
