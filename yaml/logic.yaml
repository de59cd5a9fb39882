# Comparisons and conditions.

- op: equal
  doc: Whether x equals y.
  args: (Tensor x, Tensor y)
  dtypes: [float32, float64, int32, int64, bool]
  formula: x == y

- op: not_equal
  doc: Whether x differs from y.
  args: (Tensor x, Tensor y)
  dtypes: [float32, float64, int32, int64, bool]
  formula: x != y

- op: less
  doc: Whether x is below y.
  args: (Tensor x, Tensor y)
  dtypes: [float32, float64, int32, int64, bool]
  formula: x < y

- op: less_equal
  doc: Whether x is at most y.
  args: (Tensor x, Tensor y)
  dtypes: [float32, float64, int32, int64, bool]
  formula: x <= y

- op: greater
  doc: Whether x is above y.
  args: (Tensor x, Tensor y)
  dtypes: [float32, float64, int32, int64, bool]
  formula: x > y

- op: greater_equal
  doc: Whether x is at least y.
  args: (Tensor x, Tensor y)
  dtypes: [float32, float64, int32, int64, bool]
  formula: x >= y

# 64-bit integers become float64 in these four, which keeps what is zero and takes any uint64.
- op: logical_and
  doc: Whether both x and y are not zero.
  args: (Tensor x, Tensor y)
  dtypes: [float32, float64, int32, bool]
  formula: x and y

- op: logical_or
  doc: Whether x or y is not zero.
  args: (Tensor x, Tensor y)
  dtypes: [float32, float64, int32, bool]
  formula: x or y

- op: logical_xor
  doc: Whether exactly one of x and y is not zero.
  args: (Tensor x, Tensor y)
  dtypes: [float32, float64, int32, bool]
  formula: (x != 0) != (y != 0)

- op: logical_not
  doc: Whether x is zero.
  args: (Tensor x)
  dtypes: [float32, float64, int32, bool]
  formula: not x

- op: isnan
  doc: Whether x is NaN.
  args: (Tensor x)
  formula: x != x

- op: isinf
  doc: Whether x is infinite.
  args: (Tensor x)
  formula: abs(x) == inf

- op: isfinite
  doc: Whether x is neither infinite nor NaN.
  args: (Tensor x)
  formula: abs(x) < inf

- op: signbit
  doc: Whether the sign bit of x is set, as it is for -0.0.
  args: (Tensor x)
  formula: copysign(1, x) < 0

- op: where
  doc: x where the condition holds, else y. The other one gets a gradient of 0.
  args: (Tensor<bool> condition, Tensor x, Tensor y)
  dtypes: [float32, float64, int32, int64, bool]
  formula: x if condition else y

- op: mask_gradient
  doc: x itself, but its gradient passes only where the condition holds.
  args: (Tensor x, Tensor<bool> condition)
  formula: x
  grad:
    x: out_grad if condition else 0
  surrogate: true

# These keep a narrow dtype, such as uint8, and wrap in it.
- op: bitwise_and
  doc: The bits set in both x and y.
  args: (Tensor x, Tensor y)
  kernel: {func: "gradsmith_standard.kernels.bits:bitwise_and"}
  verify:
    values: {x: [5, -6, 12], y: [3, 1, 2]}

- op: bitwise_or
  doc: The bits set in x or y.
  args: (Tensor x, Tensor y)
  kernel: {func: "gradsmith_standard.kernels.bits:bitwise_or"}
  verify:
    values: {x: [5, -6, 12], y: [3, 1, 2]}

- op: bitwise_xor
  doc: The bits set in exactly one of x and y.
  args: (Tensor x, Tensor y)
  kernel: {func: "gradsmith_standard.kernels.bits:bitwise_xor"}
  verify:
    values: {x: [5, -6, 12], y: [3, 1, 2]}

- op: bitwise_invert
  doc: x with every bit flipped.
  args: (Tensor x)
  kernel: {func: "gradsmith_standard.kernels.bits:invert"}
  verify:
    values: {x: [5, -6, 12]}

- op: bitwise_left_shift
  doc: The bits of x moved y places to the left.
  args: (Tensor x, Tensor y)
  kernel: {func: "gradsmith_standard.kernels.bits:left_shift"}
  verify:
    values: {x: [5, -6, 12], y: [3, 1, 2]}

- op: bitwise_right_shift
  doc: The bits of x moved y places to the right. The sign stays.
  args: (Tensor x, Tensor y)
  kernel: {func: "gradsmith_standard.kernels.bits:right_shift"}
  verify:
    values: {x: [5, -6, 12], y: [3, 1, 2]}
