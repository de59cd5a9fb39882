- op: norm
  doc: Layer normalisation.
  args: (Tensor x, Tensor weight, Tensor bias, float eps)
  formula: |
    centred = x - mean(x)
    out = centred * rsqrt(mean(centred**2) + eps) * weight + bias

- op: activation
  doc: The GELU.
  args: (Tensor x)
  formula: 0.5 * x * (1 + erf(x / sqrt(2)))

- op: attention
  doc: Attention to the tokens that are no padding.
  args: (Tensor q, Tensor k, Tensor v, Tensor<bool> is_token, float scale)
  layout: (N, D), (M, D), (M, E), (M) -> (N, E)
  formula: |
    s[i, j] = scale * sum(q[i, d] * k[j, d] for d in range(D))
    z[i] = logsumexp(s[i, j] for j in range(M) if is_token[j])
    out[i, c] = sum(exp(s[i, j] - z[i]) * v[j, c] for j in range(M) if is_token[j])
