# Functions of real numbers, element by element. Integers give float64.

- op: sqrt
  doc: The square root of x.
  args: (Tensor x)
  formula: sqrt(x)

- op: rsqrt
  doc: 1 divided by the square root of x.
  args: (Tensor x)
  formula: rsqrt(x)

- op: exp
  doc: e to the power x.
  args: (Tensor x)
  formula: exp(x)

- op: expm1
  doc: exp(x) - 1, accurate near 0.
  args: (Tensor x)
  formula: expm1(x)

- op: log
  doc: The natural logarithm of x.
  args: (Tensor x)
  formula: log(x)

- op: log1p
  doc: log(1 + x), accurate near 0.
  args: (Tensor x)
  formula: log1p(x)

- op: log2
  doc: The logarithm of x to base 2.
  args: (Tensor x)
  formula: log2(x)

- op: log10
  doc: The logarithm of x to base 10.
  args: (Tensor x)
  formula: log10(x)

- op: sin
  doc: The sine of x, in radians.
  args: (Tensor x)
  formula: sin(x)

- op: cos
  doc: The cosine of x, in radians.
  args: (Tensor x)
  formula: cos(x)

- op: tan
  doc: The tangent of x, in radians.
  args: (Tensor x)
  formula: tan(x)

- op: asin
  doc: The inverse sine of x.
  args: (Tensor x)
  formula: asin(x)

- op: acos
  doc: The inverse cosine of x.
  args: (Tensor x)
  formula: acos(x)

- op: atan
  doc: The inverse tangent of x.
  args: (Tensor x)
  formula: atan(x)

- op: sinh
  doc: The hyperbolic sine of x.
  args: (Tensor x)
  formula: sinh(x)

- op: cosh
  doc: The hyperbolic cosine of x.
  args: (Tensor x)
  formula: cosh(x)

- op: tanh
  doc: The hyperbolic tangent of x.
  args: (Tensor x)
  formula: tanh(x)

- op: asinh
  doc: The inverse hyperbolic sine of x.
  args: (Tensor x)
  formula: asinh(x)

- op: acosh
  doc: The inverse hyperbolic cosine of x.
  args: (Tensor x)
  formula: acosh(x)

- op: atanh
  doc: The inverse hyperbolic tangent of x.
  args: (Tensor x)
  formula: atanh(x)

- op: erf
  doc: The error function of x.
  args: (Tensor x)
  formula: erf(x)

- op: erfc
  doc: 1 - erf(x), with all its digits where x is large.
  args: (Tensor x)
  formula: erfc(x)

- op: sigmoid
  doc: 1 / (1 + exp(-x)), without overflow.
  args: (Tensor x)
  formula: sigmoid(x)

- op: softplus
  doc: log(1 + exp(x)), without overflow.
  args: (Tensor x)
  formula: softplus(x)

- op: atan2
  doc: The angle of the point (x, y), between -pi and pi.
  args: (Tensor y, Tensor x)
  formula: atan2(y, x)

- op: hypot
  doc: sqrt(x**2 + y**2), without overflow.
  args: (Tensor x, Tensor y)
  formula: hypot(x, y)

- op: logaddexp
  doc: log(exp(x) + exp(y)), without overflow.
  args: (Tensor x, Tensor y)
  formula: logaddexp(x, y)

- op: relu
  doc: x where it is positive, else 0. Its slope at 0 is 0.
  args: (Tensor x)
  dtypes: [float32, float64, int32, int64]
  formula: relu(x)
