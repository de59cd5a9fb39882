# Joining, cutting, repeating and padding. All are linear, so each backward is the adjoint, and the
# adjoint's backward is the op again. An argument that NumPy reads by its rank is a Tensor<int64>.

- op: concat
  doc: Joins tensors along an axis that they have, or with None joins them flattened.
  args: (Tensor[] arrays, int axis = 0)
  optional: axis
  kernel: {func: "numpy:concatenate"}
  backward: concat_grad
  verify:
    shapes: {arrays: [[2, 3], [1, 3]]}

- backward_op: concat_grad
  forward: concat (Tensor[] arrays, int axis) -> Tensor(out)
  args: (Tensor[] arrays, Tensor out_grad, int axis)
  output: Tensor[](arrays_grad)
  no_need_buffer: arrays
  invoke: _split_like(out_grad, arrays, axis)

- op: _split_like
  args: (Tensor x, Tensor[] models, int axis = None)
  output: Tensor[](out)
  no_need_buffer: models
  kernel: {func: "gradsmith_standard.kernels.rearranging:split_like"}
  view: (x -> out)
  backward: split_like_grad

- backward_op: split_like_grad
  forward: _split_like (Tensor x, Tensor[] models, int axis) -> Tensor[](out)
  args: (Tensor[] out_grad, int axis)
  output: Tensor(x_grad)
  invoke: concat(out_grad, axis)

- op: split
  doc: Views of x in a number of equal parts, or cut before each of a list of ascending indices.
  args: (Tensor x, Tensor<int64> indices_or_sections, int axis = 0)
  output: Tensor[](out)
  kernel: {func: "gradsmith_standard.kernels.rearranging:split"}
  view: (x -> out)
  backward: split_grad
  verify:
    shapes: {x: [4, 2]}
    values: {indices_or_sections: [1, 3]}

- backward_op: split_grad
  forward: split (Tensor x, Tensor<int64> indices_or_sections, int axis) -> Tensor[](out)
  args: (Tensor[] out_grad, int axis)
  output: Tensor(x_grad)
  invoke: concat(out_grad, axis)

- op: flip
  doc: A view of x in reverse order along the axes, or along all of them.
  args: (Tensor x, int[] axis = None)
  kernel: {func: "gradsmith_standard.kernels.rearranging:flip"}
  view: (x -> out)
  backward: flip_grad

- backward_op: flip_grad
  forward: flip (Tensor x, int[] axis) -> Tensor(out)
  args: (Tensor out_grad, int[] axis)
  output: Tensor(x_grad)
  invoke: flip(out_grad, axis)

- op: roll
  doc: x shifted along the axes, or as if flattened. What leaves at one end enters at the other.
  args: (Tensor x, int[] shift, int[] axis = None)
  kernel: {func: "numpy:roll"}
  backward: roll_grad
  verify:
    values: {shift: [2]}

- backward_op: roll_grad
  forward: roll (Tensor x, int[] shift, int[] axis) -> Tensor(out)
  args: (Tensor out_grad, int[] shift, int[] axis)
  output: Tensor(x_grad)
  # In a mirror, the same shift goes the other way.
  invoke: flip(roll(flip(out_grad), shift, axis))

- op: tile
  doc: The whole of x, repeated a number of times along each axis.
  args: (Tensor x, IntArray repetitions)
  kernel: {func: "numpy:tile"}
  backward: tile_grad
  verify:
    shapes: {x: [2, 2]}
    values: {repetitions: [2, 1, 2]}

- backward_op: tile_grad
  forward: tile (Tensor x, IntArray repetitions) -> Tensor(out)
  args: (Tensor x, Tensor out_grad, IntArray repetitions)
  output: Tensor(x_grad)
  no_need_buffer: x
  invoke: _sum_tiles(out_grad, repetitions, x.shape)

- op: _sum_tiles
  args: (Tensor x, IntArray repetitions, IntArray shape)
  kernel: {func: "gradsmith_standard.kernels.rearranging:sum_tiles"}
  backward: sum_tiles_grad

- backward_op: sum_tiles_grad
  forward: _sum_tiles (Tensor x, IntArray repetitions, IntArray shape) -> Tensor(out)
  args: (Tensor out_grad, IntArray repetitions)
  output: Tensor(x_grad)
  invoke: tile(out_grad, repetitions)

- op: repeat
  doc: Each element of x repeated along the axis, or flattened; by one count, or by one for each.
  args: (Tensor x, Tensor<int64> repeats, int axis = None)
  kernel: {func: "numpy:ndarray.repeat"}
  backward: repeat_grad
  verify:
    shapes: {x: [3]}
    values: {repeats: [2, 0, 3]}

- backward_op: repeat_grad
  forward: repeat (Tensor x, Tensor<int64> repeats, int axis) -> Tensor(out)
  args: (Tensor x, Tensor<int64> repeats, Tensor out_grad, int axis)
  output: Tensor(x_grad)
  no_need_buffer: x
  invoke: |
    sources = repeat(arange(x.size if axis is None or x.ndim == 0 else x.shape[axis]), repeats)
    x_grad = _add_taken(out_grad, sources, x.shape, axis)

- op: pad
  doc: x with a border, as in NumPy. The modes are constant, edge, reflect, symmetric and wrap.
  args: (Tensor x, Tensor<int64> pad_width, str mode = "constant", Scalar constant_values = 0)
  kernel: {func: "gradsmith_standard.kernels.rearranging:pad"}
  backward: pad_grad
  verify:
    shapes: {x: [2, 3]}
    values: {pad_width: [[1, 0], [2, 1]], mode: reflect}

- backward_op: pad_grad
  forward: pad (Tensor x, Tensor<int64> pad_width, str mode, Scalar constant_values) -> Tensor(out)
  args: (Tensor<int64> pad_width, Tensor out_grad, str mode)
  output: Tensor(x_grad)
  invoke: _fold_border(out_grad, pad_width, mode)

- op: _fold_border
  args: (Tensor x, Tensor<int64> pad_width, str mode)
  kernel: {func: "gradsmith_standard.kernels.rearranging:fold_border"}
  view: (x -> out)
  backward: fold_border_grad

- backward_op: fold_border_grad
  forward: _fold_border (Tensor x, Tensor<int64> pad_width, str mode) -> Tensor(out)
  args: (Tensor<int64> pad_width, Tensor out_grad, str mode)
  output: Tensor(x_grad)
  invoke: pad(out_grad, pad_width, mode)

- op: tril
  doc: x with zeros above the diagonal that is k places above the main one.
  args: (Tensor x, int k = 0)
  require:
    x needs at least one axis: x.ndim > 0
  kernel: {func: "numpy:tril"}
  backward: tril_grad

- backward_op: tril_grad
  forward: tril (Tensor x, int k) -> Tensor(out)
  args: (Tensor out_grad, int k)
  output: Tensor(x_grad)
  invoke: tril(out_grad, k)

- op: triu
  doc: x with zeros below the diagonal that is k places above the main one.
  args: (Tensor x, int k = 0)
  require:
    x needs at least one axis: x.ndim > 0
  kernel: {func: "numpy:triu"}
  backward: triu_grad

- backward_op: triu_grad
  forward: triu (Tensor x, int k) -> Tensor(out)
  args: (Tensor out_grad, int k)
  output: Tensor(x_grad)
  invoke: triu(out_grad, k)
