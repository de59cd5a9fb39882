# The penalty differentiates this op twice. The formula is all that takes.
- op: snake
  doc: A periodic activation with a learned frequency.
  args: (Tensor x, Tensor alpha)
  formula: x + sin(alpha * x)**2 / alpha
