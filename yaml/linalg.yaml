# Linear algebra, on NumPy's BLAS and LAPACK.

- op: matmul
  doc: The matrix product, with NumPy's rules for vectors and for stacks of matrices.
  args: (Tensor x, Tensor y)
  dtypes: [float32, float64, int32, int64, bool]
  kernel: {func: "gradsmith_runtime.array_kernels.matmul:matmul"}
  backward: matmul_grad
  verify:
    shapes: {x: [2, 2, 3], y: [3, 2]}

- backward_op: matmul_grad
  forward: matmul (Tensor x, Tensor y) -> Tensor(out)
  args: (Tensor x, Tensor y, Tensor out_grad)
  output: Tensor(x_grad), Tensor(y_grad)
  invoke: _matmul_by_left(out_grad, y, x.shape), _matmul_by_right(x, out_grad, y.shape)

# The derivatives of these two are again among the three, so every order is covered.
- op: _matmul_by_left
  args: (Tensor grad, Tensor y, IntArray shape)
  kernel: {func: "gradsmith_runtime.array_kernels.matmul:gradient_by_left"}
  backward: matmul_by_left_grad

- backward_op: matmul_by_left_grad
  forward: _matmul_by_left (Tensor grad, Tensor y, IntArray shape) -> Tensor(out)
  args: (Tensor grad, Tensor y, Tensor out_grad)
  output: Tensor(grad_grad), Tensor(y_grad)
  invoke: matmul(out_grad, y), _matmul_by_right(out_grad, grad, y.shape)

- op: _matmul_by_right
  args: (Tensor x, Tensor grad, IntArray shape)
  kernel: {func: "gradsmith_runtime.array_kernels.matmul:gradient_by_right"}
  backward: matmul_by_right_grad

- backward_op: matmul_by_right_grad
  forward: _matmul_by_right (Tensor x, Tensor grad, IntArray shape) -> Tensor(out)
  args: (Tensor x, Tensor grad, Tensor out_grad)
  output: Tensor(x_grad), Tensor(grad_grad)
  invoke: _matmul_by_left(grad, out_grad, x.shape), matmul(x, out_grad)
