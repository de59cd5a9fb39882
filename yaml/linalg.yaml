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

# The rest are behind `gs.linalg`. Where a derivative does not exist, these give NaN or an error.

- op: _slogdet
  args: (Tensor x)
  output: Tensor(sign), Tensor(logarithm)
  dtypes: [float32, float64]
  kernel: {func: "gradsmith_standard.kernels.factoring:slogdet"}
  backward: slogdet_grad

- backward_op: slogdet_grad
  forward: _slogdet (Tensor x) -> Tensor(sign), Tensor(logarithm)
  args: (Tensor x, Tensor sign, Tensor sign_grad, Tensor logarithm_grad)
  output: Tensor(x_grad)
  invoke: |
    is_singular = (sign == 0)[..., None, None]
    safe = where(is_singular, eye(x.shape[-1], dtype=x.dtype), x)
    slopes = solve(safe.mT, _diagonal_matrix(logarithm_grad[..., None], x.shape[-1]))
    x_grad = _undefined_where(slopes, logical_and(is_singular, logarithm_grad[..., None, None] != 0))

- op: _det
  args: (Tensor x)
  dtypes: [float32, float64]
  kernel: {func: "numpy.linalg:det"}
  backward: det_grad

- backward_op: det_grad
  forward: _det (Tensor x) -> Tensor(out)
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  invoke: out_grad[..., None, None] * _cofactors(x)

# Unlike an inverse, these two are right at a singular matrix.
- op: _cofactors
  args: (Tensor x)
  kernel: {func: "gradsmith_standard.kernels.factoring:cofactors"}
  backward: cofactors_grad

- backward_op: cofactors_grad
  forward: _cofactors (Tensor x) -> Tensor(out)
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  invoke: _cofactor_slopes(x, out_grad)

- op: _cofactor_slopes
  args: (Tensor x, Tensor direction)
  kernel: {func: "gradsmith_standard.kernels.factoring:cofactor_slopes"}
  backward: cofactor_slopes_grad

- backward_op: cofactor_slopes_grad
  forward: _cofactor_slopes (Tensor x, Tensor direction) -> Tensor(out)
  args: (Tensor x, Tensor out_grad)
  output: Tensor(direction_grad)
  invoke: _cofactor_slopes(x, out_grad)

- op: _diagonal_matrix
  args: (Tensor x, int size)
  invoke: where(eye(size, dtype=bool), x[..., None], 0)

# Which pairs of values are equal within rounding, and which are 0.
- op: _ties
  args: (Tensor values, int size)
  output: Tensor<bool>(are_equal), Tensor<bool>(are_zero)
  kernel: {func: "gradsmith_standard.kernels.factoring:ties"}

# Equal values share their gradient, as the ties of `max` do.
- op: _shared
  args: (Tensor grad, Tensor<bool> are_equal)
  invoke: |
    total = sum(where(are_equal, grad[..., None, :], 0), -1)
    out = _diagonal_matrix(total / astype(sum(are_equal, -1), grad.dtype), grad.shape[-1])

# How the vectors turn into each other. Those of equal values do no harm while nothing uses them.
- op: _turning
  args: (Tensor vectors, Tensor grad, Tensor gaps, Tensor<bool> are_equal)
  invoke: |
    product = matmul(vectors.mT, grad)
    is_lost = logical_and(are_equal != eye(gaps.shape[-1], dtype=bool), any(grad != 0, -2, true))
    out = (product - product.mT) / _undefined_where(where(are_equal, 1, gaps), is_lost)

- op: _undefined_where
  args: (Tensor x, Tensor<bool> condition)
  invoke: multiply(x, astype(where(condition, inf - inf, 1.0), x.dtype))

- op: _eigh
  args: (Tensor x)
  output: Tensor(values), Tensor(vectors)
  dtypes: [float32, float64]
  kernel: {func: "gradsmith_standard.kernels.factoring:eigh"}
  backward: eigh_grad

- backward_op: eigh_grad
  forward: _eigh (Tensor x) -> Tensor(values), Tensor(vectors)
  args: (Tensor values, Tensor vectors, Tensor values_grad, Tensor vectors_grad)
  output: Tensor(x_grad)
  optional: vectors_grad
  invoke: |
    are_equal = _ties(values, values.shape[-1])[0]
    gaps = values[..., None, :] - values[..., None]
    turning = 0 if vectors_grad is None else 0.5 * _turning(vectors, vectors_grad, gaps, are_equal)
    x_grad = matmul(matmul(vectors, _shared(values_grad, are_equal) + turning), vectors.mT)

- op: _svd
  args: (Tensor x)
  output: Tensor(u), Tensor(s), Tensor(v)
  dtypes: [float32, float64]
  kernel: {func: "gradsmith_standard.kernels.factoring:svd"}
  backward: svd_grad

- backward_op: svd_grad
  forward: _svd (Tensor x) -> Tensor(u), Tensor(s), Tensor(v)
  args: (Tensor u, Tensor s, Tensor v, Tensor u_grad, Tensor s_grad, Tensor v_grad)
  output: Tensor(x_grad)
  optional: u_grad, v_grad
  invoke: |
    size = u.shape[-2] if u.shape[-2] > v.shape[-2] else v.shape[-2]
    are_equal, are_zero = _ties(s, size)
    # A singular value has a kink at 0, as `abs` has.
    plain = matmul(matmul(u, _shared(where(are_zero, 0, s_grad), are_equal)), v.mT)
    left = 0 if u_grad is None else matmul(_by_vectors(u, u_grad, s, size), v.mT)
    right = 0 if v_grad is None else matmul(u, _by_vectors(v, v_grad, s, size).mT)
    x_grad = plain + left + right

- op: _by_vectors
  args: (Tensor u, Tensor grad, Tensor s, int size)
  invoke: |
    are_equal, are_zero = _ties(s, size)
    own, is_zero = s[..., None, :], are_zero[..., None, :]
    turning = _turning(u, grad, own - s[..., None], are_equal)
    within = matmul(u, turning * (own / where(are_equal, 1, own + s[..., None])))
    beyond = (grad - matmul(u, matmul(u.mT, grad))) / where(is_zero, 1, own)
    total = within if u.shape[-2] == u.shape[-1] else within + beyond
    out = _undefined_where(total, logical_and(is_zero, any(grad != 0, -2, true)))

# It takes no more columns than rows.
- op: _qr
  args: (Tensor x)
  output: Tensor(q), Tensor(r)
  dtypes: [float32, float64]
  kernel: {func: "gradsmith_standard.kernels.factoring:qr"}
  backward: qr_grad

- backward_op: qr_grad
  forward: _qr (Tensor x) -> Tensor(q), Tensor(r)
  args: (Tensor q, Tensor r, Tensor q_grad, Tensor r_grad)
  output: Tensor(x_grad)
  invoke: |
    product = matmul(r, r_grad.mT) - matmul(q_grad.mT, q)
    total = q_grad + matmul(q, tril(product) + tril(product, -1).mT)
    pivots = sum(where(eye(r.shape[-1], dtype=bool), r, 0), -1)
    lacks_rank = any(_ties(pivots, q.shape[-2])[1], -1)[..., None, None]
    safe = where(lacks_rank, eye(r.shape[-1], dtype=r.dtype), r)
    x_grad = _undefined_where(solve(safe, total.mT).mT, lacks_rank)

# Columns that complete those of x to a basis. Any would do, so they have no derivative.
- op: _complement
  args: (Tensor x)
  kernel: {func: "gradsmith_standard.kernels.factoring:complement"}
  backward: complement_grad

- backward_op: complement_grad
  forward: _complement (Tensor x) -> Tensor(out)
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  no_need_buffer: x
  invoke: broadcast_to(sum(_undefined_where(out_grad, out_grad != 0), (-2, -1), true), x.shape)
