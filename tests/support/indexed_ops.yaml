# Indexed formulas that between them use all that their functions, nodes and rules can do.

- op: product
  args: (Tensor x, Tensor w, Tensor bias = None, float gain = 1.5)
  layout: (M, K), (K, N), (N) -> (M, N)
  formula: out[i, j] = sin(gain * sum(x[i, k] * w[k, j] for k in range(K)) + (1 if bias is None else bias[j]))

# It keeps a statistic, and its gradient has a kernel of its own.
- op: label_loss
  args: (Tensor x, Tensor<int64> label)
  layout: (V), () -> ()
  orders: 2
  formula: logsumexp(x[v] for v in range(V)) - x[label]

- op: moments
  args: (Tensor x, Tensor w, Tensor shift = None)
  output: Tensor(first), Tensor(second), Tensor<int64>(best), Tensor<bool>(positive)
  layout: (N), (N), () -> (), (N), (), (N)
  dtypes: [float64]
  orders: 2
  formula: |
    first = sum(x[i] * x[i] * w[i] for i in range(N))
    second[i] = exp(x[i] * (2 if shift is None else shift))
    best = argmax(x[i] for i in range(N))
    positive[i] = x[i] > 0

- op: windows
  args: (Tensor x, Tensor w, int stride = 1)
  layout: (L), (K) -> ((L - K) // stride + 1)
  dtypes: [float64]
  require: {stride must not be negative: stride >= 0}
  formula: out[t] = sum(w[k] * x[stride * t + k]**2 for k in range(K))

- op: binned
  args: (Tensor x, Tensor<int64> bins, int count)
  layout: (E), (E) -> (count)
  dtypes: [float64]
  require: |
    each bin must exist: all(0 <= bins[j] < count for j in range(E))
  formula: out[n] = sum(x[j]**2 for j in range(E) if bins[j] == n)

- op: segment_sums
  args: (Tensor x, Tensor<int64> offsets)
  layout: (R), (S) -> (S - 1)
  formula: out[s] = sum(x[r] for r in range(offsets[s], offsets[s + 1]))

- op: noisy
  args: (Tensor x, Tensor<int64> seed)
  layout: (N), () -> (N)
  dtypes: [float64]
  orders: 2
  formula: out[i] = x[i]**2 * uniform(seed)

- op: ramp
  args: (int count, bool requires_grad = false)
  layout: -> (count)
  dtypes: [float64]
  formula: out[i] = i / count

- op: rotated
  args: (Tensor x)
  layout: (N) -> (N)
  dtypes: [float64]
  inplace: (x -> out)
  formula: out[i] = x[(i + 1) % N]**2
  backward: rotated_grad

- backward_op: rotated_grad
  forward: rotated (Tensor x) -> Tensor(out)
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  layout: (N), (N) -> (N)
  dtypes: [float64]
  formula: x_grad[i] = 2 * x[i] * out_grad[(i - 1) % N]
