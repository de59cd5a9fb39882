"""Suggestions and warnings about the text of a formula."""

import pytest

from gradsmith_codegen.diagnostics import DefinitionError
from gradsmith_codegen.plan import plan_package
from support.definitions import entry


def suggestion(formula):
    with pytest.raises(DefinitionError) as caught:
        plan_package([("ops.yaml", entry(formula))])
    return caught.value.problems[0].suggestion


def warnings_of(formula):
    return plan_package([("ops.yaml", entry(formula))]).warnings


OTHER_FUNCTIONS = """
    erfcx rrelu selu elu relu6 cot sech exp2 cbrt logit softsign logaddexp2 logsigmoid dsigmoid
    cumsum fmax nanmean median fmod
"""


@pytest.mark.parametrize("name", OTHER_FUNCTIONS.split())
def test_another_function_is_not_taken_for_a_typo(name):
    assert suggestion(f"{name}(x)").startswith("A formula calls the functions of its language")


@pytest.mark.parametrize("name", ["phi", "int", "ee"])
def test_another_name_is_not_taken_for_a_constant(name):
    assert suggestion(f"x * {name}") == "Declare it in `args`."


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("sqtr", "sqrt"),
        ("tanhh", "tanh"),
        ("sigmod", "sigmoid"),
        ("maximun", "maximum"),
        ("ReLU", "relu"),
        ("soft_plus", "softplus"),
        ("arcsinh", "asinh"),
        ("clamp", "clip"),
        ("stop_gradient", "detach"),
    ],
)
def test_typos_and_synonyms_get_a_suggestion(written, meant):
    assert suggestion(f"{written}(x)") == f"Did you mean {meant!r}?"


@pytest.mark.parametrize(
    "formula",
    ["min(sum((x - y)**2))", "max(sqrt(mean(x)) + 1)", "mean(max(x) - min(y))", "sum(sum(x))"],
)
def test_reducing_what_is_reduced_is_warned_of(formula):
    (warning,) = warnings_of(formula)
    assert f"{formula.partition('(')[0]} has nothing left to reduce" in warning.message
    assert (warning.place.line, warning.place.column) == (5, 5)


@pytest.mark.parametrize("formula", ["max(x - mean(x))", "sum(x) / sum(1)"])
def test_other_reductions_are_not_warned_of(formula):
    assert not warnings_of(formula)
