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

# Whole layers. The weights have an axis for the gates. Each gate is a state so that backward has it
# without another matrix product. Second derivatives take the portable form, which keeps the
# package quick to build.

# With relu the state could overflow in a sequence's padding, so there it is 0.
- op: _rnn_steps
  args: >-
    (Tensor x, Tensor w_x, Tensor w_h, Tensor bias, Tensor h_start, Tensor<bool> is_real,
    bool is_relu = false)
  output: Tensor(h)
  layout: (L, B, I), (1, H, I), (1, H, H), (1, H), (B, H), (L, B) -> (L, B, H)
  carry: {n: 0, h: h_start}
  orders: 1
  formula: |
    n[t, b, j] = (sum(x[t, b, k] * w_x[0, j, k] for k in range(I)) + bias[0, j]
                  + sum(h[t - 1, b, k] * w_h[0, j, k] for k in range(H)))
    h[t, b, j] = _rnn_gates(n[t, b, j], is_relu) * is_real[t, b]

- op: _gru_steps
  args: (Tensor x, Tensor w_x, Tensor w_h, Tensor bias_x, Tensor bias_h, Tensor h_start)
  output: Tensor(h)
  layout: (L, B, I), (3, H, I), (3, H, H), (3, H), (3, H), (B, H) -> (L, B, H)
  carry: {r: 0, z: 0, h_n: 0, n: 0, h: h_start}
  orders: 1
  formula: |
    of_x[t, b, gate, j] = sum(x[t, b, k] * w_x[gate, j, k] for k in range(I)) + bias_x[gate, j]
    of_h[t, b, gate, j] = (sum(h[t - 1, b, k] * w_h[gate, j, k] for k in range(H))
                           + bias_h[gate, j])
    r[t, b, j] = of_x[t, b, 0, j] + of_h[t, b, 0, j]
    z[t, b, j] = of_x[t, b, 1, j] + of_h[t, b, 1, j]
    h_n[t, b, j] = of_h[t, b, 2, j]
    n[t, b, j] = of_x[t, b, 2, j] + sigmoid(r[t, b, j]) * h_n[t, b, j]
    h[t, b, j] = tanh(n[t, b, j]) + sigmoid(z[t, b, j]) * (h[t - 1, b, j] - tanh(n[t, b, j]))

- op: _lstm_steps
  args: (Tensor x, Tensor w_x, Tensor w_h, Tensor bias, Tensor h_start, Tensor c_start)
  output: Tensor(h), Tensor(c)
  layout: (L, B, I), (4, H, I), (4, H, H), (4, H), (B, H), (B, H) -> (L, B, H), (L, B, H)
  carry: {i: 0, f: 0, g: 0, o: 0, c: c_start, h: h_start}
  orders: 1
  formula: |
    total[t, b, gate, j] = (sum(x[t, b, k] * w_x[gate, j, k] for k in range(I)) + bias[gate, j]
                            + sum(h[t - 1, b, k] * w_h[gate, j, k] for k in range(H)))
    i[t, b, j] = total[t, b, 0, j]
    f[t, b, j] = total[t, b, 1, j]
    g[t, b, j] = total[t, b, 2, j]
    o[t, b, j] = total[t, b, 3, j]
    c[t, b, j] = sigmoid(f[t, b, j]) * c[t - 1, b, j] + sigmoid(i[t, b, j]) * tanh(g[t, b, j])
    h[t, b, j] = sigmoid(o[t, b, j]) * tanh(c[t, b, j])

- op: _projected_lstm_steps
  args: (Tensor fed, Tensor w_h, Tensor w_r, Tensor h_start, Tensor c_start)
  output: Tensor(h), Tensor(c)
  layout: (L, B, 4, H), (4, H, P), (P, H), (B, P), (B, H) -> (L, B, P), (L, B, H)
  carry: {total: 0, c: c_start, wide: 0, h: h_start}
  orders: 1
  formula: |
    total[t, b, gate, j] = fed[t, b, gate, j] + sum(h[t - 1, b, k] * w_h[gate, j, k] for k in range(P))
    c[t, b, j] = (sigmoid(total[t, b, 1, j]) * c[t - 1, b, j]
                  + sigmoid(total[t, b, 0, j]) * tanh(total[t, b, 2, j]))
    wide[t, b, j] = sigmoid(total[t, b, 3, j]) * tanh(c[t, b, j])
    h[t, b, p] = sum(wide[t, b, j] * w_r[p, j] for j in range(H))
