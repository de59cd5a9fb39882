"""`picked_by`: a backward entry that gives the gradient of only the picked elements."""

import pytest

import gradsmith as gs

DEFINITION = """
- op: rows
  args: (Tensor x, Tensor<int64> ids, int axis = 0)
  {body}
  backward: rows_grad
- backward_op: rows_grad
  forward: rows (Tensor x, Tensor<int64> ids, int axis) -> Tensor(out)
  args: (Tensor<int64> ids, Tensor out_grad, int axis)
  output: Tensor(x_grad)
  picked_by: {pick}
  invoke: 2 * out_grad
"""
KERNEL = 'kernel: {func: "numpy:take"}'


def test_the_gradient_is_zero_elsewhere_and_repeats_add_up():
    ops = gs.define_ops(DEFINITION.format(body=KERNEL, pick="take"))
    x = gs.tensor([1.0, 2, 3], requires_grad=True)
    ops.rows(x, [2, 0, 2]).sum().backward()
    assert x.grad.tolist() == [2, 0, 4]


@pytest.mark.parametrize(
    ("body", "pick", "words"),
    [
        (KERNEL, "gather", "cannot be picked by gather"),
        (KERNEL, "slice", r"cannot be picked by slice \(Tensor<int64>, int\)"),
        ("invoke: take(x, ids, axis)", "take", "an op that has a `kernel`"),
    ],
)
def test_misuses(body, pick, words):
    with pytest.raises(gs.DefinitionError, match=words):
        gs.define_ops(DEFINITION.format(body=body, pick=pick))


@pytest.mark.parametrize("name", ["x", "ids"])
def test_what_is_picked_and_its_indices_must_be_there(name):
    definition = DEFINITION.format(body=f"{KERNEL}\n  optional: {name}", pick="take")
    with pytest.raises(gs.DefinitionError, match=f"{name} cannot be optional"):
        gs.define_ops(definition)


def _with_gradient(body):
    return gs.define_ops(
        DEFINITION.format(body=KERNEL, pick="take").replace("2 * out_grad", body)
    ).rows


@pytest.mark.parametrize(
    ("body", "words"),
    [("out_grad.T", r"gave a gradient of shape \(2, 3\)"), ("None", "gives no gradient")],
)
def test_a_gradient_that_does_not_fit_the_picked_elements(body, words):
    x = gs.ones((4, 2), requires_grad=True)
    with pytest.raises(gs.GradError, match=words):
        _with_gradient(body)(x, [2, 0, 2]).sum().backward()


def test_the_gradient_has_the_dtype_of_the_input():
    x = gs.tensor([1.0, 2, 3], dtype="float32", requires_grad=True)
    rows = _with_gradient("astype(out_grad, 'float64')")
    (grad,) = gs.grad(rows(x, [2, 0, 2]).sum(), [x])
    assert grad.dtype == "float32" and grad.tolist() == [1, 0, 2]
