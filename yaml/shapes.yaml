# Copies, views and shapes. A node sums a gradient back to its input's shape and casts it to its
# input's dtype, so some backward entries have nothing left to do.

- op: copy
  doc: A copy of x that keeps its history.
  args: (Tensor x)
  kernel: {func: "gradsmith_standard.kernels.shapes:copy"}
  backward: copy_grad

- backward_op: copy_grad
  forward: copy (Tensor x) -> Tensor(out)
  args: (Tensor out_grad)
  output: Tensor(x_grad)
  invoke: out_grad

- op: astype
  doc: A copy of x in another dtype.
  args: (Tensor x, DataType dtype)
  kernel: {func: "gradsmith_standard.kernels.shapes:astype"}
  backward: astype_grad

- backward_op: astype_grad
  forward: astype (Tensor x, DataType dtype) -> Tensor(out)
  args: (Tensor out_grad)
  output: Tensor(x_grad)
  invoke: out_grad

- op: reshape
  doc: x in another shape, as a view where its strides allow. One length may be -1.
  args: (Tensor x, IntArray shape)
  kernel: {func: "gradsmith_standard.kernels.shapes:reshape"}
  view: (x -> out)
  backward: reshape_grad
  verify:
    values: {shape: [2, -1]}

- backward_op: reshape_grad
  forward: reshape (Tensor x, IntArray shape) -> Tensor(out)
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  no_need_buffer: x
  invoke: reshape(out_grad, x.shape)

- op: broadcast_to
  doc: A read-only view of x, repeated to fill the shape.
  args: (Tensor x, IntArray shape)
  kernel: {func: "gradsmith_standard.kernels.shapes:broadcast_to"}
  view: (x -> out)
  backward: broadcast_to_grad
  verify:
    shapes: {x: [3, 1]}
    values: {shape: [2, 3, 4]}

- backward_op: broadcast_to_grad
  forward: broadcast_to (Tensor x, IntArray shape) -> Tensor(out)
  args: (Tensor out_grad)
  output: Tensor(x_grad)
  invoke: out_grad

- op: permute_dims
  doc: A view of x with its axes in the given order, or reversed.
  args: (Tensor x, int[] axes = None)
  kernel: {func: "gradsmith_standard.kernels.shapes:permute_dims"}
  view: (x -> out)
  backward: permute_dims_grad
  verify:
    shapes: {x: [2, 3, 2]}
    values: {axes: [1, -1, 0]}

- backward_op: permute_dims_grad
  forward: permute_dims (Tensor x, int[] axes) -> Tensor(out)
  args: (Tensor out_grad, int[] axes)
  output: Tensor(x_grad)
  kernel: {func: "gradsmith_standard.kernels.shapes:unpermute_dims"}
  view: (out_grad -> x_grad)
  backward: permute_dims_double_grad

- backward_op: permute_dims_double_grad
  forward: permute_dims_grad (Tensor grad_out, int[] axes) -> Tensor(grad_x)
  args: (Tensor grad_x_grad, int[] axes)
  output: Tensor(grad_out_grad)
  invoke: permute_dims(grad_x_grad, axes)

- op: matrix_transpose
  doc: A view of x with its last two axes swapped.
  args: (Tensor x)
  kernel: {func: "numpy:matrix_transpose"}
  view: (x -> out)
  backward: matrix_transpose_grad

- backward_op: matrix_transpose_grad
  forward: matrix_transpose (Tensor x) -> Tensor(out)
  args: (Tensor out_grad)
  output: Tensor(x_grad)
  invoke: matrix_transpose(out_grad)

- op: squeeze
  doc: A view of x without the given axes of length 1, or without all of them.
  args: (Tensor x, int[] axis = None)
  kernel: {func: "numpy:squeeze"}
  view: (x -> out)
  backward: squeeze_grad
  verify:
    shapes: {x: [3, 1, 2]}

- backward_op: squeeze_grad
  forward: squeeze (Tensor x, int[] axis) -> Tensor(out)
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  no_need_buffer: x
  invoke: reshape(out_grad, x.shape)

- op: stack
  doc: Joins tensors of one shape along a new axis.
  args: (Tensor[] arrays, int axis = 0)
  kernel: {func: "gradsmith_standard.kernels.shapes:stack"}
  backward: stack_grad

- backward_op: stack_grad
  forward: stack (Tensor[] arrays, int axis) -> Tensor(out)
  args: (Tensor out_grad, int axis)
  output: Tensor[](arrays_grad)
  invoke: unstack(out_grad, axis)

- op: unstack
  doc: A view of x for each index of the axis.
  args: (Tensor x, int axis = 0)
  output: Tensor[](out)
  kernel: {func: "gradsmith_standard.kernels.shapes:unstack"}
  view: (x -> out)
  backward: unstack_grad

- backward_op: unstack_grad
  forward: unstack (Tensor x, int axis) -> Tensor[](out)
  args: (Tensor[] out_grad, int axis)
  output: Tensor(x_grad)
  invoke: stack(out_grad, axis)

- op: expand_dims
  doc: A view of x with new axes of length 1 at the given places of the result.
  args: (Tensor x, int[] axis = 0)
  kernel: {func: "numpy:expand_dims"}
  view: (x -> out)
  backward: expand_dims_grad

- backward_op: expand_dims_grad
  forward: expand_dims (Tensor x, int[] axis) -> Tensor(out)
  args: (Tensor out_grad, int[] axis)
  output: Tensor(x_grad)
  invoke: squeeze(out_grad, axis)

- op: moveaxis
  doc: A view of x with some axes moved to new places. The others keep their order.
  args: (Tensor x, int[] source, int[] destination)
  kernel: {func: "numpy:moveaxis"}
  view: (x -> out)
  backward: moveaxis_grad
  verify:
    shapes: {x: [2, 3, 2]}
    values: {source: [0], destination: [-1]}

- backward_op: moveaxis_grad
  forward: moveaxis (Tensor x, int[] source, int[] destination) -> Tensor(out)
  args: (Tensor out_grad, int[] source, int[] destination)
  output: Tensor(x_grad)
  invoke: moveaxis(out_grad, destination, source)

- op: swapaxes
  doc: A view of x with two axes swapped.
  args: (Tensor x, int axis1, int axis2)
  kernel: {func: "numpy:ndarray.swapaxes"}
  view: (x -> out)
  backward: swapaxes_grad
  verify:
    values: {axis1: 0, axis2: -1}

- backward_op: swapaxes_grad
  forward: swapaxes (Tensor x, int axis1, int axis2) -> Tensor(out)
  args: (Tensor out_grad, int axis1, int axis2)
  output: Tensor(x_grad)
  invoke: swapaxes(out_grad, axis1, axis2)

- op: broadcast_arrays
  doc: A copy of each tensor of a list, repeated to fill the shape that they all broadcast to.
  args: (Tensor[] arrays)
  output: Tensor[](out)
  kernel: {func: "gradsmith_standard.kernels.shapes:broadcast_arrays"}
  backward: broadcast_arrays_grad
  verify:
    shapes: {arrays: [[2, 1], [3]]}

- backward_op: broadcast_arrays_grad
  forward: broadcast_arrays (Tensor[] arrays) -> Tensor[](out)
  args: (Tensor[] out_grad)
  output: Tensor[](arrays_grad)
  invoke: out_grad
