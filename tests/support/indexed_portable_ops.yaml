# Ops for the tests of the portable form. indexed_portable_cases.py has a reference for each.

- op: gauss_sum
  args: (Tensor x, Tensor y, Tensor b, float gamma = 0.5)
  layout: (N, D), (M, D), (M, E) -> (N, E)
  formula: |
    d2[i, j] = sum((x[i, k] - y[j, k])**2 for k in range(D))
    out[i, c] = sum(exp(-gamma * d2[i, j]) * b[j, c] for j in range(M))

- op: chamfer
  args: (Tensor x, Tensor y)
  layout: (N, D), (M, D) -> ()
  formula: |
    d2[i, j] = sum((x[i, k] - y[j, k])**2 for k in range(D))
    there[i] = min(d2[i, j] for j in range(M))
    back[j] = min(d2[i, j] for i in range(N))
    out = mean(there[i] for i in range(N)) + mean(back[j] for j in range(M))

- op: causal_attention
  args: (Tensor q, Tensor k, Tensor v)
  layout: (N, D), (N, D), (N, E) -> (N, E)
  formula: |
    s[i, j] = sum(q[i, d] * k[j, d] for d in range(D)) / sqrt(D)
    z[i] = logsumexp(s[i, j] for j in range(i + 1))
    out[i, c] = sum(exp(s[i, j] - z[i]) * v[j, c] for j in range(i + 1))

- op: lower_matmul
  args: (Tensor a, Tensor b)
  layout: (N, M), (M, E) -> (N, E)
  formula: out[i, c] = sum(a[i, j] * b[j, c] for j in range(M) if j <= i)

- op: dense
  args: (Tensor x, Tensor w, Tensor bias = None)
  layout: (K), (N, K), (N) -> (N)
  formula: out[n] = relu(sum(x[k] * w[n, k] for k in range(K)) + (0 if bias is None else bias[n]))

- op: linear_cross_entropy
  args: (Tensor h, Tensor w, Tensor<int64> label)
  layout: (N, D), (V, D), (N) -> (N)
  formula: |
    logit[i, v] = sum(h[i, d] * w[v, d] for d in range(D))
    out[i] = logsumexp(logit[i, v] for v in range(V)) - logit[i, label[i]]

- op: label_loss
  args: (Tensor x, Tensor<int64> label, int ignore = -100)
  layout: (V), () -> ()
  formula: 0 if label == ignore else logsumexp(x[v] for v in range(V)) - x[label]

- op: rope
  args: (Tensor x, Tensor cos, Tensor sin)
  layout: (D), (H), (H) -> (D)
  formula: |
    out[d] = x[d] * cos[d] - x[d + H] * sin[d] if d < H else x[d] * cos[d - H] + x[d - H] * sin[d - H]

- op: causal_conv
  args: (Tensor x, Tensor w, Tensor bias)
  layout: (C, L), (C, K), (C) -> (C, L)
  pad: {x: 0}
  formula: out[c, t] = silu(sum(w[c, k] * x[c, t + k - K + 1] for k in range(K)) + bias[c])

- op: conv
  args: (Tensor x, Tensor w, int stride = 1, int p = 1)
  layout: (C, H, W), (O, C, R, S) -> (O, (H + 2 * p - R) // stride + 1, (W + 2 * p - S) // stride + 1)
  pad: {x: 0}
  formula: |
    out[o, i, j] = sum(w[o, c, r, s] * x[c, stride * i + r - p, stride * j + s - p]
                       for c in range(C) for r in range(R) for s in range(S))

- op: blurred_ratio
  args: (Tensor x, Tensor g)
  layout: (H, W), (K) -> (H, W)
  pad: {x: 0}
  formula: |
    moment[0, i, j] = x[i, j]
    moment[1, i, j] = x[i, j]**2
    across[m, i, j] = sum(g[k] * moment[m, i, j + k - K // 2] for k in range(K))
    mu[m, i, j] = sum(g[k] * across[m, i + k - K // 2, j] for k in range(K))
    out[i, j] = mu[0, i, j] / (1 + mu[1, i, j]**2)

- op: bilinear
  args: (Tensor image, Tensor at)
  layout: (C, H, W), (P, 2) -> (C, P)
  pad: {image: 0}
  formula: |
    cell[p, k] = int(floor(at[p, k]))
    share[p, k, side] = at[p, k] - cell[p, k] if side == 1 else 1 - (at[p, k] - cell[p, k])
    out[c, p] = sum(share[p, 0, a] * share[p, 1, b] * image[c, cell[p, 0] + a, cell[p, 1] + b]
                    for a in range(2) for b in range(2))

- op: propagate
  args: (Tensor x, Tensor weight, Tensor<int64> src, Tensor<int64> dst)
  layout: (N, D), (E), (E), (E) -> (N, D)
  formula: out[n, d] = sum(weight[j] * x[src[j], d] for j in range(E) if dst[j] == n)

- op: scattered
  args: (Tensor v, Tensor<int64> dst, int N = 4)
  output: Tensor(top), Tensor(soft), Tensor(size), Tensor<int64>(first)
  layout: (E), (E) -> (N), (N), (N), (N)
  formula: |
    top[n] = max(sin(v[j]) for j in range(E) if dst[j] == n)
    soft[n] = logsumexp(v[j] for j in range(E) if dst[j] == n)
    size[n] = norm(v[j] for j in range(E) if dst[j] == n)
    first[n] = argmin(v[j] for j in range(E) if dst[j] == n)

- op: scattered_prod
  args: (Tensor v, Tensor<int64> dst, int N = 2)
  layout: (E), (E) -> (N)
  formula: out[n] = prod(v[j] for j in range(E) if dst[j] == n)

- op: edge_softmax
  args: (Tensor v, Tensor<int64> dst, Tensor scale)
  layout: (E), (E), (N) -> (N)
  formula: |
    z[n] = logsumexp(v[j] * scale[n] for j in range(E) if dst[j] == n)
    out[n] = sum(exp(v[j] * scale[n] - z[n]) * v[j] for j in range(E) if dst[j] == n)

- op: grouped_softmax
  args: (Tensor v, Tensor<int64> group)
  layout: (E), (E) -> (E)
  formula: |
    z[n] = logsumexp(v[j] for j in range(E) if group[j] == n)
    out[j] = exp(v[j] - z[group[j]])

- op: segments
  args: (Tensor x, Tensor<int64> offsets)
  output: Tensor(top), Tensor(average)
  layout: (R, D), (S) -> (S - 1, D), (S - 1, D)
  formula: |
    top[s, d] = max(x[r, d] for r in range(offsets[s], offsets[s + 1]))
    average[s, d] = mean(x[r, d]**2 for r in range(offsets[s], offsets[s + 1]))

- op: windows
  args: (Tensor x)
  output: Tensor(near), Tensor(top), Tensor(median), Tensor(pooled)
  layout: (N) -> (N), (N), (N), (N // 2)
  pad: {x: edge}
  formula: |
    near[i] = sum(sin(x[i] * x[j]) for j in range(max(i - 2, 0), min(i + 3, N)))
    top[i] = max(tanh(x[i] - x[j]) * x[j] for j in range(N) if abs(i - j) <= 1)
    median[i] = sorted(x[j] for j in range(i - 1, i + 2))[1]
    pooled[i] = norm(x[j] for j in range(2 * i, 2 * i + 2))

- op: diagonal
  args: (Tensor x)
  layout: (N, N) -> (N)
  formula: out[i] = sum(x[i, i]**3 for k in range(5))

- op: reduced
  args: (Tensor x, Tensor<bool> keep)
  output: Tensor(total), Tensor(product), Tensor(top), Tensor(low), Tensor(soft), Tensor(size), Tensor<bool>(has), Tensor<int64>(first)
  layout: (N), (N) -> (), (), (), (), (), (), (), ()
  formula: |
    y[i] = x[i] * abs(x[i])
    total = sum(y[i] for i in range(N) if keep[i])
    product = prod(y[i] for i in range(N) if keep[i])
    top = max(y[i] for i in range(N) if keep[i])
    low = min(y[i] for i in range(N) if keep[i])
    soft = logsumexp(y[i] for i in range(N) if keep[i])
    size = norm(y[i] for i in range(N) if keep[i])
    has = any(x[i] > 0 for i in range(N) if keep[i])
    first = argmax(y[i] for i in range(N) if keep[i])

- op: branches
  args: (Tensor x, Tensor w)
  layout: (N), (K) -> (N)
  pad: {x: 1}
  formula: |
    root[i] = sum(sqrt(x[i] * w[k]) for k in range(K))
    smooth[i] = sum(root[i + k] * w[k] for k in range(K) if x[i + k] > 0)
    out[i] = smooth[i] * smooth[i + 1] + maximum(log(abs(x[i])), -1)

- op: nearest
  args: (Tensor x, Tensor u)
  layout: (N), (P) -> (P)
  pad: {x: edge}
  formula: out[p] = x[int(u[p]) + 1]

- op: picked
  args: (Tensor x, Tensor<int64> at)
  layout: (N), (P) -> (P)
  require: |
    at must not hold 7: all(at[p] != 7 for p in range(P))
  formula: out[p] = x[at[p]]

- op: integers
  args: (Tensor<int64> a, Tensor<int64> b, int seed = 3)
  output: Tensor<int64>(quotient), Tensor<int64>(rest), Tensor<int64>(left), Tensor<int64>(right), Tensor<int64>(mixed)
  layout: (), () -> (), (), (), (), ()
  formula: |
    quotient = a // b
    rest = a % b
    left = a << b
    right = a >> b
    mixed = (a * 1000003 ^ b | 1) + (seed * seed >> 40)

- op: counted
  args: (Tensor x, Tensor<int64> count)
  layout: (), () -> ()
  formula: sum(x**k for k in range(count))

- op: gated_pool
  args: (Tensor x)
  layout: (N) -> (N)
  formula: out[i] = max(sigmoid(x[i] - x[j]) for j in range(max(i - 2, 0), min(i + 3, N)))

- op: drawn
  args: (Tensor x, int seed = 3)
  layout: (N) -> (N)
  formula: out[i] = sum(x[j]**2 * normal(seed) for j in range(i + 1)) * uniform(seed)

- op: every_tenth
  args: (Tensor x, Tensor<int64> ends)
  layout: (N), (2) -> ()
  formula: sum(x[r] for r in range(ends[0], ends[1]) if r % 10 == 1)
