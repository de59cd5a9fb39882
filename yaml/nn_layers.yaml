# Dense layers, look-ups and dropout.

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
