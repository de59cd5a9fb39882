# New tensors.

- op: zeros
  doc: A tensor of zeros.
  args: (IntArray shape, DataType dtype = float64, bool requires_grad = false)
  kernel: {func: "numpy:zeros"}

- op: ones
  doc: A tensor of ones.
  args: (IntArray shape, DataType dtype = float64, bool requires_grad = false)
  kernel: {func: "numpy:ones"}

- op: empty
  doc: A tensor whose values are whatever its memory held.
  args: (IntArray shape, DataType dtype = float64, bool requires_grad = false)
  kernel: {func: "numpy:empty"}

- op: full
  doc: A tensor with one value throughout, by default in that value's dtype.
  args: (IntArray shape, Scalar fill_value, DataType dtype = None, bool requires_grad = false)
  kernel: {func: "numpy:full"}

- op: zeros_like
  doc: Zeros in the shape of x, and by default in its dtype.
  args: (Tensor x, DataType dtype = None, bool requires_grad = false)
  no_need_buffer: x
  invoke: zeros(x.shape, x.dtype if dtype is None else dtype)

- op: ones_like
  doc: Ones in the shape of x, and by default in its dtype.
  args: (Tensor x, DataType dtype = None, bool requires_grad = false)
  no_need_buffer: x
  invoke: ones(x.shape, x.dtype if dtype is None else dtype)

- op: empty_like
  doc: A tensor with unset values in the shape of x, and by default in its dtype.
  args: (Tensor x, DataType dtype = None, bool requires_grad = false)
  no_need_buffer: x
  invoke: empty(x.shape, x.dtype if dtype is None else dtype)

- op: full_like
  doc: One value in the shape of x, and by default in its dtype.
  args: (Tensor x, Scalar fill_value, DataType dtype = None, bool requires_grad = false)
  no_need_buffer: x
  invoke: full(x.shape, fill_value, x.dtype if dtype is None else dtype)
  verify:
    values: {fill_value: 2}

- op: arange
  doc: Numbers from start up to but without stop, or from 0 up to a single bound.
  args: >-
    (Scalar start, Scalar stop = None, Scalar step = 1, DataType dtype = None,
    bool requires_grad = false)
  kernel: {func: "gradsmith_standard.kernels.creation:arange"}

- op: linspace
  doc: num evenly spaced numbers from start to stop.
  args: >-
    (float start, float stop, int num, DataType dtype = float64, bool endpoint = true,
    bool requires_grad = false)
  kernel: {func: "gradsmith_standard.kernels.creation:linspace"}

- op: eye
  doc: A matrix with ones on the diagonal k places above the main one, and zeros elsewhere.
  args: >-
    (int n_rows, int n_cols = None, int k = 0, DataType dtype = float64,
    bool requires_grad = false)
  kernel: {func: "numpy:eye"}

- op: asarray
  doc: x as a tensor, on the same memory where it can be. copy demands or forbids a copy.
  args: (Tensor x, DataType dtype = None, bool copy = None)
  kernel: {func: "gradsmith_standard.kernels.creation:asarray"}
  view: (x -> out)
  backward: asarray_grad

- backward_op: asarray_grad
  forward: asarray (Tensor x, DataType dtype, bool copy) -> Tensor(out)
  args: (Tensor out_grad)
  output: Tensor(x_grad)
  invoke: out_grad

- op: meshgrid
  doc: A grid of coordinates for each vector of a list. "xy" swaps the first two axes of "ij".
  args: (Tensor[] arrays, str indexing = "xy")
  output: Tensor[](out)
  kernel: {func: "gradsmith_standard.kernels.creation:meshgrid"}
  backward: meshgrid_grad
  verify:
    shapes: {arrays: [[2], [3], [2]]}

- backward_op: meshgrid_grad
  forward: meshgrid (Tensor[] arrays, str indexing) -> Tensor[](out)
  args: (Tensor[] arrays, Tensor[] out_grad, str indexing)
  output: Tensor[](arrays_grad)
  no_need_buffer: arrays
  invoke: _sum_grids(out_grad, arrays, indexing)

- op: _sum_grids
  args: (Tensor[] grids, Tensor[] models, str indexing)
  output: Tensor[](out)
  no_need_buffer: models
  kernel: {func: "gradsmith_standard.kernels.creation:sum_grids"}
  backward: sum_grids_grad

- backward_op: sum_grids_grad
  forward: _sum_grids (Tensor[] grids, Tensor[] models, str indexing) -> Tensor[](out)
  args: (Tensor[] out_grad, str indexing)
  output: Tensor[](grids_grad)
  invoke: meshgrid(out_grad, indexing)

- op: rand
  doc: Random numbers, uniform from 0 up to but without 1. `manual_seed` makes them repeatable.
  args: (IntArray shape, DataType dtype = float64, bool requires_grad = false)
  kernel: {func: "gradsmith_standard.kernels.creation:rand"}

- op: randn
  doc: Random numbers from the standard normal distribution.
  args: (IntArray shape, DataType dtype = float64, bool requires_grad = false)
  kernel: {func: "gradsmith_standard.kernels.creation:randn"}

- op: randint
  doc: Random integers, uniform from low up to but without high.
  args: (int low, int high, IntArray shape, DataType dtype = int64)
  kernel: {func: "gradsmith_standard.kernels.creation:randint"}

- op: randperm
  doc: The integers from 0 to n - 1 in random order.
  args: (int n, DataType dtype = int64)
  kernel: {func: "gradsmith_standard.kernels.creation:randperm"}
