- op: delayed
  args: (Tensor x, Tensor first)
  dtypes: [float64]
  layout: (L, D), (D) -> (L, D)
  carry: {h: first}
  formula: |
    before[t, d] = h[t - 2, d]
    h[t, d] = 2 * before[t, d] + x[t, d]
    out[t, d] = h[t, d]

- op: returns
  args: (Tensor reward, float discount = 0.5, float bonus = 8)
  dtypes: [float64]
  layout: (L) -> (L)
  carry: {g: bonus}
  extent: {g: [L]}
  formula: |
    g[t] = reward[t] + discount * g[t + 1]
    out[t] = g[t]

- op: picked
  args: (Tensor x, Tensor<int64> ids, Tensor<int64> step)
  dtypes: [float64]
  layout: (V), (L), () -> ()
  carry: {h: 1}
  extent: {h: [L]}
  formula: |
    h[t] = h[t - 1] * sqrt(x[ids[t]])
    out = h[step]

- op: looked_ahead
  args: (Tensor x)
  dtypes: [float64]
  layout: (L) -> (L)
  carry: {h: 0}
  formula: |
    h[t] = h[t - 1] + x[t]
    out[t] = h[t + 1] if t + 1 < L else -1

- op: compacted
  args: (Tensor x)
  output: Tensor(out), Tensor<int64>(total)
  dtypes: [float64]
  layout: (L) -> (L), ()
  carry: {count: 0}
  formula: |
    count[t] = count[t - 1] + (x[t] > 0)
    out[n] = sum(x[t] for t in range(L) if x[t] > 0 and count[t] - 1 == n)
    total = count[L - 1]

- op: row_sums
  args: (Tensor x)
  dtypes: [float64]
  layout: (R, L) -> (R, L)
  carry: {out: 0}
  formula: out[r, t] = out[r, t - 1] + x[r, t]

- op: shifted
  args: (Tensor start, int steps = 1)
  dtypes: [float64]
  layout: (N) -> (N)
  carry: {u: start}
  extent: {u: [steps, N]}
  pad: {u: 9}
  formula: |
    u[t, i] = u[t - 1, i + 1] + 10 * u[t - 1, i - 1]
    out[i] = u[steps - 1, i]

- op: overrun
  args: (Tensor x)
  dtypes: [float64]
  layout: (L, N) -> (L, N)
  carry: {out: 0}
  formula: out[t, i] = out[t - 1, i + 1] + x[t, i]

- op: rotation
  args: (Tensor angle)
  dtypes: [float64]
  layout: (L) -> (L, 2)
  carry: {p: 1}
  formula: |
    p[t, 0] = cos(angle[t]) * p[t - 1, 0] - sin(angle[t]) * p[t - 1, 1]
    p[t, 1] = sin(angle[t]) * p[t - 1, 0] + cos(angle[t]) * p[t - 1, 1]
    out[t, k] = p[t, k]

- op: straight_through
  args: (Tensor x)
  dtypes: [float64]
  layout: (L) -> (L)
  carry: {h: 0}
  formula: |
    h[t] = round(h[t - 1] + x[t])
    out[t] = 2 * h[t]
  grad:
    x: x_grad[t] = out_grad[t] * h[t]
  surrogate: true

- op: centred
  args: (Tensor x, Tensor w)
  output: Tensor(out), Tensor(spread)
  dtypes: [float64]
  layout: (L, D), (L, N) -> (L, D), (D)
  carry: {h: 0}
  orders: 1
  formula: |
    h[t, d, n] = h[t - 1, d, n] + x[t, d] * w[t, n]
    m[d, n] = mean(h[t, d, n] for t in range(L))
    out[t, d] = sum(h[t, d, n] - m[d, n] for n in range(N))
    spread[d] = sum((h[t, d, n] - m[d, n])**2 for t in range(L) for n in range(N))

- op: echo
  args: (Tensor x, Tensor w, int delay)
  dtypes: [float64]
  layout: (L, D), (L, N) -> (L, D)
  carry: {h: 0}
  orders: 1
  formula: |
    h[t, d, n] = h[t - 1 - max(delay, 0), d, n] + x[t, d] * w[t, n]
    out[t, d] = sum(h[t, d, n] for n in range(N))

- op: coupled
  args: (Tensor x)
  output: Tensor(out), Tensor(middle)
  dtypes: [float64]
  layout: (L) -> (L), ()
  carry: {h: 0, m: 0}
  orders: 1
  formula: |
    h[t] = m[t - 1] + x[t]
    m[t] = 2 * h[t]
    out[t] = h[t]
    middle = m[L // 2]

- op: whole_total
  args: (Tensor x)
  output: Tensor<int64>(out)
  dtypes: [float64]
  carry: {h: 0}
  formula: |
    h = h + x
    out = h
