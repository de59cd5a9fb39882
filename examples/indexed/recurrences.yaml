- op: selective_scan
  doc: The state-space scan of Mamba. Each channel d has a state of N numbers.
  args: (Tensor u, Tensor dt, Tensor A, Tensor B, Tensor C)
  layout: (L, D), (L, D), (D, N), (L, N), (L, N) -> (L, D)
  carry: {h: 0}
  formula: |
    h[t, d, n] = exp(dt[t, d] * A[d, n]) * h[t - 1, d, n] + dt[t, d] * B[t, n] * u[t, d]
    out[t, d] = sum(C[t, n] * h[t, d, n] for n in range(N))

- op: iir
  doc: A filter with the numerator b, and the denominator a after its leading 1.
  args: (Tensor x, Tensor b, Tensor a)
  layout: (L), (P), (Q) -> (L)
  pad: {x: 0}
  carry: {out: 0}
  formula: out[t] = sum(b[k] * x[t - k] for k in range(P)) - sum(a[k] * out[t - 1 - k] for k in range(Q))

- op: soft_dtw
  doc: The soft minimum of the cost over all ways to align two sequences.
  args: (Tensor cost)
  layout: (N, M) -> ()
  carry: {r: inf}
  formula: |
    best[i, j] = -logaddexp(logaddexp(-r[i - 1, j], -r[i, j - 1]), -r[i - 1, j - 1])
    r[i, j] = cost[i, j] + (0 if i + j == 0 else best[i, j])
    out = r[N - 1, M - 1]

- op: linear_attention
  doc: Causal attention without a softmax, with a gate for each key channel. It can go on from `last`.
  args: (Tensor q, Tensor k, Tensor v, Tensor gate, Tensor start = None)
  output: Tensor(out), Tensor(last)
  layout: (L, D), (L, D), (L, E), (L, D), (D, E) -> (L, E), (D, E)
  carry: {s: start}
  formula: |
    s[t, d, e] = gate[t, d] * s[t - 1, d, e] + k[t, d] * v[t, e]
    out[t, e] = sum(q[t, d] * s[t, d, e] for d in range(D))
    last[d, e] = s[L - 1, d, e]

- op: ctc
  doc: The loss of connectionist temporal classification. Even places u are blanks, and odd ones tokens.
  args: (Tensor log_probs, Tensor<int64> target, Tensor<int64> frames, Tensor<int64> tokens, int blank = 0)
  layout: (F, V), (S), (), () -> ()
  carry: {alpha: -inf}
  extent: {alpha: [F, 2 * S + 1]}
  formula: |
    label[u] = target[u // 2] if u % 2 == 1 else blank
    ways[u] = 3 if u > 2 and u % 2 == 1 and label[u] != label[u - 2] else 2
    before[t, u] = logsumexp(alpha[t - 1, u - k] for k in range(3) if k < ways[u]) if t > 0 else 0 if u < 2 else -inf
    alpha[t, u] = before[t, u] + log_probs[t, label[u]]
    out = -logsumexp(alpha[frames - 1, 2 * tokens - k] for k in range(2)) if frames + tokens > 0 else 0

- op: transducer
  doc: The RNN-T loss. A blank moves on one frame, and a token of the target one place.
  args: (Tensor log_probs, Tensor<int64> target, Tensor<int64> frames, Tensor<int64> tokens, int blank = 0)
  layout: (F, S + 1, V), (S), (), () -> ()
  carry: {alpha: -inf}
  extent: {alpha: [F, S + 1]}
  formula: |
    waited[t, u] = alpha[t - 1, u] + log_probs[t - 1, u, blank] if t > 0 else -inf
    emitted[t, u] = alpha[t, u - 1] + log_probs[t, u - 1, target[u - 1]] if u > 0 else -inf
    alpha[t, u] = logaddexp(waited[t, u], emitted[t, u]) if t + u > 0 else 0
    out = -waited[frames, tokens]

- op: heat
  doc: Steps the heat equation on a grid with insulated walls.
  args: (Tensor start, Tensor rate, int steps = 10)
  layout: (H, W), () -> (H, W)
  carry: {u: start}
  extent: {u: [steps, H, W]}
  pad: {u: edge}
  formula: |
    around[t, i, j] = (u[t, i - 1, j] + u[t, i + 1, j]) + (u[t, i, j - 1] + u[t, i, j + 1])
    u[t, i, j] = u[t - 1, i, j] + rate * (around[t - 1, i, j] - 4 * u[t - 1, i, j])
    out[i, j] = u[steps - 1, i, j]
