# Losses. `reduction` is "mean", "sum" or "none".

- op: _reduce_losses
  args: (Tensor losses, str reduction, str op)
  invoke: |
    mean(losses) if reduction == "mean"
    else sum(losses) if reduction == "sum"
    else losses if reduction == "none"
    else _refuse(op, "reduction must be mean, sum or none, not " + reduction)

- op: mse_loss
  doc: The squared difference of x and target, one of which may broadcast to the other.
  args: (Tensor x, Tensor target, str reduction = "mean")
  invoke: |
    losses = _mse_loss(x, target)
    # Shapes (n, 1) and (n,) would silently compare every pair.
    crosses = losses.size > x.size and losses.size > target.size
    checked = _refuse("mse_loss", "x and target differ in shape", [x, target]) if crosses else losses
    out = _reduce_losses(checked, reduction, "mse_loss")

- op: _mse_loss
  args: (Tensor x, Tensor target)
  formula: (x - target) ** 2

- op: binary_cross_entropy_with_logits
  doc: The cross entropy of sigmoid(x) against target; pos_weight weighs the positive term.
  args: >-
    (Tensor x, Tensor target, Tensor weight = None, str reduction = "mean",
    Tensor pos_weight = None)
  invoke: |
    op = "binary_cross_entropy_with_logits"
    losses = _logistic_loss(x, target, weight, pos_weight)
    fits = losses.shape == x.shape == target.shape
    checked = losses if fits else _refuse(op, "x, target and the loss differ in shape", [x, target, losses])
    out = _reduce_losses(checked, reduction, op)

- op: _logistic_loss
  args: (Tensor x, Tensor target, Tensor weight = None, Tensor pos_weight = None)
  formula: |
    positive = target if pos_weight is None else target * pos_weight
    loss = positive * softplus(-x) + (1 - target) * softplus(x)
    out = loss if weight is None else loss * weight

- op: cross_entropy
  doc: The loss of logits x, classes on axis 1, against class indices or class probabilities.
  args: >-
    (Tensor x, Tensor target, Tensor weight = None, int ignore_index = -100,
    str reduction = "mean", float label_smoothing = 0)
  invoke: |
    _refuse("cross_entropy", "x needs an axis of classes", [x]) if x.ndim == 0
    else _cross_entropy(log_softmax(x, 1 if x.ndim > 1 else 0), target, ignore_index, reduction)
    if weight is None and label_smoothing == 0 and target.shape != x.shape
    else _general_cross_entropy(x, target, weight, ignore_index, reduction, label_smoothing)
  verify:
    shapes: {x: [4, 3], weight: [3]}
    ranges: {weight: [0.5, 2]}
    values: {target: [2, 0, -100, 2], label_smoothing: 0.1}

# Minus the log probability of each target. It is linear, and `_spread_losses` is its transpose.
- op: _cross_entropy
  args: (Tensor log_probs, Tensor<int64> target, int ignore_index, str reduction)
  kernel: {func: "gradsmith_runtime.array_kernels.losses:pick_losses"}
  backward: cross_entropy_grad

- backward_op: cross_entropy_grad
  forward: >-
    _cross_entropy (Tensor log_probs, Tensor<int64> target, int ignore_index, str reduction)
    -> Tensor(out)
  args: (Tensor log_probs, Tensor target, Tensor out_grad, int ignore_index, str reduction)
  output: Tensor(log_probs_grad)
  no_need_buffer: log_probs
  invoke: _spread_losses(out_grad, target, log_probs.shape, ignore_index, reduction)

- op: _spread_losses
  args: (Tensor grad, Tensor<int64> target, IntArray shape, int ignore_index, str reduction)
  kernel: {func: "gradsmith_runtime.array_kernels.losses:spread_losses"}
  backward: spread_losses_grad

- backward_op: spread_losses_grad
  forward: >-
    _spread_losses (Tensor grad, Tensor<int64> target, IntArray shape, int ignore_index,
    str reduction) -> Tensor(out)
  args: (Tensor target, Tensor out_grad, int ignore_index, str reduction)
  output: Tensor(grad_grad)
  invoke: _cross_entropy(out_grad, target, ignore_index, reduction)

- op: _general_cross_entropy
  args: >-
    (Tensor x, Tensor target, Tensor weight, int ignore_index, str reduction, float smoothing)
  optional: weight
  invoke: |
    axis = 1 if x.ndim > 1 else 0
    logits = (
        _refuse("cross_entropy", "label_smoothing must be between 0 and 1")
        if not 0 <= smoothing <= 1
        else _refuse("cross_entropy", "weight needs one value for each class", [x, weight])
        if weight is not None and weight.shape != (x.shape[axis],)
        else _refuse("cross_entropy", "a target of x's shape must hold floats", [x, target])
        if target.shape == x.shape and target.dtype not in (float32, float64)
        else x
    )
    log_probs = log_softmax(logits, axis)
    weights = None if weight is None else reshape(weight, (weight.size, *(1,) * (x.ndim - 2)))
    out = (
        _reduce_losses(
            _soft_cross_entropy(log_probs, target, weights, smoothing, axis), reduction, "cross_entropy"
        )
        if target.shape == x.shape
        else _weighted_cross_entropy(
            _smooth_log_probs(log_probs, weights, smoothing, axis), target, weights, ignore_index, reduction
        )
    )

- op: _soft_cross_entropy
  args: (Tensor log_probs, Tensor target, Tensor weights, float smoothing, int axis)
  optional: weights
  formula: |
    weighted = log_probs if weights is None else log_probs * weights
    plain = -sum(target * weighted)
    out = plain if smoothing == 0 else (1 - smoothing) * plain - smoothing * mean(weighted)

# For each class, minus what a target of that class would cost.
- op: _smooth_log_probs
  args: (Tensor log_probs, Tensor weights, float smoothing, int axis)
  optional: weights
  formula: |
    weighted = log_probs if weights is None else log_probs * weights
    out = weighted if smoothing == 0 else (1 - smoothing) * weighted + smoothing * mean(weighted)

# A weighted mean divides by the total weight of the targets, not by their number.
- op: _weighted_cross_entropy
  args: (Tensor log_probs, Tensor target, Tensor weights, int ignore_index, str reduction)
  optional: weights
  invoke: |
    _cross_entropy(log_probs, target, ignore_index, reduction)
    if weights is None or reduction != "mean"
    else _cross_entropy(log_probs, target, ignore_index, "sum")
    / _cross_entropy(broadcast_to(-weights, log_probs.shape), target, ignore_index, "sum")
