# One step of each optimizer, as one pass that overwrites the parameter and its state.
# An update has no derivative; `detach` says so, and spares the backward kernels.

- op: _sgd_
  args: (Tensor param, Tensor grad, float lr, float weight_decay, bool maximize)
  output: Tensor(param_out)
  inplace: (param -> param_out)
  formula: |
    slope = -grad if maximize else grad
    slope = slope if weight_decay == 0 else slope + weight_decay * param
    param_out = detach(param - lr * slope)

- op: _sgd_momentum_
  args: >-
    (Tensor param, Tensor grad, Tensor velocity, float lr, float weight_decay, bool maximize,
    float momentum, float dampening, bool nesterov)
  output: Tensor(param_out), Tensor(velocity_out)
  inplace: (param -> param_out), (velocity -> velocity_out)
  formula: |
    slope = -grad if maximize else grad
    slope = slope if weight_decay == 0 else slope + weight_decay * param
    velocity_out = detach(momentum * velocity + (1 - dampening) * slope)
    direction = slope + momentum * velocity_out if nesterov else velocity_out
    param_out = detach(param - lr * direction)

- op: _adagrad_
  args: >-
    (Tensor param, Tensor grad, Tensor squares, float lr, float weight_decay, bool maximize,
    float eps)
  output: Tensor(param_out), Tensor(squares_out)
  inplace: (param -> param_out), (squares -> squares_out)
  formula: |
    slope = -grad if maximize else grad
    slope = slope if weight_decay == 0 else slope + weight_decay * param
    squares_out = detach(squares + slope * slope)
    param_out = detach(param - lr * slope / (sqrt(squares_out) + eps))

# `step_size` and `root_scale` hold the bias corrections. `shrink` is AdamW's decay.
- op: _adam_
  args: >-
    (Tensor param, Tensor grad, Tensor average, Tensor square, float step_size, float weight_decay,
    bool maximize, float shrink, float beta1, float beta2, float root_scale, float eps)
  output: Tensor(param_out), Tensor(average_out), Tensor(square_out)
  inplace: (param -> param_out), (average -> average_out), (square -> square_out)
  formula: |
    slope = -grad if maximize else grad
    slope = slope if weight_decay == 0 else slope + weight_decay * param
    average_out = detach(average + (1 - beta1) * (slope - average))
    square_out = detach(beta2 * square + (1 - beta2) * slope * slope)
    change = step_size * average_out / (sqrt(square_out) * root_scale + eps)
    param_out = detach(shrink * param - change)

- op: _amsgrad_
  args: >-
    (Tensor param, Tensor grad, Tensor average, Tensor square, Tensor peak, float step_size,
    float weight_decay, bool maximize, float shrink, float beta1, float beta2, float root_scale,
    float eps)
  output: Tensor(param_out), Tensor(average_out), Tensor(square_out), Tensor(peak_out)
  inplace: (param -> param_out), (average -> average_out), (square -> square_out), (peak -> peak_out)
  formula: |
    slope = -grad if maximize else grad
    slope = slope if weight_decay == 0 else slope + weight_decay * param
    average_out = detach(average + (1 - beta1) * (slope - average))
    square_out = detach(beta2 * square + (1 - beta2) * slope * slope)
    peak_out = detach(maximum(peak, square_out))
    change = step_size * average_out / (sqrt(peak_out) * root_scale + eps)
    param_out = detach(shrink * param - change)

# For gradient clipping.
- op: _sum_of_squares
  args: (Tensor grad, int[] axis = None)
  formula: detach(sum(grad * grad))
