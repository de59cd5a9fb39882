# Picking by position and by rank. A negative index counts from the end, and one out of range is an
# IndexError. NaN ranks above every number.

- op: take
  doc: The elements of x at the indices along an axis, or in x flattened.
  args: (Tensor x, Tensor<int64> indices, int axis = None)
  kernel: {func: "numpy:ndarray.take"}
  backward: take_grad
  verify:
    values: {indices: [0, -1, 0]}

- backward_op: take_grad
  forward: take (Tensor x, Tensor<int64> indices, int axis) -> Tensor(out)
  args: (Tensor<int64> indices, Tensor out_grad, int axis)
  output: Tensor(x_grad)
  picked_by: take
  invoke: out_grad

- op: _add_taken
  args: (Tensor values, Tensor<int64> indices, IntArray shape, int axis = None)
  kernel: {func: "gradsmith_standard.kernels.gathering:add_taken"}
  backward: add_taken_grad

- backward_op: add_taken_grad
  forward: _add_taken (Tensor values, Tensor<int64> indices, IntArray shape, int axis) -> Tensor(out)
  args: (Tensor<int64> indices, Tensor out_grad, int axis)
  output: Tensor(values_grad)
  invoke: take(out_grad, indices, axis)

- op: take_along_axis
  doc: From each line of x along the axis, the elements that the same line of indices names.
  args: (Tensor x, Tensor<int64> indices, int axis = -1)
  kernel: {func: "numpy:take_along_axis"}
  backward: take_along_axis_grad
  verify:
    shapes: {x: [2, 3]}
    values: {indices: [[0, 0], [1, -1]]}

- backward_op: take_along_axis_grad
  forward: take_along_axis (Tensor x, Tensor<int64> indices, int axis) -> Tensor(out)
  args: (Tensor<int64> indices, Tensor out_grad, int axis)
  output: Tensor(x_grad)
  picked_by: take_along_axis
  invoke: out_grad

- op: scatter_add
  doc: A copy of x with values added where take_along_axis would read. Repeated indices add up.
  args: (Tensor x, Tensor<int64> indices, Tensor values, int axis = -1)
  dtypes: [float32, float64, int32, int64]
  kernel: {func: "gradsmith_standard.kernels.gathering:scatter_add"}
  backward: scatter_add_grad
  verify:
    shapes: {x: [2, 3], values: [2, 2]}
    values: {indices: [[0, 0], [1, -1]]}

- backward_op: scatter_add_grad
  forward: scatter_add (Tensor x, Tensor<int64> indices, Tensor values, int axis) -> Tensor(out)
  args: (Tensor<int64> indices, Tensor out_grad, int axis)
  output: Tensor(x_grad), Tensor(values_grad)
  invoke: out_grad, take_along_axis(out_grad, indices, axis)

- op: argsort
  doc: The indices that sort x along the axis. If stable, equal elements keep their order.
  args: (Tensor x, int axis = -1, bool descending = false, bool stable = true)
  output: Tensor<int64>(out)
  kernel: {func: "gradsmith_standard.kernels.gathering:argsort"}

- op: sort
  doc: x in order along the axis. If stable, equal elements keep their order for the gradient.
  args: (Tensor x, int axis = -1, bool descending = false, bool stable = true)
  kernel: {func: "gradsmith_standard.kernels.gathering:sort", param: [x, axis, descending]}
  backward: sort_grad

# Sorting values is several times faster than sorting indices, so only backward finds those.
- backward_op: sort_grad
  forward: sort (Tensor x, int axis, bool descending, bool stable) -> Tensor(out)
  args: (Tensor x, Tensor out_grad, int axis, bool descending, bool stable)
  output: Tensor(x_grad)
  invoke: scatter_add(zeros_like(x), argsort(x, axis, descending, stable), out_grad, axis)

- op: topk
  doc: The k largest or smallest along the axis, in order, and their indices. A tie keeps order.
  args: (Tensor x, int k, int axis = -1, bool largest = true)
  output: Tensor(values), Tensor<int64>(indices)
  kernel: {func: "gradsmith_standard.kernels.gathering:topk"}
  backward: topk_grad
  verify:
    shapes: {x: [2, 4]}
    values: {k: 2}

- backward_op: topk_grad
  forward: topk (Tensor x, int k, int axis, bool largest) -> Tensor(values), Tensor<int64>(indices)
  args: (Tensor x, Tensor<int64> indices, Tensor values_grad, int axis)
  output: Tensor(x_grad)
  no_need_buffer: x
  invoke: scatter_add(zeros_like(x), indices, values_grad, axis)
