"""Each backward entry is checked against its forward op."""

import pytest

import gradsmith as gs

GOOD = """\
- op: mix
  args: (Tensor x, Tensor[] rest, float rate, str mode)
  kernel: {func: mix}
  backward: mix_grad
- backward_op: mix_grad
  forward: mix (Tensor x, Tensor[] rest, float rate, str mode) -> Tensor(out)
  args: (Tensor x, Tensor out, Tensor out_grad, float rate)
  output: Tensor(x_grad), Tensor[](rest_grad)
  kernel: {func: mix_grad}
"""

# The line to edit, the edit, and what the message must say.
FAULTS = [
    (4, "mix_grad", "mix_gard", "Did you mean 'mix_grad'"),
    (4, "mix_grad", "mix", "not defined"),
    (6, "mix (", "other (", "backward of mix, not of other"),
    (6, ", str mode", "", "has 4 arguments"),
    (6, "Tensor(out)", "Tensor(out), Tensor(more)", "has 1 output"),
    (6, "Tensor[] rest", "Tensor rest", "Tensor[] in mix"),
    (6, "float rate", "Tensor rate", "float in mix"),
    (6, "str mode", "int mode", "str in mix"),
    (6, "Tensor(out)", "Tensor[](out)", "Tensor in mix"),
    (6, " -> Tensor(out)", "", "cannot read"),
    (7, "Tensor out,", "Tensor ouy,", "Did you mean 'out'"),
    (7, "Tensor out_grad", "Tensor[] out_grad", "Tensor in mix"),
    (7, "Tensor x", "Tensor<int64> x", "Tensor in mix"),
    (7, "float rate", "str rate", "float in mix"),
    (7, "float rate", "float speed", "'speed' is not an argument"),
    (8, "x_grad", "y_grad", "not the gradient of a tensor argument"),
    (8, "x_grad", "rate_grad", "not the gradient of a tensor argument"),
    (8, "Tensor[](rest_grad)", "Tensor(rest_grad)", "Tensor[] in mix"),
    (8, "Tensor[](rest_grad)", "Tensor(x_grad)", "used twice"),
]


def problems(text):
    with pytest.raises(gs.DefinitionError) as caught:
        gs.define_ops(text)
    return caught.value.problems


def test_the_node_wraps_what_the_entry_names():
    assert gs.define_ops(GOOD).nodes.GradNodeMixMid.tensor_wrapper_names == ("x", "out")


@pytest.mark.parametrize(("line", "old", "new", "message"), FAULTS)
def test_a_mismatch_is_reported_on_its_line(line, old, new, message):
    lines = GOOD.splitlines()
    lines[line - 1] = lines[line - 1].replace(old, new)
    (problem,) = problems("\n".join(lines))
    assert message in str(problem)
    assert problem.place.line == line


def test_an_entry_must_take_some_outputs_gradient():
    (problem,) = problems(GOOD.replace("Tensor out_grad, ", ""))
    assert "out_grad" in problem.message


def test_an_entry_cannot_be_its_own_backward():
    (problem,) = problems(GOOD + "  backward: mix_grad\n")
    assert "backward of mix_grad, not of mix" in problem.message


@pytest.mark.parametrize("key", ["optional", "no_need_buffer", "intermediate"])
def test_a_key_must_name_something_of_the_entry(key):
    (problem,) = problems(GOOD + f"  {key}: nothing\n")
    assert problem.place.line == 10
    assert "'nothing' is not" in problem.message


def test_faults_of_two_entries_come_in_one_run():
    broken = GOOD.replace("Tensor out,", "Tensor ouy,")
    assert [p.place.line for p in problems(broken + broken.replace("mix", "blend"))] == [7, 16]


def test_a_formula_cannot_read_the_values_of_a_tensor_that_is_not_kept():
    (problem,) = problems("""
        - {op: f, args: (Tensor x), invoke: x * x, backward: f_grad}
        - backward_op: f_grad
          forward: f (Tensor x) -> Tensor(out)
          args: (Tensor x, Tensor out_grad)
          output: Tensor(x_grad)
          no_need_buffer: x
          formula: 2 * x * out_grad
    """)
    assert "no_need_buffer" in str(problem)
