# More formulas for the ops suite, with the operands of ops.yaml.
- op: gated_gelu
  args: (Tensor x, Tensor y)
  formula: 0.5 * x * (1 + tanh(0.79788456 * (x + 0.044715 * x**3))) * y

- op: hardswish
  args: (Tensor x)
  formula: x * clip(x + 3, 0, 6) / 6

- op: celu
  args: (Tensor x, Tensor alpha)
  formula: where(x > 0, x, alpha * expm1(x / alpha))

- op: squared_relu
  args: (Tensor x, Tensor bias)
  formula: relu(x + bias)**2

- op: dynamic_tanh
  args: (Tensor x, Tensor alpha, Tensor weight, Tensor bias)
  formula: weight * tanh(alpha * x) + bias

- op: logistic_loss
  args: (Tensor x, Tensor y)
  formula: softplus(x) - x * sigmoid(y)

- op: gaussian_nll
  args: (Tensor x, Tensor y, Tensor alpha)
  formula: 0.5 * ((x - y) / alpha)**2 + log(alpha)

- op: huber_loss
  args: (Tensor x, Tensor y)
  formula: |
    gap = abs(x - y)
    out = mean(where(gap < 1, 0.5 * gap * gap, gap - 0.5))

- op: unit_norm
  args: (Tensor x, float eps = 1e-12)
  formula: x / sqrt(sum(x * x) + eps)

- op: residual_rms_norm
  args: (Tensor x, Tensor y, Tensor weight, float eps = 1e-6)
  formula: |
    z = x + y
    out = z * rsqrt(mean(z * z) + eps) * weight

- op: log_softmax
  args: (Tensor x)
  formula: |
    shifted = x - detach(max(x))
    out = shifted - log(sum(exp(shifted)))

- op: soft_cross_entropy
  args: (Tensor x, Tensor y)
  formula: |
    shifted = x - detach(max(x))
    weights = exp(y - detach(max(y)))
    out = log(sum(exp(shifted))) - sum(weights * shifted) / sum(weights)
