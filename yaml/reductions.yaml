# Reductions over any set of axes; None means all of them.

- op: sum
  doc: The sum along the axes. Integers and booleans give int64.
  args: (Tensor x, int[] axis = None, bool keepdims = false)
  dtypes: [float32, float64, int64]
  formula: sum(x)

- op: mean
  doc: The mean along the axes.
  args: (Tensor x, int[] axis = None, bool keepdims = false)
  formula: mean(x)

- op: max
  doc: The largest value along the axes, or NaN if there is one. Ties share the gradient.
  args: (Tensor x, int[] axis = None, bool keepdims = false)
  dtypes: [float32, float64, int32, int64, bool]
  formula: max(x)

- op: min
  doc: The smallest value along the axes, or NaN if there is one. Ties share the gradient.
  args: (Tensor x, int[] axis = None, bool keepdims = false)
  dtypes: [float32, float64, int32, int64, bool]
  formula: min(x)

- op: var
  doc: The variance along the axes. The divisor is the number of elements minus correction.
  args: (Tensor x, int[] axis = None, float correction = 0, bool keepdims = false)
  formula: sum((x - mean(x))**2) / maximum(sum(1) - correction, 0)

- op: std
  doc: The square root of `var`. Where that is 0, so is the gradient.
  args: (Tensor x, int[] axis = None, float correction = 0, bool keepdims = false)
  formula: |
    variance = sum((x - mean(x))**2) / maximum(sum(1) - correction, 0)
    out = sqrt(variance) if variance != 0 else 0

- op: logsumexp
  doc: log(sum(exp(x))) along the axes, without overflow. Where all are -inf, the gradient is 0.
  args: (Tensor x, int[] axis = None, bool keepdims = false)
  dtypes: [float32, float64]
  # Nothing has no maximum, but it has a sum.
  invoke: _logsumexp(x, axis, keepdims) if x.size else log(sum(x, axis, keepdims))

- op: _logsumexp
  args: (Tensor x, int[] axis = None, bool keepdims = false)
  formula: |
    top = detach(max(x))
    shift = top if abs(top) < inf else 0
    total = sum(exp(x - shift))
    out = log(total) + shift if total != 0 else -inf

- op: norm
  doc: The vector norm along the axes; ord is any number, inf or -inf. Its slope at 0 is 0.
  args: (Tensor x, float ord = 2, int[] axis = None, bool keepdims = false)
  dtypes: [float32, float64]
  invoke: |
    _euclidean_norm(x, axis, keepdims) if ord == 2
    else astype(sum(x != 0, axis, keepdims), x.dtype) if ord == 0
    else sum(abs(x), axis, keepdims) if ord == 1 or (ord == inf and x.size == 0)
    else max(abs(x), axis, keepdims) if ord == inf
    else min(abs(x), axis, keepdims) if ord == -inf
    else _power_norm(x, ord, axis, keepdims)

- op: _euclidean_norm
  args: (Tensor x, int[] axis = None, bool keepdims = false)
  formula: |
    total = sum(x**2)
    out = sqrt(total) if total != 0 else 0

- op: _power_norm
  args: (Tensor x, float ord = 3, int[] axis = None, bool keepdims = false)
  formula: |
    total = sum(abs(x)**ord if x != 0 else 0 if ord > 0 else inf)
    out = total**(1 / ord) if total != 0 else 0 if ord > 0 else inf

- op: argmax
  doc: The index of the first largest value or NaN along the axes, counted as if flattened.
  args: (Tensor x, int[] axis = None, bool keepdims = false)
  output: Tensor<int64>(out)
  kernel: {func: "gradsmith_runtime.array_kernels.reductions:argmax"}

- op: argmin
  doc: The index of the first smallest value or NaN along the axes, counted as if flattened.
  args: (Tensor x, int[] axis = None, bool keepdims = false)
  output: Tensor<int64>(out)
  kernel: {func: "gradsmith_runtime.array_kernels.reductions:argmin"}

- op: any
  doc: Whether some element along the axes is not zero.
  args: (Tensor x, int[] axis = None, bool keepdims = false)
  output: Tensor<bool>(out)
  kernel: {func: "gradsmith_runtime.array_kernels.reductions:any_of"}

- op: all
  doc: Whether no element along the axes is zero.
  args: (Tensor x, int[] axis = None, bool keepdims = false)
  output: Tensor<bool>(out)
  kernel: {func: "gradsmith_runtime.array_kernels.reductions:all_of"}
