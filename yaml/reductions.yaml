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
