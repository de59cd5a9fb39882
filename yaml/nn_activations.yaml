# Activations.

- op: leaky_relu
  doc: x where it is positive, else negative_slope times x.
  args: (Tensor x, float negative_slope = 0.01)
  formula: x if x > 0 else negative_slope * x

- op: silu
  doc: x times sigmoid(x).
  args: (Tensor x)
  formula: x * sigmoid(x)

- op: gelu
  doc: x times the normal distribution function of x; approximate is "none" or "tanh".
  args: (Tensor x, str approximate = "none")
  require:
    approximate must be none or tanh: approximate in ("none", "tanh")
  invoke: _gelu(x) if approximate == "none" else _gelu_tanh(x)

- op: _gelu
  args: (Tensor x)
  formula: 0.5 * x * (1 + erf(0.7071067811865476 * x))

- op: _gelu_tanh
  args: (Tensor x)
  formula: |
    # (1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel for negative u.
    out = x * sigmoid(1.5957691216057308 * x * (1 + 0.044715 * x * x))

- op: softmax
  doc: exp(x), scaled to sum to 1 along the axis.
  args: (Tensor x, int axis = -1)
  formula: |
    powers = exp(x - max(x))
    out = powers * (1 / sum(powers))
  grad:
    x: out * (out_grad - sum(out_grad * out))

- op: log_softmax
  doc: The logarithm of softmax, without overflow.
  args: (Tensor x, int axis = -1)
  formula: |
    top = max(x)
    ties = sum(x == top)
    # The sum without the 1 of the largest term, which would round the small ones away.
    rest = sum(0 if x == top else exp(x - top)) + (ties - 1)
    # One logit of inf takes all. Several, or nothing but -inf, have no limit and give NaN.
    total = log1p(rest) + (0 if top == inf and ties == 1 else top - top)
    out = (0 if x == top else x - top) - total
  # At most one element is above -0.5, and 1 - exp(out) would cancel there. A slice of NaN whose
  # gradient is 0, as an ignored row has, passes 0 on.
  grad:
    x: >-
      out_grad - exp(out) * sum(out_grad) if out <= -0.5
      else out_grad - sum(out_grad) - (
      expm1(sum(0 if out <= -0.5 else out)) * sum(out_grad)
      if sum(out_grad) != 0 or sum(0 if out <= -0.5 else out) <= 0 else 0)
