# Running sums, running products, and the product. No derivative here divides by an element, so
# all are right at zeros, at every order.

- op: cumulative_sum
  doc: The running sum along the axis, which only a vector may omit. Integers give int64.
  args: (Tensor x, int axis = None, bool include_initial = false)
  dtypes: [float32, float64, int64]
  kernel: {func: "gradsmith_standard.kernels.reductions:cumulative_sum"}
  backward: cumulative_sum_grad
  verify:
    values: {axis: 0}

- backward_op: cumulative_sum_grad
  forward: cumulative_sum (Tensor x, int axis, bool include_initial) -> Tensor(out)
  args: (Tensor out_grad, int axis, bool include_initial)
  output: Tensor(x_grad)
  invoke: |
    from_end = flip(cumulative_sum(flip(out_grad, axis), axis), axis)
    x_grad = split(from_end, [1], axis or 0)[1] if include_initial else from_end

- op: cumulative_prod
  doc: The running product along the axis, which only a vector may omit. Integers give int64.
  args: (Tensor x, int axis = None, bool include_initial = false)
  dtypes: [float32, float64, int64]
  kernel: {func: "gradsmith_standard.kernels.reductions:cumulative_prod"}
  backward: cumulative_prod_grad
  verify:
    values: {axis: 0}

- backward_op: cumulative_prod_grad
  forward: cumulative_prod (Tensor x, int axis, bool include_initial) -> Tensor(out)
  args: (Tensor x, Tensor out, Tensor out_grad, int axis, bool include_initial)
  output: Tensor(x_grad)
  invoke: |
    factors = swapaxes(x if x.ndim else x[None], axis or 0, -1)
    products = swapaxes(out, axis or 0, -1)
    grads = swapaxes(out_grad, axis or 0, -1)
    before = products[..., :-1] if include_initial else _delayed(products, 1)
    after = _linear_scan(factors, grads[..., 1:] if include_initial else grads, true)
    x_grad = swapaxes(before * after, axis or 0, -1)

# Each line moved one place on, with `first` in front.
- op: _delayed
  args: (Tensor x, Scalar first = 0)
  invoke: concat([full((*x.shape[:-1], 1), first, x.dtype), x], -1)[..., :-1]

# A running sum of terms, scaled by links[i] on its way between places i - 1 and i. Its adjoint is
# the same scan in the other direction.
- op: _linear_scan
  args: (Tensor links, Tensor terms, bool reverse = false)
  layout: (n), (n) -> (n)
  c: |
    if (n == 0) return;
    if (reverse) {
        double total = out[n - 1] = terms[n - 1];
        for (int64_t i = n - 1; i > 0; i--) out[i - 1] = total = links[i] * total + terms[i - 1];
    } else {
        double total = out[0] = terms[0];
        for (int64_t i = 1; i < n; i++) out[i] = total = links[i] * total + terms[i];
    }
  backward: linear_scan_grad

- backward_op: linear_scan_grad
  forward: _linear_scan (Tensor links, Tensor terms, bool reverse) -> Tensor(out)
  args: (Tensor links, Tensor out, Tensor out_grad, bool reverse)
  output: Tensor(links_grad), Tensor(terms_grad)
  invoke: |
    terms_grad = _linear_scan(links, out_grad, not reverse)
    links_grad = _delayed(terms_grad) * out if reverse else terms_grad * _delayed(out)

- op: prod
  doc: The product along the axes. Integers and booleans give int64.
  args: (Tensor x, int[] axis = None, bool keepdims = false)
  dtypes: [float32, float64, int64]
  kernel: {func: "gradsmith_standard.kernels.reductions:prod"}
  backward: prod_grad

- backward_op: prod_grad
  forward: prod (Tensor x, int[] axis, bool keepdims) -> Tensor(out)
  args: (Tensor x, Tensor out_grad, int[] axis)
  output: Tensor(x_grad)
  invoke: |
    rows = _as_rows(x, axis)
    before = cumulative_prod(rows, -1, true)[:, :-1]
    after = cumulative_prod(rows[:, ::-1], -1, true)[:, :-1][:, ::-1]
    x_grad = _from_rows(reshape(out_grad, (out_grad.size, 1)) * (before * after), x.shape, axis)

# A matrix with one row for each slice that a reduction along the axes sees.
- op: _as_rows
  args: (Tensor x, int[] axis = None)
  kernel: {func: "gradsmith_standard.kernels.reductions:as_rows"}
  view: (x -> out)
  backward: as_rows_grad

- backward_op: as_rows_grad
  forward: _as_rows (Tensor x, int[] axis) -> Tensor(out)
  args: (Tensor x, Tensor out_grad, int[] axis)
  output: Tensor(x_grad)
  no_need_buffer: x
  invoke: _from_rows(out_grad, x.shape, axis)

- op: _from_rows
  args: (Tensor rows, IntArray shape, int[] axis = None)
  kernel: {func: "gradsmith_standard.kernels.reductions:from_rows"}
  view: (rows -> out)
  backward: from_rows_grad

- backward_op: from_rows_grad
  forward: _from_rows (Tensor rows, IntArray shape, int[] axis) -> Tensor(out)
  args: (Tensor out_grad, int[] axis)
  output: Tensor(rows_grad)
  invoke: _as_rows(out_grad, axis)
