# The functors of SelectedRows on plain tensors, so that they get CUDA kernels. A GPU cannot raise
# an error, so a row that is out of range makes the values NaN.

- op: add
  doc: The sum of two SelectedRows, which lists the rows of both.
  args: (Tensor<int64> x_rows, Tensor x, Tensor<int64> y_rows, Tensor y)
  output: Tensor<int64>(rows), Tensor(value)
  layout: (N), (N, W), (M), (M, W) -> (N + M), (N + M, W)
  formula: |
    rows[i] = x_rows[i] if i < N else y_rows[i - N]
    value[i, w] = x[i, w] if i < N else y[i - N, w]

- op: add_tensor
  doc: The sum of a SelectedRows and a dense tensor, as a new dense tensor.
  args: (Tensor<int64> rows, Tensor value, Tensor dense)
  layout: (N), (N, W), (H, W) -> (H, W)
  formula: |
    stray = sum(detach(dense[rows[i], 0]) for i in range(N) if not 0 <= rows[i] < H)
    out[h, w] = dense[h, w] + sum(value[i, w] for i in range(N) if rows[i] == h) + stray

- op: merge_add
  doc: |
    The same SelectedRows, whose first `count` rows are sorted and unique.
    The rest are row 0 with zeros, so that no length depends on the data.
  args: (Tensor<int64> rows, Tensor value, int height)
  output: Tensor<int64>(merged_rows), Tensor(merged), Tensor<int64>(count)
  invoke: |
    listed = _listed(rows, height)
    slots, count = _slots(rows, listed, _running_counts(_block_counts(listed)))
    merged_rows, merged = _merged(rows, slots, value, height)
  verify:
    values: {rows: [2, 0, 2], height: 3}
    shapes: {value: [3, 2]}

# A row's slot is the number of listed rows below it, which are counted 1,024 at a time.
- op: _listed
  args: (Tensor<int64> rows, int height)
  output: Tensor<bool>(out)
  dtypes: [float32]
  layout: (N) -> (height + 1)
  formula: out[h] = h < height and any(True for i in range(N) if rows[i] == h)

- op: _block_counts
  args: (Tensor<bool> listed)
  output: Tensor<int64>(out)
  dtypes: [float32]
  layout: (H) -> (H // 1024 + 1)
  formula: out[b] = sum(listed[1024 * b + k] for k in range(1024) if 1024 * b + k < H)

- op: _running_counts
  args: (Tensor<int64> counts)
  output: Tensor<int64>(out)
  dtypes: [float32]
  layout: (B) -> (B + 1)
  formula: out[b] = sum(counts[c] for c in range(b))

- op: _slots
  args: (Tensor<int64> rows, Tensor<bool> listed, Tensor<int64> before)
  output: Tensor<int64>(slots), Tensor<int64>(count)
  dtypes: [float32]
  layout: (N), (H), (B) -> (N), ()
  pad: {listed: 0, before: 0}
  formula: |
    nearby[i] = sum(listed[rows[i] - 1 - k] for k in range(1024) if k < rows[i] % 1024)
    slots[i] = before[rows[i] // 1024] + nearby[i]
    count = before[B - 1]

- op: _merged
  args: (Tensor<int64> rows, Tensor<int64> slots, Tensor value, int height)
  output: Tensor<int64>(merged_rows), Tensor(merged)
  layout: (N), (N), (N, W) -> (N), (N, W)
  formula: |
    stray = inf - inf if any(not 0 <= rows[i] < height for i in range(N)) else 0
    merged_rows[s] = max(max(rows[i] for i in range(N) if slots[i] == s), 0)
    merged[s, w] = sum(value[i, w] for i in range(N) if slots[i] == s) + stray
