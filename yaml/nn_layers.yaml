# Dense layers, look-ups, dropout and attention.

- op: linear
  doc: x @ weight.T + bias, for a weight of shape (out_features, in_features).
  args: (Tensor x, Tensor weight, Tensor bias = None)
  dtypes: [float32, float64]
  kernel: {func: "gradsmith_standard.kernels.layers:linear"}
  backward: linear_grad
  verify:
    shapes: {x: [2, 2, 3], weight: [4, 3], bias: [4]}

- backward_op: linear_grad
  forward: linear (Tensor x, Tensor weight, Tensor bias) -> Tensor(out)
  args: (Tensor x, Tensor weight, Tensor out_grad)
  output: Tensor(x_grad), Tensor(weight_grad), Tensor(bias_grad)
  invoke: |
    x_grad = matmul(out_grad, weight)
    weight_grad = _matmul_by_right(out_grad, x, weight.shape)
    width = out_grad.shape[-1]
    rows = out_grad if x.ndim == 2 else reshape(out_grad, (out_grad.size // (width or 1), width))
    bias_grad = sum(rows, 0)

- op: embedding
  doc: |
    The rows of weight that ids name. The row padding_idx gets no gradient.
    With sparse, the gradient of weight is SelectedRows.
  args: (Tensor<int64> ids, Tensor weight, int padding_idx = None, bool sparse = false)
  kernel:
    func: gradsmith_standard.kernels.layers:embedding
    param: [ids, weight, padding_idx]
  backward: embedding_grad
  verify:
    shapes: {weight: [4, 3]}
    values: {ids: [[0, 2], [2, 3]]}

- backward_op: embedding_grad
  forward: embedding (Tensor<int64> ids, Tensor weight, int padding_idx, bool sparse) -> Tensor(out)
  args: (Tensor ids, Tensor weight, Tensor out_grad, int padding_idx)
  output: Tensor<int64>(rows), Tensor(weight_grad)
  selected_rows: (rows -> weight_grad)
  no_need_buffer: weight
  invoke: |
    kept = None if padding_idx is None else ids != padding_idx % weight.shape[0]
    rows = ids if kept is None else ids[kept]
    weight_grad = out_grad if kept is None else out_grad[kept]

- op: dropout
  doc: Zeroes each element with probability p and divides the rest by 1 - p, while training.
  args: (Tensor x, float p = 0.5, bool training = true)
  dtypes: [float32, float64]
  require:
    p must be between 0 and 1: 0 <= p <= 1
  invoke: |
    x if p == 0 or not training
    else _dropout(x, _survivors(x.shape, p), 1 / (1 - p) if p < 1 else 0)

- op: _survivors
  args: (IntArray shape, float p)
  output: Tensor<bool>(out)
  kernel: {func: "gradsmith_standard.kernels.layers:survivors"}

- op: _dropout
  args: (Tensor x, Tensor<bool> survives, float scale)
  formula: x * scale if survives else 0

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
    dropout_p must be between 0 and 1: 0 <= dropout_p <= 1
  invoke: |
    scores = _attention_scores(query, key)
    is_flags = attn_mask is not None and attn_mask.dtype == bool
    mask = _mask_offsets(attn_mask, scores.dtype) if is_flags else attn_mask
    given = mask if mask is None or mask.dtype == scores.dtype else astype(mask, scores.dtype)
    causal = _causal_offsets(scores.shape[-2:], scores.dtype) if is_causal else None
    offsets = given if causal is None else causal if given is None else given + causal
    factor = (query.shape[-1] or 1) ** -0.5 if scale is None else scale
    out = matmul(dropout(_attention_weights(scores, offsets, factor), dropout_p), value)
  verify:
    shapes: {query: [2, 3, 2], key: [2, 4, 2], value: [2, 4, 3], attn_mask: [3, 4]}
    values: {is_causal: true, dropout_p: 0.25}

# query @ key.mT, as one op so that the gradient of key does not come out transposed.
- op: _attention_scores
  args: (Tensor query, Tensor key)
  dtypes: [float32, float64]
  kernel: {func: "gradsmith_standard.kernels.layers:attention_scores"}
  backward: attention_scores_grad

- backward_op: attention_scores_grad
  forward: _attention_scores (Tensor query, Tensor key) -> Tensor(out)
  args: (Tensor query, Tensor key, Tensor out_grad)
  output: Tensor(query_grad), Tensor(key_grad)
  invoke: matmul(out_grad, key), _matmul_by_right(out_grad, query, key.shape)

- op: _mask_offsets
  args: (Tensor<bool> attended, DataType dtype)
  kernel: {func: "gradsmith_standard.kernels.layers:mask_offsets"}

- op: _causal_offsets
  args: (IntArray shape, DataType dtype)
  kernel: {func: "gradsmith_standard.kernels.layers:causal_offsets"}

- op: _attention_weights
  args: (Tensor scores, Tensor offsets = None, float scale = 1)
  formula: |
    logits = scores * scale if offsets is None else scores * scale + offsets
    top = max(logits)
    # A query that may attend to nothing gets zeros, not NaN.
    powers = exp(logits - (0 if top == -inf else top))
    out = powers * (0 if top == -inf else 1 / sum(powers))
  grad:
    scores: out * (out_grad - sum(out_grad * out)) * scale
    offsets: out * (out_grad - sum(out_grad * out))
