# Special functions, element by element. Integers give float64.

- op: lgamma
  doc: The logarithm of the absolute value of the gamma function. It is inf at 0, -1, -2, ...
  args: (Tensor x)
  formula: lgamma(x)

- op: digamma
  doc: The derivative of lgamma. It is -inf at 0, and NaN at -1, -2, ...
  args: (Tensor x)
  formula: digamma(x)

- op: polygamma
  doc: The n-th derivative of digamma. At 0, -1, -2, ... it is inf for odd n, and -inf for even n > 0.
  args: (int n, Tensor x)
  require:
    n must not be negative: n >= 0
  formula: polygamma(n, x)

- op: erfinv
  doc: The inverse of erf.
  args: (Tensor x)
  formula: erfinv(x)

- op: log_ndtr
  doc: The logarithm of the normal distribution function, with all its digits in both tails.
  args: (Tensor x)
  formula: log_ndtr(x)

- op: i0e
  doc: The modified Bessel function of order 0, times exp(-abs(x)).
  args: (Tensor x)
  formula: i0e(x)

- op: i1e
  doc: The modified Bessel function of order 1, times exp(-abs(x)).
  args: (Tensor x)
  formula: i1e(x)

- op: xlogy
  doc: x times log(y), but 0 where x is 0 and y is not NaN.
  args: (Tensor x, Tensor y)
  formula: xlogy(x, y)

- op: sinc
  doc: sin(pi x) / (pi x), and 1 at 0.
  args: (Tensor x)
  formula: sinc(x)

# What the derivatives of those are made of.

- op: _inverse_mills
  args: (Tensor x)
  formula: _inverse_mills(x)

- op: _mills_fraction
  args: (int n, Tensor x)
  formula: _mills_fraction(n, x)

- op: _i0e_derivative
  args: (int n, Tensor x)
  formula: _i0e_derivative(n, x)

- op: _i1e_derivative
  args: (int n, Tensor x)
  formula: _i1e_derivative(n, x)

- op: _sinc_derivative
  args: (int n, Tensor x)
  formula: _sinc_derivative(n, x)
