import numpy as np
import pytest

from gradsmith_cli.cli import main

DEFINITIONS = """
- op: snake
  args: (Tensor x, Tensor alpha)
  formula: x + sin(alpha * x)**2 / alpha

- op: rms_norm
  args: (Tensor x, Tensor weight, Tensor bias, float eps = 1e-6)
  formula: x * rsqrt(mean(x * x) + eps) * weight + bias

- op: affine
  args: (Tensor x, Tensor w, Tensor b)
  invoke: add(matmul(x, w), b)

- op: doubled
  args: (Tensor x)
  layout: () -> ()
  c: out[0] = 2 * x[0];
  backward: doubled_grad

- backward_op: doubled_grad
  forward: doubled (Tensor x) -> Tensor(out)
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  no_need_buffer: x
  invoke: 2 * out_grad
"""


@pytest.fixture
def explain(tmp_path, capsys):
    (tmp_path / "ops.yaml").write_text(DEFINITIONS)

    def run(*arguments):
        assert main(["explain", str(tmp_path / "ops.yaml"), *arguments]) == 0
        return capsys.readouterr().out

    return run


def section(text, title):
    found = next(part for part in text.split("\n\n") if part.startswith(title))
    return [line.strip() for line in found.splitlines()[1:]]


def test_the_printed_gradient_is_the_real_one(explain):
    x, alpha = 0.3, 1.7
    scope = {"x": x, "alpha": alpha, "out_grad": 1.0, "sin": np.sin, "cos": np.cos, "pow": pow}
    exec("\n".join(section(explain("snake"), "Gradient")), scope)
    assert scope["x_grad"] == pytest.approx(1 + np.sin(2 * alpha * x))
    by_alpha = x * np.sin(2 * alpha * x) / alpha - np.sin(alpha * x) ** 2 / alpha**2
    assert scope["alpha_grad"] == pytest.approx(by_alpha)


def test_it_says_what_is_saved_and_why(explain):
    assert section(explain("rms_norm"), "Saved by GradNodeRmsNormMid") == [
        "x: an input, read for x_grad and weight_grad",
        "weight: an input, read for x_grad",
        "sum_1: a sum for each slice, which saves a pass for x_grad and weight_grad",
        "bias: only the shape",
    ]


def test_it_lists_the_passes(explain):
    passes = section(explain("rms_norm"), "Forward passes")
    assert [line.split(":")[0] for line in passes] == [
        "1. for each element",
        "2. for each slice",
        "3. for each element",
    ]


def test_c_is_printed_only_on_request(explain):
    assert "gs_sin(" not in explain("snake")
    assert "gs_sin(alpha * x)" in explain("snake", "--c")


def test_other_bodies(explain):
    assert "no node of its own" in explain("affine")
    text = explain("doubled", "--c")
    assert section(text, "Saved") == ["x: only the shape, being no_need_buffer"]
    assert "static inline void gs_slice(" in text


def test_an_unknown_op_gets_a_suggestion(tmp_path, capsys):
    (tmp_path / "ops.yaml").write_text(DEFINITIONS)
    assert main(["explain", str(tmp_path / "ops.yaml"), "snak"]) == 2
    assert "Did you mean 'snake'?" in capsys.readouterr().err
