# Gradients that are not linear in out_grad, and one that is.
- op: by_grad
  args: (Tensor x)
  formula: x * 1
  grad:
    x: clip(out_grad, -0.1, 0.1)

- {op: by_entry, args: (Tensor x), invoke: x * 1, backward: by_entry_grad}
- backward_op: by_entry_grad
  forward: by_entry (Tensor x) -> Tensor(out)
  args: (Tensor out_grad)
  output: Tensor(x_grad)
  invoke: 0.1 * sign(out_grad)

- op: linear
  args: (Tensor x)
  formula: round(x)
  grad:
    x: 0 if out_grad == 0 else out_grad * x * x
