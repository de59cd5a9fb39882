# Attention. Backward has two numbers for each query, and computes the weights again.

- op: scaled_dot_product_attention
  doc: softmax(query @ key.mT * scale + attn_mask) @ value; a bool mask is true where attended.
  args: >-
    (Tensor query, Tensor key, Tensor value, Tensor attn_mask = None, float dropout_p = 0,
    bool is_causal = false, float scale = None)
  require:
    each operand needs a length and a width: query.ndim > 1 and key.ndim > 1 and value.ndim > 1
    query and key must have one width: query.shape[-1] == key.shape[-1]
    key and value must have one length: key.shape[-2] == value.shape[-2]
    attn_mask must hold bools or floats: >-
      attn_mask is None or attn_mask.dtype in (bool, float32, float64, "float16", "bfloat16")
    attn_mask must broadcast to the lengths of query and key: >-
      attn_mask is None or (1, 1, *attn_mask.shape)[-2] in (1, query.shape[-2])
      and (1, *attn_mask.shape)[-1] in (1, key.shape[-2])
    dropout_p must be between 0 and 1: 0 <= dropout_p <= 1
  invoke: |
    keys = key.shape[-2]
    is_single = key.dtype != float64 and query.dtype in (float32, "float16", "bfloat16")
    dtype = query.dtype if is_single else float64
    mask = where(attn_mask, 0.0, -inf) if attn_mask is not None and attn_mask.dtype == bool else attn_mask
    offsets = None if mask is None else broadcast_to(
        mask if mask.dtype == dtype else astype(mask, dtype),
        (*mask.shape[:-2], (1, 1, *mask.shape)[-2], keys),
    )
    seed = randint(0, 2**31 - 1, ()) if dropout_p else None
    factor = (query.shape[-1] or 1) ** -0.5 if scale is None else scale
    reach = 1 if is_causal else keys
    out = _attention(query, key, value, offsets, seed, dropout_p, factor, reach)
  verify:
    shapes: {query: [2, 3, 2], key: [2, 4, 2], value: [2, 4, 3], attn_mask: [3, 4]}
    values: {is_causal: true, dropout_p: 0.25}

# Query i sees the keys before i + reach. The mask has a row for each query, or one for all.
- op: _attention
  args: >-
    (Tensor q, Tensor k, Tensor v, Tensor mask, Tensor<int64> seed, float p, float scale, int reach)
  optional: mask, seed
  layout: (N, D), (M, D), (M, E), (R, M), () -> (N, E)
  pad: {mask: [edge, null]}
  formula: |
    sees[i, j] = j < i + reach and (mask is None or mask[i, j] != -inf)
    score[i, j] = sum(q[i, d] * k[j, d] for d in range(D)) * scale + (0 if mask is None else mask[i, j])
    # One logsumexp would lose the total beside an offset such as -1e9.
    top[i] = detach(max(score[i, j] for j in range(M) if sees[i, j]))
    power[i, j] = exp(score[i, j] - (0 if top[i] == -inf else top[i]))
    share[i] = 1 / (sum(power[i, j] for j in range(M) if sees[i, j]) or 1)
    kept[i, j] = 1 if seed is None else 1 / (1 - p) if uniform(seed, 0, i, j) >= p else 0
    weight[i, j] = power[i, j] * kept[i, j]
    mixed[i, c] = sum(weight[i, j] * v[j, c] for j in range(M) if sees[i, j])
    out[i, c] = share[i] * mixed[i, c]
  grad:
    q: |
      slope[i, j] = (weight[i, j] * sum(out_grad[i, c] * v[j, c] for c in range(E))
                     - power[i, j] * (share[i] * sum(out_grad[i, c] * mixed[i, c] for c in range(E)))) * share[i]
      q_grad[i, d] = scale * sum(slope[i, j] * k[j, d] for j in range(M) if sees[i, j])
    k: |
      slope[i, j] = (weight[i, j] * sum(out_grad[i, c] * v[j, c] for c in range(E))
                     - power[i, j] * (share[i] * sum(out_grad[i, c] * mixed[i, c] for c in range(E)))) * share[i]
      k_grad[j, d] = scale * sum(slope[i, j] * q[i, d] for i in range(N) if sees[i, j])
    v: |
      v_grad[j, c] = sum(weight[i, j] * (share[i] * out_grad[i, c]) for i in range(N) if sees[i, j])
