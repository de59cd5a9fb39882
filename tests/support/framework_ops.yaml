# One op of each kind that other frameworks must run. framework_cases.py has their references.
- op: snake
  args: (Tensor x, Tensor alpha)
  formula: x + sin(alpha * x)**2 / alpha

- op: normed
  args: (Tensor x, Tensor weight = None, float eps = 1e-6, int[] axis = None, bool keepdims = false)
  output: Tensor(out), Tensor(total)
  formula: |
    scaled = x * rsqrt(mean(x * x) + eps)
    out = scaled if weight is None else scaled * weight
    total = sum(exp(x))

- op: soft_max
  args: (Tensor x, int axis = -1)
  formula: |
    weights = exp(x - detach(max(x)))
    out = weights / sum(weights)
  grad:
    x: out * (out_grad - sum(out_grad * out))

- op: round_through
  args: (Tensor x)
  formula: round(x)
  grad:
    x: 2 * x * out_grad

- op: safe_root
  args: (Tensor x)
  formula: where(x > 0, sqrt(x), x * x * x)

- op: picked
  args: (Tensor x, Tensor<int64> count, Tensor<bool> keep, Tensor unused)
  output: Tensor(out), Tensor(large)
  formula: |
    out = x * mean(x * count) if keep else floor(unused)
    large = x > 1

- op: shifted
  args: (Tensor x, Tensor y)
  dtypes: [float32, float64, int32, int64]
  formula: x + y

- op: ema
  args: (Tensor x, Tensor decay, Tensor start, int axis = 0, bool reverse = false)
  carry:
    h: start
  formula: |
    h = decay * h + (1 - decay) * sin(x)
    out = h * h

- op: weighted_total
  args: (Tensor x, Tensor w, float[] factors = 1, str mode = "plain")
  layout: (n), () -> (n)
  c: |
    T total = 0, factor = strcmp(mode, "negated") ? 1 : -1;
    for (int64_t k = 0; k < factors_size; k++) factor *= factors[k];
    for (int64_t i = 0; i < n; i++) out[i] = total += factor * *w * x[i];
  backward: weighted_total_grad

- backward_op: weighted_total_grad
  forward: weighted_total (Tensor x, Tensor w, float[] factors, str mode) -> Tensor(out)
  args: (Tensor x, Tensor w, Tensor out_grad, float[] factors, str mode)
  output: Tensor(x_grad), Tensor(w_grad)
  invoke: |
    x_grad = weighted_total(out_grad[..., ::-1], w, factors, mode)[..., ::-1]
    w_grad = sum(out_grad * weighted_total(x, 1, factors, mode), -1)

- op: histogram
  args: (Tensor<int64> ids, int bins)
  output: Tensor<int64>(out)
  layout: (n) -> (bins)
  c: |
    for (int64_t i = 0; i < n; i++) if (0 <= ids[i] && ids[i] < bins) out[ids[i]]++;

- op: bumped
  args: (Tensor x, Tensor by)
  layout: (n), () -> (n)
  updates: (x -> out)
  inplace: (x -> out)
  c: |
    if (n) out[0] += *by;

- op: once
  args: (Tensor x, Tensor y)
  layout: (), () -> ()
  c: "*out = *x * *x * *y;"
  backward: once_grad

- backward_op: once_grad
  forward: once (Tensor x, Tensor y) -> Tensor(out)
  args: (Tensor x, Tensor y, Tensor out_grad)
  output: Tensor(x_grad)
  layout: (), (), () -> ()
  c: "*x_grad = 2 * *x * *y * *out_grad;"

- op: sine
  args: (Tensor x)
  output: Tensor(out), Tensor(slope)
  intermediate: slope
  formula: |
    out = sin(x)
    slope = cos(x)
  backward: sine_grad

- backward_op: sine_grad
  forward: sine (Tensor x) -> Tensor(out), Tensor(slope)
  args: (Tensor slope, Tensor out_grad)
  output: Tensor(x_grad)
  formula: slope * out_grad

- op: layer
  args: (Tensor x, Tensor w)
  require:
    x must have rows: x.ndim == 2 and x.size > 0
  invoke: reshape(snake(tanh(matmul(x, w.T)), 0.5), (x.shape[0] * w.shape[0],))

- op: cubes
  args: (Tensor[] xs)
  invoke: stack(xs) ** 3
  backward: cubes_grad

- backward_op: cubes_grad
  forward: cubes (Tensor[] xs) -> Tensor(out)
  args: (Tensor[] xs, Tensor out_grad)
  output: Tensor[](xs_grad)
  invoke: unstack(3 * stack(xs) ** 2 * out_grad)

- op: looked_up
  args: (Tensor table, Tensor<int64> ids)
  invoke: take(table, ids, 0)
  backward: looked_up_grad

- backward_op: looked_up_grad
  forward: looked_up (Tensor table, Tensor<int64> ids) -> Tensor(out)
  args: (Tensor<int64> ids, Tensor out_grad)
  output: Tensor<int64>(rows), Tensor(table_grad)
  selected_rows: (rows -> table_grad)
  invoke: ids, out_grad

- op: doubled_rows
  args: (Tensor table, Tensor<int64> ids)
  invoke: 2 * take(table, ids, 0)
  backward: doubled_rows_grad

- backward_op: doubled_rows_grad
  forward: doubled_rows (Tensor table, Tensor<int64> ids) -> Tensor(out)
  args: (Tensor out_grad, Tensor<int64> ids)
  output: Tensor(table_grad)
  selected_rows: (ids -> table_grad)
  invoke: 2 * out_grad

- op: in_numpy
  args: (Tensor x)
  kernel: {func: "numpy:sinc"}

- op: around_numpy
  args: (Tensor x)
  invoke: exp(in_numpy(x))
