"""Bad definitions: where the message points, what it suggests, and what is left alone."""

import re
from pathlib import Path

import pytest

import gradsmith as gs
from support.command_line import TWO_OPS, contents, generate

HEAD = "- op: f\n  args: (Tensor x)\n"


def with_args(args):
    return f"- op: f\n  args: ({args})\n  formula: x\n"


# § marks where the caret belongs.
LOCATED = [
    (HEAD + "  formula: x + §sinn(x)", "unknown function 'sinn'.*Did you mean 'sin'"),
    (HEAD + "  formula: §arctan(x)", "Did you mean 'atan'"),
    (HEAD + "  formula: '1 + §y'", "unknown name 'y'"),
    (HEAD + '  formula: "1 +\\t§y"', "unknown name 'y'"),
    (HEAD + "  formula: x +\n    2 * §y", "unknown name 'y'"),
    (HEAD + "  formula: >\n    x +\n    2 * §y", "unknown name 'y'"),
    (HEAD + "  formula: |\n    scale = 2\n\n    out = x * §scael", "Did you mean 'scale'"),
    (HEAD + "  formula: |\n    # größe\n    out = x * §y", "unknown name 'y'"),
    (HEAD.replace("\n", "\r\n") + "  formula: |\r\n    a = x\r\n    out = §y\r\n", "unknown name"),
    ("- {doc: größe, op: f, args: (Tensor x), formula: x + §y}", "unknown name 'y'"),
    (HEAD + "  formula: x §^ 2", r"\*\*"),
    (HEAD + "  formula: §max(x, 0)", "maximum"),
    (HEAD + "  formula: §exp(x, x)", "1 argument"),
    (HEAD + "  formula: 1 + §x[0]", "not part of"),
    (HEAD + "  formula: §np.exp(x)", "exp"),
    (HEAD + "  formula: x\n  §formula: -x", "formula"),
    (HEAD + "  formula: x\n  §dtyeps: [float32]", "Did you mean 'dtypes'"),
    (HEAD + "  formula: x\n  dtypes: [float32, §flaot64]", "Did you mean 'float64'"),
    (HEAD + "  dtypes: [int32]\n  formula: 1 + §exp(x)", "float"),
    (HEAD + "  formula: x\n  grad:\n    §y: out_grad", "'y'"),
    (HEAD + "  formula: x\n  grad:\n    x: §out_grd", "Did you mean 'out_grad'"),
    (HEAD + "  formula: x\n  §kernel: {func: f}", "formula"),
    (HEAD + "  formula: x\n  inplace: (§y -> out)", "'y'"),
    (HEAD + "  kernel: {func: f}\n  backward: §f_grad", "f_grad"),
    (HEAD + "  formula: x\n- op: §f\n  args: (Tensor x)\n  formula: x", "f"),
    (with_args("§Tensr x"), "Did you mean 'Tensor'"),
    (with_args("Tensor x, float §x"), "x"),
    (with_args("Tensor x, int n = §1.5"), "whole number"),
    (with_args("Tensor x, Tensor<§int65> n"), "int64"),
    ("§op: f", "list"),
]
# For these, any place on the last line will do.
MALFORMED = [
    *(HEAD + f"  formula: {text}" for text in ("x +", "(x", "x y", "'\"a\"'", "[x]", "", "1j")),
    *(HEAD + f"  formula: {text}" for text in ("x, x", "a = x", "*x", "{a: b}", "x\0")),
    HEAD + "  formula: " + "(" * 500 + "x" + ")" * 500,
    HEAD + "  formula: " + "-" * 5000 + "x",
    HEAD + "\tformula: x",
    HEAD + "  formula: x\n  output: Tensor(",
    HEAD + "  formula: x\n  grad: 3",
    "- formula: x\n  args: (Tensor x)\n  op: my-op",
    "- op: f\n  formula: x\n  args: (Tensor x",
    "- 3",
]


@pytest.mark.parametrize(("marked", "message"), LOCATED)
def test_the_caret_is_under_the_fault(definitions, marked, message):
    before = marked[: marked.index("§")].split("\n")
    line, column, text = len(before), len(before[-1]) + 1, marked.replace("§", "")
    definitions.write_bytes(text.encode())
    done = generate("ops.yaml", "--out", "my_ops")
    heading, excerpt, caret, *_ = done.err.splitlines()
    assert (done.status, done.out) == (2, "")
    assert heading.startswith(f"ops.yaml:{line}:{column}: ")
    assert excerpt[caret.index("^") :] == text.splitlines()[line - 1][column - 1 :]
    assert re.search(message, done.err.replace(excerpt, ""), re.DOTALL)
    assert not Path("my_ops").exists()


@pytest.mark.parametrize("text", MALFORMED, ids=lambda text: text[-20:].encode("unicode_escape"))
def test_malformed_text_is_a_located_error(text):
    with pytest.raises(gs.DefinitionError, match=rf"^<text>:{len(text.splitlines())}:\d+: "):
        gs.define_ops(text)


def test_bytes_that_are_not_text_are_a_located_error(definitions):
    definitions.write_bytes(b"- op: f\n  doc: \xff\n")
    with pytest.raises(gs.DefinitionError, match=r"ops\.yaml:2:\d+: "):
        gs.load_ops(definitions)


def test_all_errors_come_in_one_run_and_the_old_output_stays(definitions):
    assert generate("ops.yaml", "--out", "my_ops", "--no-build").status == 0
    old = contents("my_ops")
    definitions.write_text(TWO_OPS.replace("x ** 3", "y + sinn(x)").replace("doc:", "dok:"))
    Path("second.yaml").write_text(with_args("Tensr x"))
    Path("third.yaml").write_text("- op: ]")
    done = generate(".", "--out", "my_ops")
    places = re.findall(r"^(\w+)\.yaml:(\d+):\d+: ", done.err, re.MULTILINE)
    assert done.status == 2
    assert places == [("ops", "2"), ("ops", "5"), ("ops", "5"), ("second", "2"), ("third", "1")]
    assert contents("my_ops") == old


def test_a_formula_is_never_evaluated(definitions):
    with pytest.raises(gs.DefinitionError):
        gs.define_ops(HEAD + "  formula: x + open('marker', 'w').write('')")
    assert not Path("marker").exists()
