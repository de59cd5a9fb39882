# The ops of test_language.py. One that the tests call in a single dtype compiles only that one.

- op: diagonal
  args: (Tensor x)
  dtypes: [float64]
  layout: (N, N) -> (N)
  formula: out[i] = x[i, i]

- op: five_times
  args: (Tensor x)
  dtypes: [float64]
  layout: (N) -> (N)
  formula: out[i] = sum(x[i] for k in range(5))

- op: scattered
  args: (Tensor v, Tensor<int64> dst, int n = 2)
  output: >
    Tensor(total), Tensor(average), Tensor(product), Tensor(high), Tensor(low), Tensor(soft),
    Tensor(length), Tensor(some), Tensor(every), Tensor<int64>(top), Tensor<int64>(bottom)
  layout: (E), (E) -> (n), (n), (n), (n), (n), (n), (n), (n), (n), (n), (n)
  formula: |
    total[s] = sum(v[j] for j in range(E) if dst[j] == s)
    average[s] = mean(v[j] for j in range(E) if dst[j] == s)
    product[s] = prod(v[j] for j in range(E) if dst[j] == s)
    high[s] = max(v[j] for j in range(E) if dst[j] == s)
    low[s] = min(v[j] for j in range(E) if dst[j] == s)
    soft[s] = logsumexp(v[j] for j in range(E) if dst[j] == s)
    length[s] = norm(v[j] for j in range(E) if dst[j] == s)
    some[s] = any(v[j] > 2 for j in range(E) if dst[j] == s)
    every[s] = all(v[j] > 2 for j in range(E) if dst[j] == s)
    top[s] = argmax(v[j] for j in range(E) if dst[j] == s)
    bottom[s] = argmin(v[j] for j in range(E) if dst[j] == s)

- op: ranged
  args: (Tensor v, Tensor<int64> at)
  output: >
    Tensor(total), Tensor(average), Tensor(product), Tensor(high), Tensor(low), Tensor(soft),
    Tensor(length), Tensor(some), Tensor(every), Tensor<int64>(top), Tensor<int64>(bottom)
  layout: (E), (2) -> (), (), (), (), (), (), (), (), (), (), ()
  formula: |
    total = sum(v[j] for j in range(at[0], at[1]))
    average = mean(v[j] for j in range(at[0], at[1]))
    product = prod(v[j] for j in range(at[0], at[1]))
    high = max(v[j] for j in range(at[0], at[1]))
    low = min(v[j] for j in range(at[0], at[1]))
    soft = logsumexp(v[j] for j in range(at[0], at[1]))
    length = norm(v[j] for j in range(at[0], at[1]))
    some = any(v[j] > 2 for j in range(at[0], at[1]))
    every = all(v[j] > 2 for j in range(at[0], at[1]))
    top = argmax(v[j] for j in range(at[0], at[1]))
    bottom = argmin(v[j] for j in range(at[0], at[1]))

- op: ranks
  args: (Tensor x, int k)
  output: Tensor(value), Tensor<int64>(place)
  dtypes: [float64]
  layout: (N) -> (k), (k)
  formula: |
    value[r] = sorted(x[j] for j in range(N) if not x[j] < 0)[r]
    place[r] = argsort(x[j] for j in range(N) if not x[j] < 0)[r]

- op: nearest
  args: (Tensor x, Tensor y)
  dtypes: [float32]
  layout: (N, D), (M, D) -> (N)
  formula: out[i] = max(sum(x[i, k] * y[j, k] for k in range(D)) / 3 for j in range(M))

- op: product
  args: (Tensor a, Tensor b)
  layout: (M, K), (K, N) -> (M, N)
  formula: out[i, j] = sum(a[i, k] * b[k, j] for k in range(K))

- op: lookup
  args: (Tensor table, Tensor<int64> ids)
  layout: (V), (N) -> (N)
  formula: out[i] = table[ids[i]]

- op: checked_sum
  args: (Tensor v, Tensor<int64> dst, int n = 2)
  dtypes: [float64]
  layout: (E), (E) -> (n)
  require: |
    dst must name a segment: all(0 <= dst[j] < n for j in range(E))
    there must be a term for each segment: E >= n
  formula: out[s] = sum(v[j] for j in range(E) if dst[j] == s)

- op: histogram
  args: (Tensor u, Tensor v, int n = 2)
  dtypes: [float64]
  layout: (E, 2), (E) -> (n, n)
  formula: |
    out[a, b] = sum(log(v[j]) for j in range(E)
                    if int(u[j, 0]) == a and int(u[j, 1]) == b and v[j] > 0)

- op: padded
  args: (Tensor c, Tensor e, Tensor r, Tensor w, Tensor<int64> at)
  dtypes: [float64]
  layout: (N), (N), (N), (N), (P) -> (4, P)
  pad: {c: -1.5, e: edge, r: reflect, w: wrap}
  formula: |
    out[0, p] = c[at[p]]
    out[1, p] = e[at[p]]
    out[2, p] = r[at[p]]
    out[3, p] = w[at[p]]

- op: next_to
  args: (Tensor x, Tensor u, int row = 0)
  layout: (R, N), () -> ()
  pad: {x: [null, edge]}
  formula: x[row, int(u) + 1]

- op: at_position
  args: (Tensor x, Tensor u)
  dtypes: [float64]
  layout: (N), () -> ()
  formula: x[int(u)]

- op: truncated
  args: (Tensor u)
  output: Tensor<int64>(whole), Tensor(scaled)
  dtypes: [float64]
  layout: () -> (), ()
  formula: |
    whole = int(u)
    scaled = int(u) * u

- op: arithmetic
  args: (Tensor<int64> a, Tensor<int64> b)
  output: Tensor<int64>(out)
  layout: (N), (N) -> (12, N)
  formula: |
    out[0, i] = a[i] + b[i]
    out[1, i] = a[i] - b[i]
    out[2, i] = a[i] * b[i]
    out[3, i] = a[i] // b[i]
    out[4, i] = a[i] % b[i]
    out[5, i] = a[i] << b[i]
    out[6, i] = a[i] >> b[i]
    out[7, i] = a[i] & b[i] | a[i] ^ 5
    out[8, i] = abs(a[i]) + -b[i]
    out[9, i] = max(a[j] for j in range(i))
    out[10, i] = min(a[j] for j in range(i))
    out[11, i] = a[i] + 1 > a[i]

- op: untaken
  args: (Tensor x, Tensor<int64> at)
  dtypes: [float64]
  layout: (N), (P) -> (5, P)
  formula: |
    inside[p] = 0 <= at[p] < N
    root[i] = sqrt(x[i])
    out[0, p] = root[at[p]] if inside[p] and x[at[p]] > 0 else 0
    out[1, p] = where(not inside[p] or not x[at[p]] > 0, 0, root[at[p]])
    out[2, p] = sum(root[at[q]] for q in range(p, p + 1) if inside[q] and x[at[q]] > 0)
    out[3, p] = sum(root[j] for j in range(N) if at[p] == j and x[j] > 0)
    out[4, p] = sum(root[at[p]] for q in range(inside[p] and x[at[p]] > 0))

- op: differences
  args: (Tensor x)
  dtypes: [float64]
  layout: (N) -> (N + 1)
  pad: {x: 0}
  formula: |
    a[i] = exp(x[i]) + 10 * i
    out[i] = a[i] - a[i - 1]

- op: windows
  args: (Tensor x, Tensor w, Tensor bias = None, int stride = 1)
  dtypes: [float64]
  layout: (L), (K), (B) -> ((L - K) // stride + 1)
  formula: |
    out[t] = (sum(w[k] * x[stride * t + k] for k in range(K)) + 100 * B
              + (0 if bias is None else bias[0]))

- op: hiding
  args: (Tensor cos, Tensor sum, float pi = 3)
  dtypes: [float64]
  layout: (e), (e) -> (e)
  formula: |
    exp[i] = cos[i] * sum[i]
    out[max] = exp[max] + sin(pi) + e

- op: flipped
  args: (Tensor x, Tensor w)
  dtypes: [float64]
  layout: (N), (N) -> (N)
  formula: out[i] = round(x[N - 1 - i]) * w[i]
  grad:
    x: x_grad[i] = out_grad[N - 1 - i] * w[N - 1 - i]
  surrogate: [x]

- op: causal_attention
  args: (Tensor q, Tensor k, Tensor v)
  dtypes: [float32]
  layout: (N, D), (N, D), (N, E) -> (N, E)
  formula: |
    s[i, j] = sum(q[i, d] * k[j, d] for d in range(D)) / sqrt(D)
    z[i] = logsumexp(s[i, j] for j in range(i + 1))
    out[i, c] = sum(exp(s[i, j] - z[i]) * v[j, c] for j in range(i + 1))

- op: idioms
  args: (Tensor x, Tensor<int64> count)
  dtypes: [float64]
  layout: (N), (N) -> (2, N)
  formula: |
    out[0, _1] = x[_1] / (count[_1] or 0.5) + (count[_1] and x[count[_1] - 1])
    out[1, i] = sum(x[i] for _ in range(count[i]))

- op: by_segment
  args: (Tensor a, Tensor<int64> dst, int count = 1)
  output: Tensor(softmax), Tensor(second)
  dtypes: [float64]
  layout: (E), (E) -> (E), (count)
  formula: |
    top[n] = max(a[j] for j in range(E) if dst[j] == n)
    z[n] = sum(exp(a[j] - top[n]) for j in range(E) if dst[j] == n)
    softmax[j] = exp(a[j] - top[dst[j]]) / z[dst[j]]
    second[n] = sorted(a[j] for j in range(E) if dst[j] == n)[1]
