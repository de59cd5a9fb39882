import subprocess
import sys

import pytest

DEFINITIONS = """
- op: right
  args: (Tensor x, Tensor alpha)
  formula: x + sin(alpha * x)**2 / alpha

- op: three_percent_off
  args: (Tensor x)
  formula: sin(x)
  grad:
    x: 1.03 * cos(x) * out_grad

- op: tiny_and_three_percent_off
  args: (Tensor x)
  formula: 1e-12 * exp(x)
  grad:
    x: 0.97 * out * out_grad

- op: wrong_below_zero
  args: (Tensor x)
  formula: abs(x)
  grad:
    x: out_grad

- op: wrong_second_derivative
  args: (Tensor x)
  formula: x * x
  grad:
    x: 2 * detach(x) * out_grad

- op: wrong_along_the_first_dim
  args: (Tensor x, int dim = -1)
  formula: x * sum(x)
  grad:
    x: out_grad * sum(x) + sum(out_grad * x) * (1 if sum(1) == 4 else 2)

- op: wrong_when_flag_is_set
  args: (Tensor x, bool twice = false)
  formula: 2 * x if twice else x
  grad:
    x: out_grad

- op: wrong_unless_the_factor_is_one
  args: (Tensor x, float k = 1)
  formula: sin(k * x)
  grad:
    x: cos(k * x) * out_grad

- op: separate_domains
  args: (Tensor above_four, Tensor negative)
  formula: sqrt(above_four - 4) * log(-negative)

- op: narrow_domain
  args: (Tensor x)
  formula: sqrt((x - 41) * (41.5 - x))

- op: narrow_domain_with_hint
  args: (Tensor x)
  formula: sqrt((x - 41) * (41.5 - x))
  verify:
    ranges: {x: [41.1, 41.4]}

- op: marked_surrogate
  args: (Tensor x)
  formula: round(x)
  grad:
    x: out_grad
  surrogate: true

- op: unmarked_surrogate
  args: (Tensor x)
  formula: round(x)
  grad:
    x: out_grad

- op: surrogate_with_a_wrong_neighbour
  args: (Tensor x, Tensor y)
  formula: round(x) + y
  grad:
    x: out_grad
    y: 1.03 * out_grad
  surrogate: x

- op: single_precision_off
  args: (Tensor x)
  dtypes: [float32]
  formula: sin(x)
  grad:
    x: 1.03 * cos(x) * out_grad

- op: single_precision
  args: (Tensor x)
  dtypes: [float32]
  formula: x * tanh(x)

- op: positive
  args: (Tensor x)
  formula: x > 0

- op: only_first_order
  args: (Tensor x)
  layout: (n) -> (n)
  c: |
    T total = 0;
    for (int64_t i = 0; i < n; i++) out[i] = total += x[i];
  backward: only_first_order_grad

- backward_op: only_first_order_grad
  forward: only_first_order (Tensor x) -> Tensor(out)
  args: (Tensor out_grad)
  output: Tensor(x_grad)
  layout: (n) -> (n)
  c: |
    T total = 0;
    for (int64_t i = n; i-- > 0;) x_grad[i] = total += out_grad[i];

- op: clips_on_purpose
  args: (Tensor x)
  formula: x * 1
  grad:
    x: clip(out_grad, -0.1, 0.1)
  surrogate: true

- op: needs_binding
  args: (Tensor x)
  kernel: {func: triple}
  backward: needs_binding_grad

- backward_op: needs_binding_grad
  forward: needs_binding (Tensor x) -> Tensor(out)
  args: (Tensor out_grad)
  output: Tensor(x_grad)
  invoke: 3 * out_grad
"""


def gradsmith(folder, *arguments):
    command = [sys.executable, "-m", "gradsmith_cli", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verify")
    (folder / "ops.yaml").write_text(DEFINITIONS)
    done = gradsmith(folder, "generate", "ops.yaml", "--out", "checked_ops")
    assert done.returncode == 0, done.stderr
    return folder


def test_each_op_gets_the_right_verdict(project):
    done = gradsmith(project, "verify", "checked_ops")
    *lines, summary = done.stdout.splitlines()
    verdicts = {line[12:].partition(":")[0]: (line[:12].strip(), line) for line in lines}
    expected = {
        "right": ("ok", ""),
        "three_percent_off": ("FAILED", "the gradient of x is"),
        "tiny_and_three_percent_off": ("FAILED", "the gradient of x is"),
        "wrong_below_zero": ("FAILED", "where x = -"),
        "wrong_second_derivative": ("FAILED", "second derivative by x"),
        "wrong_along_the_first_dim": ("FAILED", "the gradient of x is"),
        "wrong_when_flag_is_set": ("FAILED", "the gradient of x is"),
        "wrong_unless_the_factor_is_one": ("FAILED", "the gradient of x is"),
        "separate_domains": ("ok", ""),
        "narrow_domain": ("not checked", "hints under `verify`"),
        "narrow_domain_with_hint": ("ok", ""),
        "marked_surrogate": ("ok", "surrogate gradient for x"),
        "unmarked_surrogate": ("FAILED", "mark it `surrogate`"),
        "surrogate_with_a_wrong_neighbour": ("FAILED", "the gradient of y is"),
        "single_precision_off": ("FAILED", "the gradient of x is"),
        "single_precision": ("ok", ""),
        "positive": ("no gradient", ""),
        "only_first_order": ("not checked", "the first derivative is right, but"),
        "clips_on_purpose": ("ok", "surrogate gradient for x"),
        "needs_binding": ("not checked", "'triple', which is not bound"),
    }
    assert {op: verdict[0] for op, verdict in verdicts.items()} == {
        op: outcome for op, (outcome, _) in expected.items()
    }
    for op, (_, words) in expected.items():
        assert words in verdicts[op][1]
    assert summary == "6 ok, 10 failed, 3 not checked, 1 without a gradient."
    assert done.returncode == 1


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["--op", "right"], 0),
        (["--op", "three_percent_off"], 1),
        (["--op", "narrow_domain"], 0),
        (["--op", "narrow_domain", "--strict"], 1),
        (["--op", "rihgt"], 2),
    ],
)
def test_exit_status(project, arguments, status):
    assert gradsmith(project, "verify", "checked_ops", *arguments).returncode == status


def test_a_setup_module_binds_kernels(project):
    (project / "binding.py").write_text(
        "import checked_ops\nchecked_ops.bind_kernel('triple', lambda x: 3 * x)\n"
    )
    done = gradsmith(
        project, "verify", "checked_ops", "--op", "needs_binding", "--setup", "binding"
    )
    assert done.stdout.splitlines()[0].split() == ["ok", "needs_binding"]


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("True", "gradient of x changes under create_graph."),
        ("not all(wanted)", "gradient of x changes under create_graph, with gradients only for x"),
    ],
)
def test_a_recorded_gradient_is_held_to_the_fused_one(project, condition, words):
    module = f"spoiling_{len(condition)}"
    (project / f"{module}.py").write_text(f"""
import checked_ops
node = checked_ops.nodes.GradNodeRightMid
right = node.backward_with_graph
def wrong(self, grads, wanted):
    return right(self, [grads[0] * 0] if {condition} else grads, wanted)
node.backward_with_graph = wrong
""")
    done = gradsmith(project, "verify", "checked_ops", "--op", "right", "--setup", module)
    assert done.returncode == 1 and words in done.stdout


def test_a_folder_that_is_no_package_is_refused(tmp_path):
    done = gradsmith(tmp_path, "verify", ".")
    assert done.returncode == 2
    assert "not a generated package" in done.stderr
