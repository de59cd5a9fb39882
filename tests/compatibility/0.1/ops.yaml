# One op of each kind, as release 0.1 took them. Never edit this folder.
- op: scaled_norm
  doc: A formula with a reduction, a chain of functions and a broadcast argument.
  args: (Tensor x, Tensor weight, float eps = 1e-6, int axis = -1)
  formula: |
    scale = rsqrt(mean(x * x) + eps)
    out = tanh(x * scale) * weight

- op: clamped
  args: (Tensor x)
  formula: clip(x, -1, 1)
  grad:
    x: out_grad
  surrogate: true
  inplace: (x -> out)

- op: ema
  args: (Tensor x, Tensor decay, int axis = 0)
  carry:
    h: 0
  formula: |
    h = decay * h + (1 - decay) * x
    out = h

- op: affine
  args: (Tensor x, Tensor w, Tensor b)
  invoke: add(matmul(x, w), b)

- op: running_total
  args: (Tensor x)
  layout: (n) -> (n)
  c: |
    T total = 0;
    for (int64_t i = 0; i < n; i++) out[i] = total += x[i];
  backward: running_total_grad

- backward_op: running_total_grad
  forward: running_total (Tensor x) -> Tensor(out)
  args: (Tensor out_grad)
  output: Tensor(x_grad)
  layout: (n) -> (n)
  c: |
    T total = 0;
    for (int64_t i = n; i-- > 0;) x_grad[i] = total += out_grad[i];

- op: reversed_rows
  args: (Tensor x)
  kernel: {func: "numpy:flipud"}
  backward: reversed_rows_grad

- backward_op: reversed_rows_grad
  forward: reversed_rows (Tensor x) -> Tensor(out)
  args: (Tensor out_grad)
  output: Tensor(x_grad)
  invoke: reversed_rows(out_grad)
