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

# `var`, `std` and `layer_norm` work on x times `unit`, a power of two that keeps squares in range
# and changes no digit. The factor 0.8 keeps `unit` itself in range. What rounding left in the mean
# is taken out again, so equal numbers of any size have no spread.
- op: var
  doc: The variance along the axes. The divisor is the number of elements minus correction.
  args: (Tensor x, int[] axis = None, float correction = 0, bool keepdims = false)
  formula: |
    scaled = x * (0.5 / sum(1))
    size = sum(abs(scaled))
    unit = detach(2 ** round(-0.8 * log2(size)) if 0 < size < inf else 1)
    rough = x * unit - detach(mean(x) * unit if abs(mean(x)) < inf else sum(scaled) * unit * 2)
    centered = rough - mean(rough)
    squares = sum(rough * rough) - mean(rough) * sum(rough)
    divisor = maximum(sum(1) - correction, 0)
    out = abs(squares) / divisor / unit / unit
  grad:
    x: centered * (2 * out_grad / divisor / unit)

- op: std
  doc: The square root of `var`. Where that is 0, so is the gradient.
  args: (Tensor x, int[] axis = None, float correction = 0, bool keepdims = false)
  formula: |
    scaled = x * (0.5 / sum(1))
    size = sum(abs(scaled))
    unit = detach(2 ** round(-0.8 * log2(size)) if 0 < size < inf else 1)
    rough = x * unit - detach(mean(x) * unit if abs(mean(x)) < inf else sum(scaled) * unit * 2)
    centered = rough - mean(rough)
    squares = sum(rough * rough) - mean(rough) * sum(rough)
    divisor = maximum(sum(1) - correction, 0)
    root = sqrt(abs(squares) / divisor)
    out = root / unit
  grad:
    x: centered * (out_grad / (divisor * root)) if root != 0 else 0

- op: logsumexp
  doc: log(sum(exp(x))) along the axes, without overflow. Where all are -inf, the gradient is 0.
  args: (Tensor x, int[] axis = None, bool keepdims = false)
  dtypes: [float32, float64]
  # Nothing has no maximum, but it has a sum.
  invoke: _logsumexp(x, axis, keepdims) if x.size else log(sum(x, axis, keepdims))

- op: _logsumexp
  args: (Tensor x, int[] axis = None, bool keepdims = false)
  formula: logsumexp(x)

- op: norm
  doc: The vector norm along the axes; ord is any number, inf or -inf. Its slope at 0 is 0.
  args: (Tensor x, float ord = 2, int[] axis = None, bool keepdims = false)
  dtypes: [float32, float64]
  invoke: |
    _euclidean_norm(x, axis, keepdims, 2.0**90 if x.dtype == float32 else 2.0**600) if ord == 2
    else astype(sum(x != 0, axis, keepdims), x.dtype) if ord == 0
    else sum(abs(x), axis, keepdims) if ord == 1 or (ord > 0 and x.size == 0)
    else max(abs(x), axis, keepdims) if ord == inf
    else min(abs(x), axis, keepdims) if ord == -inf
    else sum(x, axis, keepdims) + inf if x.size == 0
    else _power_norm(x, ord, axis, keepdims)

# Sums the squares at three scales in one pass, and takes the largest that did not overflow.
# A formula's own `norm` takes two passes.
- op: _euclidean_norm
  args: (Tensor x, int[] axis = None, bool keepdims = false, float step = 1e27)
  formula: |
    raised = sum((x * step)**2)
    plain = sum(x**2)
    # Small terms do not count in this one, and their squares would be slow subnormal numbers.
    lowered = sum((x * (1 / step) if abs(x) > step**0.3 else 0)**2)
    unit = step if raised < inf else 1 / step if plain == inf else 1
    root = sqrt(raised if raised < inf else lowered if plain == inf else plain)
    out = root / unit
  grad:
    x: x * unit * (out_grad / root) if root != 0 else 0

- op: _power_norm
  args: (Tensor x, float ord = 3, int[] axis = None, bool keepdims = false)
  formula: |
    # Divided by the element that counts most, no power overflows.
    leading = detach(max(abs(x)) if ord > 0 else min(abs(x)))
    size = leading if 0 < leading < inf else 1
    total = sum((abs(x) / size)**ord if x != 0 else 0 if ord > 0 else inf)
    out = size * total**(1 / ord) if total != 0 else 0 if ord > 0 else inf

- op: argmax
  doc: The index of the first largest value or NaN along the axes, counted as if flattened.
  args: (Tensor x, int[] axis = None, bool keepdims = false)
  output: Tensor<int64>(out)
  kernel: {func: "gradsmith_standard.kernels.reductions:argmax"}

- op: argmin
  doc: The index of the first smallest value or NaN along the axes, counted as if flattened.
  args: (Tensor x, int[] axis = None, bool keepdims = false)
  output: Tensor<int64>(out)
  kernel: {func: "gradsmith_standard.kernels.reductions:argmin"}

- op: any
  doc: Whether some element along the axes is not zero.
  args: (Tensor x, int[] axis = None, bool keepdims = false)
  output: Tensor<bool>(out)
  kernel: {func: "gradsmith_standard.kernels.reductions:any_of"}

- op: all
  doc: Whether no element along the axes is zero.
  args: (Tensor x, int[] axis = None, bool keepdims = false)
  output: Tensor<bool>(out)
  kernel: {func: "gradsmith_standard.kernels.reductions:all_of"}
