# Activations and normalisations.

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
    shifted = x - max(x)
    out = shifted - log(sum(exp(shifted)))
  grad:
    x: out_grad - exp(out) * sum(out_grad)

- op: layer_norm
  doc: x brought to mean 0 and variance 1 along the axes, then times weight, plus bias.
  args: (Tensor x, Tensor weight = None, Tensor bias = None, float eps = 1e-5, int[] axis = -1)
  formula: |
    centered = x - mean(x)
    normal = centered * rsqrt(mean(centered * centered) + eps)
    scaled = normal if weight is None else normal * weight
    out = scaled if bias is None else scaled + bias

- op: rms_norm
  doc: x divided by its root mean square along the axes, then times weight.
  args: (Tensor x, Tensor weight = None, float eps = 1e-6, int[] axis = -1)
  formula: |
    normal = x * rsqrt(mean(x * x) + eps)
    out = normal if weight is None else normal * weight
