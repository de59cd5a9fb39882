# Linear algebra, on NumPy's BLAS and LAPACK.

- op: matmul
  doc: The matrix product, with NumPy's rules for vectors and for stacks of matrices.
  args: (Tensor x, Tensor y)
  dtypes: [float32, float64, int32, int64, bool]
  kernel: {func: "gradsmith_standard.kernels.matmul:matmul"}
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
  kernel: {func: "gradsmith_standard.kernels.matmul:gradient_by_left"}
  backward: matmul_by_left_grad

- backward_op: matmul_by_left_grad
  forward: _matmul_by_left (Tensor grad, Tensor y, IntArray shape) -> Tensor(out)
  args: (Tensor grad, Tensor y, Tensor out_grad)
  output: Tensor(grad_grad), Tensor(y_grad)
  invoke: matmul(out_grad, y), _matmul_by_right(out_grad, grad, y.shape)

- op: _matmul_by_right
  args: (Tensor x, Tensor grad, IntArray shape)
  kernel: {func: "gradsmith_standard.kernels.matmul:gradient_by_right"}
  backward: matmul_by_right_grad

- backward_op: matmul_by_right_grad
  forward: _matmul_by_right (Tensor x, Tensor grad, IntArray shape) -> Tensor(out)
  args: (Tensor x, Tensor grad, Tensor out_grad)
  output: Tensor(x_grad), Tensor(grad_grad)
  invoke: _matmul_by_left(grad, out_grad, x.shape), matmul(x, out_grad)

- op: solve
  doc: The solution of a @ out = b. b is one vector if it has one axis, else a stack of matrices.
  args: (Tensor a, Tensor b)
  dtypes: [float32, float64]
  kernel: {func: "numpy.linalg:solve"}
  backward: solve_grad
  verify:
    shapes: {b: [3, 2]}
    values: {a: [[3.0, 1.0, -0.5], [0.5, -2.0, 1.0], [1.0, 0.25, 4.0]]}

- backward_op: solve_grad
  forward: solve (Tensor a, Tensor b) -> Tensor(out)
  args: (Tensor a, Tensor b, Tensor out, Tensor out_grad)
  output: Tensor(a_grad), Tensor(b_grad)
  no_need_buffer: b
  invoke: |
    pulled = solve(a.mT, out_grad[..., None] if b.ndim == 1 else out_grad)
    a_grad = -matmul(pulled, out[..., None, :] if b.ndim == 1 else out.mT)
    b_grad = pulled[..., 0] if b.ndim == 1 else pulled

- op: cholesky
  doc: The lower triangle L with L @ L.mT = x, or with upper its transpose. x must be symmetric.
  args: (Tensor x, bool upper = false)
  dtypes: [float32, float64]
  kernel: {func: "gradsmith_standard.kernels.factoring:cholesky"}
  backward: cholesky_grad
  verify:
    values: {x: [[4.0, 1.0, -0.5], [1.0, 3.0, 0.25], [-0.5, 0.25, 2.0]]}

- backward_op: cholesky_grad
  forward: cholesky (Tensor x, bool upper) -> Tensor(out)
  args: (Tensor out, Tensor out_grad, bool upper)
  output: Tensor(x_grad)
  invoke: |
    right = out if upper else out.mT
    product = matmul(right, out_grad.mT if upper else out_grad)
    mirrored = tril(product) + tril(product, -1).mT
    x_grad = 0.5 * solve(right, solve(right, mirrored).mT)
