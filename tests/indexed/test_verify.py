"""`gradsmith verify` finds lengths and subscripts for an indexed formula by itself."""

import subprocess
import sys

DEFINITIONS = """
- op: rare_lengths
  args: (Tensor x, Tensor edges, Tensor w)
  layout: (D), (N + 1), (N) -> (N)
  dtypes: [float64]
  require: {x must have three times the length: D == 3 * N and N % 4 == 0}
  formula: out[i] = x[3 * i] * edges[i + 1] + w[i]

- op: segment_means
  args: (Tensor x, Tensor<int64> offsets)
  layout: (R), (S) -> (S - 1)
  dtypes: [float64]
  require: {offsets must cover x: "offsets[0] == 0 and offsets[S - 1] == R"}
  formula: out[s] = mean(x[r]**2 for r in range(offsets[s], offsets[s + 1]))

- op: wrong_for_late_labels
  args: (Tensor x, Tensor<int64> label)
  layout: (V), (N) -> (N)
  dtypes: [float64]
  formula: out[i] = x[label[i]]
  grad:
    x: x_grad[v] = sum(out_grad[i] for i in range(N) if min(label[i], 1) == v)

- op: wrong_for_a_stride
  args: (Tensor x, int stride = 1)
  layout: (L) -> (L // stride)
  dtypes: [float64]
  formula: out[t] = x[stride * t]
  grad:
    x: x_grad[i] = out_grad[i] if i < L // stride else 0

- op: wrong_unless_square
  args: (Tensor x)
  layout: (M, N) -> (M)
  dtypes: [float64]
  formula: out[i] = mean(x[i, j] for j in range(N))
  grad:
    x: x_grad[i, j] = out_grad[i] / M

- op: long
  args: (Tensor x, Tensor y)
  layout: (N), (N) -> ()
  dtypes: [float64]
  formula: x[99] * y[0]

- op: long_with_hints
  args: (Tensor x, Tensor y, Tensor<int64> at)
  layout: (N), (M), () -> ()
  dtypes: [float64]
  formula: x[69] * y[at - 500]
  verify:
    shapes: {x: [70]}
    ranges: {at: [500, 502]}
"""


def test_each_op_gets_the_right_verdict(tmp_path):
    (tmp_path / "ops.yaml").write_text(DEFINITIONS)
    for arguments in (["generate", "ops.yaml", "--out", "checked"], ["verify", "checked"]):
        command = [sys.executable, "-m", "gradsmith_cli", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert not done.stderr
    lines = done.stdout.splitlines()[:-1]
    assert {line[12:].partition(":")[0]: line[:12].strip() for line in lines} == {
        "rare_lengths": "ok",
        "segment_means": "ok",
        "wrong_for_late_labels": "FAILED",
        "wrong_for_a_stride": "FAILED",
        "wrong_unless_square": "FAILED",
        "long": "not checked",
        "long_with_hints": "ok",
    }
    assert "IndexError: long: " in done.stdout
