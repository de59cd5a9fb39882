# Arithmetic, element by element.

- op: add
  doc: The sum of x and y.
  args: (Tensor x, Tensor y)
  dtypes: [float32, float64, int32, int64, bool]
  formula: x + y
  inplace: (x -> out)

- op: subtract
  doc: x minus y.
  args: (Tensor x, Tensor y)
  dtypes: [float32, float64, int32, int64]
  formula: x - y
  inplace: (x -> out)

- op: multiply
  doc: The product of x and y.
  args: (Tensor x, Tensor y)
  dtypes: [float32, float64, int32, int64, bool]
  formula: x * y
  inplace: (x -> out)

- op: divide
  doc: x divided by y. Integers give float64.
  args: (Tensor x, Tensor y)
  formula: x / y
  inplace: (x -> out)

- op: floor_divide
  doc: x divided by y, rounded down. An integer divided by 0 gives 0.
  args: (Tensor x, Tensor y)
  dtypes: [float32, float64, int32, int64]
  formula: x // y
  inplace: (x -> out)

- op: remainder
  doc: What floor_divide leaves, with the sign of y.
  args: (Tensor x, Tensor y)
  dtypes: [float32, float64, int32, int64]
  formula: x % y
  inplace: (x -> out)

- op: pow
  doc: x to the power y. For integers, a negative power is truncated towards 0.
  args: (Tensor x, Tensor y)
  dtypes: [float32, float64, int32, int64]
  formula: x ** y
  inplace: (x -> out)

- op: negative
  doc: Minus x.
  args: (Tensor x)
  dtypes: [float32, float64, int32, int64]
  formula: -x

- op: positive
  doc: A new tensor equal to x.
  args: (Tensor x)
  dtypes: [float32, float64, int32, int64]
  formula: +x

- op: abs
  doc: The magnitude of x. Its slope at 0 is 0.
  args: (Tensor x)
  dtypes: [float32, float64, int32, int64, bool]
  formula: abs(x)

- op: sign
  doc: -1, 0 or 1; NaN for NaN.
  args: (Tensor x)
  dtypes: [float32, float64, int32, int64]
  formula: sign(x)

- op: square
  doc: x times x.
  args: (Tensor x)
  dtypes: [float32, float64, int32, int64]
  formula: x ** 2

- op: reciprocal
  doc: 1 divided by x.
  args: (Tensor x)
  formula: 1 / x

- op: floor
  doc: The largest whole number not above x.
  args: (Tensor x)
  dtypes: [float32, float64, int32, int64]
  formula: floor(x)

- op: ceil
  doc: The smallest whole number not below x.
  args: (Tensor x)
  dtypes: [float32, float64, int32, int64]
  formula: ceil(x)

- op: round
  doc: The nearest whole number; a half goes to the even one.
  args: (Tensor x)
  dtypes: [float32, float64, int32, int64]
  formula: round(x)

- op: trunc
  doc: x without its fraction.
  args: (Tensor x)
  dtypes: [float32, float64, int32, int64]
  formula: trunc(x)

- op: minimum
  doc: The smaller of x and y, or NaN if either is. A tie shares the gradient.
  args: (Tensor x, Tensor y)
  dtypes: [float32, float64, int32, int64, bool]
  formula: minimum(x, y)

- op: maximum
  doc: The larger of x and y, or NaN if either is. A tie shares the gradient.
  args: (Tensor x, Tensor y)
  dtypes: [float32, float64, int32, int64, bool]
  formula: maximum(x, y)

- op: clip
  doc: x limited to the range from min to max. On a bound the gradient goes to x.
  args: (Tensor x, Tensor min = None, Tensor max = None)
  dtypes: [float32, float64, int32, int64]
  formula: |
    raised = min if min is not None and (x < min or min != min) else x
    out = max if max is not None and (raised > max or max != max) else raised
  inplace: (x -> out)

- op: copysign
  doc: The magnitude of x with the sign of y.
  args: (Tensor x, Tensor y)
  formula: copysign(x, y)

- op: nextafter
  doc: The float next to x in the direction of y. The gradient goes to x.
  args: (Tensor x, Tensor y)
  dtypes: [float32, float64]
  kernel: {func: "numpy:nextafter"}
  backward: nextafter_grad

- backward_op: nextafter_grad
  forward: nextafter (Tensor x, Tensor y) -> Tensor(out)
  args: (Tensor out_grad)
  output: Tensor(x_grad), Tensor(y_grad)
  invoke: out_grad, zeros_like(out_grad)
