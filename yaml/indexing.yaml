# What `x[key]` and `x[key] = value` call. In a key, a placeholder stands for each index array.
# With `picked_by`, a gradient holds only the picked elements and is zero elsewhere. The engine adds
# it to its total in place, so a pick costs what it picks.

- op: slice
  doc: A view of x by integers, slices, None and `...`.
  args: (Tensor x, Index key)
  kernel: {func: "gradsmith_standard.kernels.indexing:slice_of"}
  view: (x -> out)
  backward: slice_grad
  verify:
    values: {key: "1:, ::-2"}

- backward_op: slice_grad
  forward: slice (Tensor x, Index key) -> Tensor(out)
  args: (Tensor out_grad, Index key)
  output: Tensor(x_grad)
  picked_by: slice
  invoke: out_grad

- op: index
  doc: The elements of x that integer arrays or masks pick. Write it as `x[indices]`.
  args: (Tensor x, Tensor[] indices, Index key)
  kernel: {func: "gradsmith_standard.kernels.indexing:index"}
  backward: index_grad
  verify:
    values: {indices: [[0, 0, 2]], key: "array, 1:"}

- backward_op: index_grad
  forward: index (Tensor x, Tensor[] indices, Index key) -> Tensor(out)
  args: (Tensor[] indices, Tensor out_grad, Index key)
  output: Tensor(x_grad)
  picked_by: index
  invoke: out_grad

- op: index_put
  doc: A copy of x with the picked elements set. Of repeated writes, the last one counts.
  args: (Tensor x, Tensor value, Tensor[] indices, Index key)
  kernel: {func: "gradsmith_standard.kernels.indexing:index_put"}
  backward: index_put_grad
  verify:
    shapes: {value: [3, 1]}
    values: {indices: [[0, 0, 2]], key: "array, 1:"}

- backward_op: index_put_grad
  forward: index_put (Tensor x, Tensor value, Tensor[] indices, Index key) -> Tensor(out)
  args: (Tensor value, Tensor[] indices, Tensor out_grad, Index key)
  output: Tensor(x_grad), Tensor(value_grad)
  no_need_buffer: value
  invoke: |
    x_grad = index_put(out_grad, 0, indices, key)
    written = where(_last_writes(indices, key, out_grad.shape), index(out_grad, indices, key), 0)
    # NumPy lets a value have spare leading axes of length 1.
    value_grad = reshape(written, (1,) * (value.ndim - written.ndim) + written.shape)

- op: _last_writes
  args: (Tensor[] indices, Index key, IntArray shape)
  output: Tensor<bool>(out)
  kernel: {func: "gradsmith_standard.kernels.indexing:last_writes"}
