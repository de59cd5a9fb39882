- op: snake
  doc: A periodic activation with a learned frequency for each unit.
  args: (Tensor x, Tensor alpha)
  formula: x + sin(alpha * x)**2 / alpha

- op: softmax_loss
  doc: The cross-entropy of each row of logits against a row of probabilities.
  args: (Tensor logits, Tensor target)
  formula: |
    shifted = logits - detach(max(logits))
    out = sum(target) * log(sum(exp(shifted))) - sum(target * shifted)
