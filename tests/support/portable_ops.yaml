# Formulas whose portable form has something that no standard one has.
- op: branches
  args: (Tensor x, Tensor y)
  formula: (sqrt(x) * y if x > 0 else x * x) + maximum(log(abs(y)), -1)

- op: clamped
  args: (Tensor x, Tensor low, Tensor high)
  formula: clip(x, low, high) * clip(sqrt(abs(x)), 0.5, 1)

- op: overflowing
  args: (Tensor x, Tensor y)
  formula: y / (1 + exp(-x))

- op: top_of_products
  args: (Tensor x, Tensor y, int[] dim = 1, bool keepdim = true)
  formula: max(x * y + 0.1) - min(x / 3)

- op: mixed
  args: (Tensor x, Tensor<int64> count, Tensor<bool> keep = None, Scalar top = None, bool flag = true)
  output: Tensor(out), Tensor<float64>(total), Tensor(large)
  formula: |
    scaled = x * count if keep is None or keep else floor(x)
    out = (scaled if top is None else minimum(scaled, top)) * (1e12 if flag else 1)
    total = sum(x * x)
    large = x > 1

- op: counted
  args: (Tensor x, float by = 3)
  dtypes: [int32, int64]
  formula: x * by + sum(x) // 2

- op: length
  args: (Tensor x)
  formula: norm(x)
