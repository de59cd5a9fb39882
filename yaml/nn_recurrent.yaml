# Recurrent cells. A gate's argument is the sum of its projections of the input and of the state.

- op: _rnn_gates
  args: (Tensor n, bool is_relu = false)
  formula: relu(n) if is_relu else tanh(n)

# The reset gate scales only the state's part of the candidate, so the input's comes apart.
- op: _gru_gates
  args: (Tensor r, Tensor z, Tensor h_n, Tensor x_n, Tensor h)
  formula: |
    candidate = tanh(x_n + sigmoid(r) * h_n)
    out = candidate + sigmoid(z) * (h - candidate)

- op: _lstm_gates
  args: (Tensor i, Tensor f, Tensor g, Tensor o, Tensor c)
  output: Tensor(h_next), Tensor(c_next)
  formula: |
    c_next = sigmoid(f) * c + sigmoid(i) * tanh(g)
    h_next = sigmoid(o) * tanh(c_next)

# The next two ops are right only as a pair, with each step and its slot used once. Together they
# give `h @ weight.T + offsets[t]` at each step t. A step makes no gradient for the weight: it hands
# its h back as the gradient of its slot, and one product over all steps follows.
- op: _steps_and_slots
  args: (Tensor offsets, Tensor weight)
  output: Tensor[](steps), Tensor[](slots)
  kernel: {func: "gradsmith_standard.kernels.recurrent:steps_and_slots"}
  view: (offsets -> steps), (offsets -> slots)
  backward: steps_and_slots_grad

- backward_op: steps_and_slots_grad
  forward: _steps_and_slots (Tensor offsets, Tensor weight) -> Tensor[](steps), Tensor[](slots)
  args: (Tensor weight, Tensor[] steps_grad, Tensor[] slots_grad)
  output: Tensor(offsets_grad), Tensor(weight_grad)
  no_need_buffer: weight
  invoke: |
    offsets_grad = stack(steps_grad)
    weight_grad = _matmul_by_right(offsets_grad, stack(slots_grad), weight.shape)

# `transposed` is a copy of weight.T without history, which BLAS reads faster. The weight itself is
# a constant here, but keeps its history for second derivatives.
- op: _project_state
  args: (Tensor h, Tensor transposed, Tensor weight, Tensor step, Tensor slot, int gates)
  output: Tensor[](out)
  no_need_buffer: weight
  kernel:
    func: gradsmith_standard.kernels.recurrent:project_state
    param: [h, transposed, step, gates]
  backward: project_state_grad

- backward_op: project_state_grad
  forward: >-
    _project_state (Tensor h, Tensor transposed, Tensor weight, Tensor step, Tensor slot,
    int gates) -> Tensor[](out)
  args: (Tensor h, Tensor weight, Tensor[] out_grad)
  output: Tensor(h_grad), Tensor(step_grad), Tensor(slot_grad)
  invoke: |
    step_grad = concat(out_grad, 1)
    h_grad = matmul(step_grad, weight)
    slot_grad = h
