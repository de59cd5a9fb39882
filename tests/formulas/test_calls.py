"""Formulas that call other ops, which are inlined."""

import math
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradsmith as gs
from gradsmith_codegen.explain import explain
from gradsmith_codegen.plan import plan_package
from support import called_ops
from support.called_ops import CALLEES, POINT, of_one_vector
from support.definitions import entry, sources

MORE = """
- op: guarded
  args: (Tensor x, Tensor y = None)
  dtypes: [float64]
  formula: sum(steep(sqrt(x), y)**2 if x > 0 and not isnan(x) else 0)

- op: running
  args: (Tensor x)
  dtypes: [float64]
  carry: {h: 0}
  formula: |
    h = steep(h + x)**2
    out = h
"""


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops(called_ops.DEFINITIONS + MORE)


def plan(text):
    return plan_package([("ops.yaml", text)])


def test_standard_ops_have_their_values_and_true_gradients(ops):
    x, y = POINT[:2], POINT[1:3]
    gelu = y * np.array([1 + math.erf(v / math.sqrt(2)) for v in y]) / 2
    u = x * x
    tanh_gelu = u * (1 + np.tanh(math.sqrt(2 / math.pi) * (u + 0.044715 * u**3))) / 2
    expected = x / (1 + np.exp(-x)) * gelu + tanh_gelu * np.where(y > 0, y, y / 4)
    assert_allclose(ops.standard(x, y), expected, rtol=1e-13)
    leaves = [gs.tensor(v, requires_grad=True) for v in (x, y)]
    assert gs.gradcheck(ops.standard, leaves)
    assert gs.gradgradcheck(ops.standard, leaves)
    assert type(ops.standard(*leaves).grad_fn).__name__ == "GradNodeStandardMid"


TRANSFORMS = {
    "value": lambda f: f,
    "gradient": gs.jacobian,
    "tangent": lambda f: lambda p: gs.jvp(f, p, p + 1)[1],
    "second": gs.hessian,
    "third": lambda f: gs.jacobian(gs.hessian(f)),
    "tangent of second": lambda f: lambda p: gs.jvp(gs.hessian(f), p, p + 1)[1],
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_an_authored_gradient_holds_in_every_mode_and_order(ops, transform):
    inlined, apart = (transform(of_one_vector(op))(POINT) for op in (ops.nested, ops.nested_apart))
    assert_allclose(inlined, apart, rtol=1e-11)


def test_it_holds_in_a_recurrence(ops):
    def by_steps(x):
        h = total = 0
        for item in x:
            h = ops.steep(h + item) ** 2
            total = total + h
        return total

    for transform in (gs.jacobian, gs.hessian):
        found = transform(lambda x: ops.running(x).sum())(POINT)
        assert_allclose(found, transform(by_steps)(POINT), rtol=1e-11)


@pytest.mark.parametrize("y", [None, 1.5])
def test_an_optional_argument_is_passed_on_and_an_untaken_call_adds_nothing(ops, y):
    def apart(x):
        return ops.steep(gs.sqrt(x[1]), y) ** 2

    for transform in TRANSFORMS.values():
        found = transform(lambda x: ops.guarded(x, y))(np.array([-1.0, 2]))
        assert_allclose(found, transform(apart)(np.array([-1.0, 2])), rtol=1e-11)


def test_a_gradient_that_is_not_linear_sees_each_call_apart_and_has_no_forward_mode(ops):
    x = gs.tensor([1.0, 2.0], requires_grad=True)
    ops.twice(x, [0.5, -3]).sum().backward()
    assert_array_equal(x.grad, [1.5, 0])
    with pytest.raises(gs.GradError, match="forward mode"):
        gs.jvp(of_one_vector(ops.twice), POINT, POINT)


def test_a_requirement_on_an_attribute_goes_to_the_caller(ops):
    with pytest.raises(ValueError, match="nested: steep: by must be positive"):
        ops.nested(1.0, 1.0, gain=-1)
    outer = entry("nested(x, y, 2 - 3)") + called_ops.DEFINITIONS
    with pytest.raises(gs.DefinitionError, match=r"5:5: steep: by must be positive"):
        plan(outer)


def test_only_the_tensors_that_reach_a_surrogate_are_surrogates():
    ops = plan(entry("steep(2 * x, y)") + entry("f(y, x)", name="g") + CALLEES).ops
    assert (ops["f"].surrogates, ops["g"].surrogates) == ({"x"}, {"y"})


def test_functions_come_first_and_then_the_packages_own_ops():
    def value(text):
        return plan(text).ops["f"].formula.formula.outputs[0].expression

    own = entry("x + 1", args="Tensor x", name="exp") + entry("x - y", name="square")
    assert value(entry("square(y=exp(x), x=y)") + own) is value(entry("y - exp(x)"))


def test_explain_writes_the_call_out():
    text = explain(plan(entry("clipped(x) * y") + CALLEES), "f", with_c=False)
    assert "x_grad = clip(out_grad * y, -1, 1)\n    y_grad = out_grad * x\n" in text


OTHERS = """
- {op: in_c, args: (Tensor x), layout: () -> (), c: "*out = *x;"}
- {op: in_python, args: (Tensor x), kernel: {func: anything}}
- {op: pair, args: (Tensor x), output: "Tensor(a), Tensor(b)", formula: "a, b = x, x"}
- {op: recurs, args: (Tensor x), carry: {out: 0}, formula: out + x}
- {op: indexed, args: (Tensor x), layout: () -> (), formula: x}
- {op: rounds, args: (Tensor x), output: Tensor<int64>(out), formula: x}
- {op: times, args: "(Tensor x, int n)", formula: x * n}
- {op: flat, args: (Tensor x), require: {x must be flat: x.ndim == 1}, formula: x}
- {op: sliced, args: (Tensor x), invoke: "square(x[1:])"}
- {op: picks, args: "(Tensor x, bool first)", invoke: square(x) if first else silu(x)}
- {op: by_entry, args: (Tensor x), formula: x, backward: by_entry_grad}
- backward_op: by_entry_grad
  forward: by_entry (Tensor x) -> Tensor(out)
  args: (Tensor out_grad)
  output: Tensor(x_grad)
  invoke: out_grad
"""
# § marks where the caret belongs.
REFUSED = {
    "1 + §softmax(x)": "cannot call softmax, which reduces",
    "§in_c(x)": "has a C body",
    "§in_python(x)": "has a Python kernel",
    "§pair(x)": "has several outputs",
    "§recurs(x)": "is a recurrence",
    "§indexed(x)": "has a layout",
    "§rounds(x)": "gives integers",
    "§by_entry(x)": "has a `backward` entry",
    "§sliced(x)": "does more than pick",
    "§picks(x, p > 0)": "chooses by `first`, and that is not constant",
    "§f(x, y, p)": "cycle: f -> f",
    "§flat(x)": "cannot make sure of this: flat: x must be flat",
    "§steep(x, by=1 - p)": "cannot make sure of this: steep: by must be positive",
    "§gelu(x, 'fast')": "gelu: approximate must be none or tanh",
    "gelu(x, §p)": "approximate must be a constant",
    "§gelu(x, 1)": "approximate of gelu is str, not a number",
    "§silu()": "silu also needs x",
    "silu(x, §y)": "too many arguments for silu",
    "silu(x, §y=1)": "silu cannot take y here",
    "§silu(None)": "x of silu cannot be None",
    "§silu('x')": "x of silu must be a number",
    "§leaky_relu(x, y)": "is an attribute, so it cannot take a gradient",
    "§times(x, 0.5)": "n of times must be an integer",
    "leaky_relu(x, §q)": "unknown name 'q'",
    "§_gelu(x)": "unknown function '_gelu'",
    "§leaky_rleu(x)": "Did you mean 'leaky_relu'",
}


@pytest.mark.parametrize(("marked", "message"), REFUSED.items())
def test_a_call_that_cannot_be_inlined_is_a_located_error(marked, message):
    caller = entry(marked.replace("§", ""), args="Tensor x, Tensor y, float p")
    with pytest.raises(gs.DefinitionError, match=re.escape(message)) as caught:
        plan(caller + OTHERS + CALLEES)
    (problem,) = caught.value.problems
    assert (problem.place.line, problem.place.column) == (5, 5 + marked.index("§"))


def test_a_cycle_and_a_faulty_callee_are_each_reported_once():
    cycle = entry("g(x, y)") + entry("h(x, y)", name="g") + entry("f(x, y)", name="h")
    for text, message in (
        (cycle, "f -> g -> h -> f"),
        (entry("g(x, y)") + entry("z", name="g"), "unknown name 'z'"),
        (entry("g(x, y)") + entry("x", args="Tensr x", name="g"), "Tensr"),
    ):
        with pytest.raises(gs.DefinitionError, match=message) as caught:
            plan(text)
        assert len(caught.value.problems) == 1


def test_integer_ops_can_call_only_ops_that_take_integers():
    text = "- {{op: f, args: (Tensor x), dtypes: [int32], formula: {}(x)}}"
    assert sources(text.format("square"))
    with pytest.raises(gs.DefinitionError, match="silu needs a float dtype"):
        plan(text.format("silu"))


def chain(length, body):
    links = (entry(body.format(f"f{k + 1}"), args="Tensor x", name=f"f{k}") for k in range(length))
    return "".join(links) + entry("sin(x)", args="Tensor x", name=f"f{length}")


def test_calls_may_nest_deeper_than_pythons_stack_but_not_grow_without_end():
    assert len(plan(chain(400, "{0}(x)")).ops) == 401
    with pytest.raises(gs.DefinitionError, match="more than 2,000 operations"):
        plan(chain(60, "{0}({0}(x))"))
