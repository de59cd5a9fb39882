- op: snake
  args: (Tensor x, Tensor alpha)
  formula: x + sin(alpha * x)**2 / alpha
