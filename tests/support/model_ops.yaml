- op: scaled_norm
  args: (Tensor x, Tensor weight, float eps = 1e-5)
  require:
    eps must be positive: eps > 0
  formula: x / sqrt(mean(x * x) + eps) * weight

- op: attend
  args: (Tensor x, Tensor weight, float eps = 1e-5)
  layout: (N, D), (D) -> (N, D)
  formula: |
    s[i, j] = sum(x[i, d] * weight[d] * x[j, d] for d in range(D)) / sqrt(D + eps)
    z[i] = logsumexp(s[i, j] for j in range(i + 1))
    out[i, d] = sum(exp(s[i, j] - z[i]) * x[j, d] for j in range(i + 1))

- op: smooth
  args: (Tensor x, Tensor weight, float eps = 1e-5, int axis = -2)
  carry: {h: 0}
  formula: |
    h = 0.5 * weight * h + x + eps
    out = h

- op: peak
  args: (Tensor x, Tensor weight)
  output: Tensor(scaled), Tensor(top)
  formula: |
    scaled = x * weight
    top = max(scaled)

- op: log_total
  args: (Tensor x, Tensor weight)
  layout: (D), (D) -> ()
  formula: logsumexp(x[d] * weight[d] for d in range(D))

- op: rounded
  args: (Tensor x, int steps = 1)
  formula: round(x * steps) / steps
  grad: {x: 3 * out_grad}
  surrogate: true

- op: picked
  args: (Tensor x, Tensor<int64> place)
  layout: (D), () -> ()
  formula: x[place]

- op: noisy
  args: (Tensor x, Tensor<int64> seed)
  formula: x * uniform(seed)

- op: noisy_rows
  args: (Tensor x, Tensor<int64> seed)
  layout: (D), () -> (D)
  formula: out[d] = x[d] * uniform(seed)

- op: ranked
  args: (Tensor x, int shift = 2)
  layout: (D) -> (D)
  formula: |
    order[i] = argsort(x[d] for d in range(D))[i]
    out[i] = x[order[i]] * (shift << i)

- op: ramped
  args: (Tensor x)
  invoke: scaled_norm(x + arange(x.shape[-1]), ones(x.shape[-1:], x.dtype))

- op: doubled
  args: (Tensor x)
  layout: (n) -> (n)
  c: for (int64_t i = 0; i < n; i++) out[i] = 2 * x[i];
  backward: doubled_grad
  surrogate: true

# It mixes the batch, so a device's own part would not do.
- backward_op: doubled_grad
  forward: doubled (Tensor x) -> Tensor(out)
  args: (Tensor out_grad)
  output: Tensor(x_grad)
  invoke: 2 * out_grad - mean(out_grad)

- op: clipped_slope
  args: (Tensor x)
  invoke: x * x
  backward: clipped_slope_grad
  surrogate: true

- backward_op: clipped_slope_grad
  forward: clipped_slope (Tensor x) -> Tensor(out)
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  invoke: out_grad * tanh(x)
