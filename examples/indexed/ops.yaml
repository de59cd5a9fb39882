# Ops that are usually written by hand in C++ or CUDA. docs/indexed.md explains the language, and the
# benchmark's `indexed` suite times them.

- op: gauss_sum
  doc: At each point of x, the sum of Gaussians that are centred on y and weighted by b.
  args: (Tensor x, Tensor y, Tensor b, float gamma = 0.5)
  layout: (N, D), (M, D), (M, E) -> (N, E)
  formula: |
    d2[i, j] = sum((x[i, k] - y[j, k])**2 for k in range(D))
    out[i, c] = sum(exp(-gamma * d2[i, j]) * b[j, c] for j in range(M))

- op: chamfer
  doc: The mean squared distance to the other cloud's nearest point, added both ways.
  args: (Tensor x, Tensor y)
  layout: (N, D), (M, D) -> ()
  formula: |
    d2[i, j] = sum((x[i, k] - y[j, k])**2 for k in range(D))
    there[i] = min(d2[i, j] for j in range(M))
    back[j] = min(d2[i, j] for i in range(N))
    out = mean(there[i] for i in range(N)) + mean(back[j] for j in range(M))

- op: causal_attention
  doc: Softmax attention in which a token sees itself and those before it.
  args: (Tensor q, Tensor k, Tensor v)
  layout: (N, D), (N, D), (N, E) -> (N, E)
  formula: |
    s[i, j] = sum(q[i, d] * k[j, d] for d in range(D)) / sqrt(D)
    z[i] = logsumexp(s[i, j] for j in range(i + 1))
    out[i, c] = sum(exp(s[i, j] - z[i]) * v[j, c] for j in range(i + 1))

- op: linear_gelu
  doc: A linear layer and its activation.
  args: (Tensor x, Tensor w, Tensor bias)
  layout: (M, K), (K, N), (N) -> (M, N)
  formula: out[i, j] = gelu(sum(x[i, k] * w[k, j] for k in range(K)) + bias[j])

- op: linear_cross_entropy
  doc: A linear layer and the cross-entropy of its logits, which are never stored.
  args: (Tensor h, Tensor w, Tensor<int64> label)
  layout: (N, D), (V, D), (N) -> (N)
  formula: |
    logit[i, v] = sum(h[i, d] * w[v, d] for d in range(D))
    out[i] = logsumexp(logit[i, v] for v in range(V)) - logit[i, label[i]]

- op: label_loss
  doc: The cross-entropy of logits and a label, or 0 where the label is `ignore`.
  args: (Tensor x, Tensor<int64> label, int ignore = -100)
  layout: (V), () -> ()
  formula: 0 if label == ignore else logsumexp(x[v] for v in range(V)) - x[label]

- op: rope
  doc: A rotary position embedding, which pairs the first half of x with the second.
  args: (Tensor x, Tensor cos, Tensor sin)
  layout: (D), (H), (H) -> (D)
  require: |
    x must have twice the length of cos: D == 2 * H
  formula: |
    out[d] = x[d] * cos[d] - x[d + H] * sin[d] if d < H else x[d] * cos[d - H] + x[d - H] * sin[d - H]

- op: causal_conv
  doc: A causal convolution of each channel by itself, and SiLU, as in Mamba.
  args: (Tensor x, Tensor w, Tensor bias)
  layout: (C, L), (C, K), (C) -> (C, L)
  pad: {x: 0}
  formula: out[c, t] = silu(sum(w[c, k] * x[c, t + k - K + 1] for k in range(K)) + bias[c])

- op: conv
  doc: A convolution of an image that is padded with p zeros on each side.
  args: (Tensor x, Tensor w, int stride = 1, int p = 1)
  layout: (C, H, W), (O, C, R, S) -> (O, (H + 2 * p - R) // stride + 1, (W + 2 * p - S) // stride + 1)
  pad: {x: 0}
  formula: |
    out[o, i, j] = sum(w[o, c, r, s] * x[c, stride * i + r - p, stride * j + s - p]
                       for c in range(C) for r in range(R) for s in range(S))

- op: ssim
  doc: The structural similarity at each pixel. The window is the outer product of g with itself.
  args: (Tensor x, Tensor y, Tensor g)
  layout: (H, W), (H, W), (K) -> (H, W)
  pad: {x: 0, y: 0}
  formula: |
    moment[0, i, j] = x[i, j]
    moment[1, i, j] = y[i, j]
    moment[2, i, j] = x[i, j]**2 + y[i, j]**2
    moment[3, i, j] = x[i, j] * y[i, j]
    across[m, i, j] = sum(g[k] * moment[m, i, j + k - K // 2] for k in range(K))
    mu[m, i, j] = sum(g[k] * across[m, i + k - K // 2, j] for k in range(K))
    cross[i, j] = mu[0, i, j] * mu[1, i, j]
    square[i, j] = mu[0, i, j]**2 + mu[1, i, j]**2
    out[i, j] = ((2 * cross[i, j] + 1e-4) * (2 * (mu[3, i, j] - cross[i, j]) + 9e-4)
                 / ((square[i, j] + 1e-4) * (mu[2, i, j] - square[i, j] + 9e-4)))

- op: bilinear
  doc: Samples an image at points, each a row and a column in pixels. Outside it is 0.
  args: (Tensor image, Tensor at)
  layout: (C, H, W), (P, 2) -> (C, P)
  pad: {image: 0}
  formula: |
    cell[p, k] = int(floor(at[p, k]))
    share[p, k, side] = at[p, k] - cell[p, k] if side == 1 else 1 - (at[p, k] - cell[p, k])
    out[c, p] = sum(share[p, 0, a] * share[p, 1, b] * image[c, cell[p, 0] + a, cell[p, 1] + b]
                    for a in range(2) for b in range(2))

- op: propagate
  doc: Sums weighted messages along the edges of a graph, from src to dst.
  args: (Tensor x, Tensor weight, Tensor<int64> src, Tensor<int64> dst)
  layout: (N, D), (E), (E), (E) -> (N, D)
  formula: out[n, d] = sum(weight[j] * x[src[j], d] for j in range(E) if dst[j] == n)

- op: sequence_max
  doc: The maximum over each sequence's rows, which run from one offset to the next.
  args: (Tensor x, Tensor<int64> offsets)
  layout: (R, D), (S) -> (S - 1, D)
  formula: out[s, d] = max(x[r, d] for r in range(offsets[s], offsets[s + 1]))
