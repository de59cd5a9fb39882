- op: rat43
  doc: A sigmoidal growth curve, with the form of the Rat43 problem in NIST's reference datasets.
  args: (Tensor t, Tensor height, Tensor offset, Tensor rate, Tensor shape)
  dtypes: [float64]
  # height / (1 + exp(offset - rate * t)) ** (1 / shape), spelt so that exp cannot overflow
  formula: height * exp(-softplus(offset - rate * t) / shape)
