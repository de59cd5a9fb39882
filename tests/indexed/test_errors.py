"""Mistakes in an indexed definition: where the message points, and what it says."""

import re
import textwrap

import pytest

import gradsmith as gs
from support.definitions import sources

ARGS = "Tensor x, Tensor w, Tensor<int64> ids, Tensor s, float gain = 1"
LAYOUT = "(N), (N, M), (N), () -> (N)"


def op(formula="out[i] = x[i]", layout=LAYOUT, keys="", args=ARGS):
    block = textwrap.indent(formula, "    ")
    return f"- op: f\n  args: ({args})\n  layout: {layout}\n  formula: |\n{block}\n  {keys}\n"


# The caret belongs between « and ».
SUBSCRIPTS = [
    (op("out[i] = x[i] + «w[i]»"), "w takes 2 subscripts, not 1"),
    (op("out[i] = «x[i, i]» + 1"), "x takes 1 subscript, not 2"),
    (op("out[i] = 2 * «x» + w[i, 0]"), "x takes 1 subscript, not 0"),
    (op("out[i] = x[i] * «s[i]»"), "s takes no subscripts"),
    (op("out[i] = x[i] * «gain[i]»"), "gain is a number"),
    (op("out[i] = x[i] * «N[0]»"), "N is a number"),
    (op("a[i, j] = w[i, j]\nout[i] = 1 + «a[i]»"), "a takes 2"),
    (op("«out[i, j]» = w[i, j]"), "out has 1 subscript"),
    (op("«out» = x[0]"), "out has 1 subscript"),
    (op("out[i] = w[i, «j»]"), "'j'"),
    (op("out[i] = sum(w[i, j] for j in range(M)) + w[i, «j»]"), "'j'"),
    (op("out[i] = sum(w[i, j] for j in range(«k») for k in range(M))"), "'k'"),
    (op("a[j] = x[j]\nout[i] = a[«j»]"), "'j'"),
    (op("out[i] = x[«i / 2»]"), "integer"),
    (op("out[i] = x[«0.5»]"), "integer"),
    (op("out[i] = x[«x[i]»]"), r"int\("),
    (op("out[i] = x[«floor(s)»]"), r"int\("),
    (op("out[i] = x[«gain»]"), "integer"),
    (op("out[i] = x[«mean(ids[j] for j in range(N))»]"), "integer"),
    (op("out[i] = 1 + «w[i][0]»"), "one pair of brackets"),
    (op("out[i] = w[i, «0:2»]"), "slice"),
    (op("out[i] = w[i, «:»]"), "slice"),
    (op("out[i] = w[«...», i]"), "slice"),
    (op("out[i] = «x[]»"), "syntax"),
    (op("out[i] = 1 + «(x[i] + 1)[0]»"), "only a tensor"),
    (op("out[i] = 1 + «x[i] & 1»"), "integer"),
    (op("out[i] = 1 + «x.shape[0]»"), "only a tensor"),
    (op("out[i] = 1 + «x(i)»"), "square brackets"),
]
REDUCTIONS = [
    (op("out[i] = sum(«[w[i, j] for j in range(M)]»)"), "list comprehension"),
    (op("out[i] = 1 + «sum(w[i, 0])»"), "for"),
    (op("out[i] = sum(v for v in «x»)"), "range"),
    (op("out[i] = sum(w[i, j] for j in «M»)"), "range"),
    (op("out[i] = sum(w[i, j] for j in «range()»)"), "range"),
    (op("out[i] = sum(w[i, j] for j in range(«M / 2»))"), "integer"),
    (op("out[i] = sum(w[i, j] for j in range(«L»))"), "'L'"),
    (op("out[i] = sum(w[j, k] for «j, k in» range(M))"), "one name"),
    (op("out[i] = sum(w[i, j] for j in range(M) «if j > 0 else» 0)"), "syntax"),
    (op("out[i] = 1 + «exp(w[i, j] for j in range(M))»"), "no value"),
    (op("out[i] = 1 + «(w[i, j] for j in range(M))»"), "no value"),
    (op("out[i] = 1 + «summ»(w[i, j] for j in range(M))"), "Did you mean 'sum'"),
    (op("out[i] = 1 + «argmax(w[j, k] for j in range(N) for k in range(M))»"), "one"),
    (op("out[i] = 1 + «sorted(w[j, k] for j in range(N) for k in range(M))»[0]"), "one"),
    (op("out[i] = 1 + «sorted(x[j] for j in range(N))»"), r"\["),
    (op("out[i] = sorted(x[j] for j in range(N))[«0.5»]"), "integer"),
    (op("out[i] = 1 + «range(N)»"), "range"),
]
DEFINITIONS = [
    (op("a[0] = s\n«a[0]» = 2 * s\nout[i] = a[0]"), "overlap"),
    (op("out[0] = s\n«out[i]» = x[i]"), "overlap"),
    (op("a[0, j] = s\n«a[i, 1]» = 2 * s\nout[i] = a[0, 1]"), "overlap"),
    (op("a[0] = s\na[1] = 2 * s\nout[i] = «a[2]»"), "case"),
    (op("«out[0] = s\nout[2]» = 2 * s", LAYOUT.replace("> (N)", "> (3)")), "case"),
    (op("«out[0] = s\nout[1]» = 2 * s"), "case"),
    (op("a[0] = s\n«a[1, j]» = x[j]\nout[i] = a[0]"), "1 subscript above"),
    (op("a[i] = x[i]\n«a[i]» = 2 * x[i]\nout[i] = a[i]"), "overlaps"),
    (op("out[i] = «a[i]»\na[i] = x[i]"), "before it is defined"),
    (op("out[i] = x[i] + «out[i - 1]»"), "before it is defined"),
    (op("«x[i]» = 2 * s\nout[i] = x[i]"), "x is an argument"),
    (op("out[«i + 1»] = x[i]"), "on the left"),
    (op("«out[ids[i]]» = x[i]"), "To scatter"),
    (op("a[i, «i»] = x[i]\nout[i] = a[i, i]"), "i is on the left twice"),
    (op("«out[i] +=» x[i]"), "defined once"),
    (op("«for i in range(N):» out[i] = x[i]"), "assignment"),
    (op("«out[i] = x[i]»", keys="output: Tensor<int64>(out)"), "int"),
    (op("out[i] = x[i] + «b[i]»", "(N), (N) -> (N)", args="Tensor x, Tensor b = None"), "None"),
]
KEYS = [
    (op(layout="«(N), (N, M) -> (N)»"), "has 4"),
    (op(layout="«(N), (N, M), (N), () -> (N), (M)»"), "has 1"),
    (op(layout="«(N), (N, M), (N), ()»"), "arrow"),
    (op(layout="(N), (N, M), (N), () -> («L»)"), "nothing gives the length L"),
    (op(layout="(N), (N, «M + 1»), (N), () -> (N)"), "nothing gives the length M"),
    (op(layout="(N), (N, «x»), (N), () -> (N)"), "x names a length"),
    (op(layout="(N), (N, M), (N), () -> («gain»)"), "gain names a length"),
    (op(layout="(N), (N, M), (N), () -> («N / 2»)"), "integer"),
    (op(keys="pad: {«y»: 0}"), "'y'"),
    (op(keys="pad: {«gain»: 0}"), "'gain'"),
    (op(keys="pad: {x: «reflct»}"), "reflect"),
    (op(keys="pad: {«w: [edge]»}"), " 2"),
    (op(keys="pad: {«ids: 0.5»}"), "no fractions"),
    (op(keys="pad: «0»"), "mapping"),
    (op(keys="orders: «0»"), "1 or 2"),
    (op(keys="orders: «two»"), "1 or 2"),
    (op(keys="dtypes: «[int32]»"), "float"),
    (op(keys="grad:\n    x: x_grad[i] = out_grad[«j»]"), "'j'"),
    (op(keys="grad:\n    x: «w_grad[i]» = out_grad[i]"), "x_grad"),
    (op(keys="grad:\n    w: «w_grad[i]» = out_grad[i]"), " 2"),
    (op(keys="require: |\n    in range: all(ids[j] < «L» for j in range(N))"), "'L'"),
    ("- op: f\n  args: (Tensor x)\n  formula: 1 + «x[0]»\n", "layout"),
    ("- op: f\n  args: (Tensor x)\n  formula: x\n  «pad: {x: 0}»\n", "layout"),
]


def place_of(mark, marked):
    before = marked.replace("«" if mark == "»" else "»", "").partition(mark)[0].split("\n")
    return len(before), len(before[-1]) + 1


def error_of(text):
    with pytest.raises(gs.DefinitionError) as raised:
        sources(text)
    return str(raised.value)


@pytest.mark.parametrize(
    ("marked", "message"),
    [*SUBSCRIPTS, *REDUCTIONS, *DEFINITIONS, *KEYS],
    ids=lambda text: " ".join(re.findall(r".*«.*", text)).strip(),
)
def test_the_caret_is_under_the_mistake(marked, message):
    heading, _, _, *hints = error_of(re.sub("[«»]", "", marked)).splitlines()
    line, column, said = re.fullmatch(r"ops\.yaml:(\d+):(\d+): (.+)", heading).groups()
    assert place_of("«", marked) <= (int(line), int(column)) <= place_of("»", marked), said
    assert re.search(message, " ".join([said, *hints[:1]]))


def test_the_definition_that_these_spoil_is_right():
    assert "def f(" in sources(op())["ops/_ops.py"]


def test_too_many_indices_are_refused():
    indices = ", ".join(f"i{k}" for k in range(60))
    text = op(f"a[{indices}] = s\nout[i] = a[{', '.join('i' * 60)}]")
    assert re.match(r"ops\.yaml:5:\d+: .*\d", error_of(text))


def test_too_deep_reductions_are_refused():
    term = "x[i]"
    for k in range(40):
        term = f"sum({term} for j{k} in range(N))"
    assert re.match(r"ops\.yaml:5:\d+: .*\d", error_of(op(f"out[i] = {term}")))
