# Losses. `reduction` is "mean", "sum" or "none". A term whose weight is 0 is dropped, even if it
# is infinite.

- op: _reduce_losses
  args: (Tensor losses, str reduction)
  invoke: mean(losses) if reduction == "mean" else sum(losses) if reduction == "sum" else losses

- op: mse_loss
  doc: The squared difference of x and target.
  args: (Tensor x, Tensor target, str reduction = "mean")
  require:
    # Shapes (n, 1) and (n,) would broadcast, and silently compare every pair.
    x and target differ in shape; broadcast one first if that is meant: >-
      x.shape == target.shape or x.size == 1 or target.size == 1
      or x.shape[-target.ndim:] == target.shape or target.shape[-x.ndim:] == x.shape
    reduction must be mean, sum or none: reduction in ("mean", "sum", "none")
  invoke: _reduce_losses(_mse_loss(x, target), reduction)

- op: _mse_loss
  args: (Tensor x, Tensor target)
  formula: (x - target) ** 2

- op: binary_cross_entropy_with_logits
  doc: The cross entropy of sigmoid(x) against target; pos_weight weighs the positive term.
  args: >-
    (Tensor x, Tensor target, Tensor weight = None, str reduction = "mean",
    Tensor pos_weight = None)
  require:
    x and target differ in shape: x.shape == target.shape
    reduction must be mean, sum or none: reduction in ("mean", "sum", "none")
  invoke: |
    # Neither weight may make the loss larger than x.
    weights = None if weight is None else broadcast_to(weight, x.shape)
    pos_weights = None if pos_weight is None else broadcast_to(pos_weight, x.shape)
    out = _reduce_losses(_logistic_loss(x, target, weights, pos_weights), reduction)

- op: _logistic_loss
  args: (Tensor x, Tensor target, Tensor weight = None, Tensor pos_weight = None)
  formula: |
    positive = target if pos_weight is None else target * pos_weight
    missed = 0 if positive == 0 and x == -inf else positive * softplus(-x)
    loss = missed + (0 if target == 1 and x == inf else (1 - target) * softplus(x))
    out = loss if weight is None else 0 if weight == 0 and not abs(loss) < inf else loss * weight

- op: cross_entropy
  doc: The loss of logits x, classes on axis 1, against class indices or class probabilities.
  args: >-
    (Tensor x, Tensor target, Tensor weight = None, int ignore_index = -100,
    str reduction = "mean", float label_smoothing = 0)
  require:
    x needs an axis of classes: x.ndim > 0
    weight needs one value for each class: weight is None or weight.shape == x.shape[:2][-1:]
    a target of the shape of x must hold floats: >-
      target.shape != x.shape or target.dtype in (float32, float64, "float16", "bfloat16")
    label_smoothing must be between 0 and 1: 0 <= label_smoothing <= 1
    reduction must be mean, sum or none: reduction in ("mean", "sum", "none")
  invoke: |
    _cross_entropy(log_softmax(x, 1 if x.ndim > 1 else 0), target, ignore_index, reduction)
    if weight is None and label_smoothing == 0 and target.shape != x.shape
    else _general_cross_entropy(x, target, weight, ignore_index, reduction, label_smoothing)
  verify:
    shapes: {x: [4, 3], weight: [3]}
    ranges: {weight: [0.5, 2]}
    values: {target: [2, 0, -100, 2], label_smoothing: 0.1}

# Minus the log probability of each target. It is linear, and `_scatter_losses` is its transpose.
- op: _cross_entropy
  args: (Tensor log_probs, Tensor<int64> target, int ignore_index, str reduction)
  kernel: {func: "gradsmith_standard.kernels.losses:pick_losses"}
  backward: cross_entropy_grad

- backward_op: cross_entropy_grad
  forward: >-
    _cross_entropy (Tensor log_probs, Tensor<int64> target, int ignore_index, str reduction)
    -> Tensor(out)
  args: (Tensor log_probs, Tensor target, Tensor out_grad, int ignore_index, str reduction)
  output: Tensor(log_probs_grad)
  no_need_buffer: log_probs
  invoke: _scatter_losses(out_grad, target, log_probs.shape, ignore_index, reduction)

- op: _scatter_losses
  args: (Tensor grad, Tensor<int64> target, IntArray shape, int ignore_index, str reduction)
  kernel: {func: "gradsmith_standard.kernels.losses:scatter_losses"}
  backward: scatter_losses_grad

- backward_op: scatter_losses_grad
  forward: >-
    _scatter_losses (Tensor grad, Tensor<int64> target, IntArray shape, int ignore_index,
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
    log_probs = log_softmax(x, axis)
    weights = None if weight is None else reshape(weight, (weight.size, *(1,) * (x.ndim - 2)))
    out = (
        _reduce_losses(_soft_cross_entropy(log_probs, target, weights, smoothing, axis), reduction)
        if target.shape == x.shape
        else _weighted_cross_entropy(
            _smooth_log_probs(log_probs, weights, smoothing, axis),
            target, weights, ignore_index, reduction,
        )
    )

- op: _soft_cross_entropy
  args: (Tensor log_probs, Tensor target, Tensor weights, float smoothing, int axis)
  optional: weights
  formula: |
    smoothed = target if smoothing == 0 else (1 - smoothing) * target + smoothing / sum(1)
    masses = smoothed if weights is None else smoothed * weights
    out = 0 - sum(0 if masses == 0 and not log_probs > -inf else masses * log_probs)

# For each class, minus what a target of that class would cost.
- op: _smooth_log_probs
  args: (Tensor log_probs, Tensor weights, float smoothing, int axis)
  optional: weights
  formula: |
    weighted = (
        log_probs if weights is None
        else 0 if weights == 0 and not log_probs > -inf else log_probs * weights
    )
    labelled = 0 if smoothing == 1 else (1 - smoothing) * weighted
    out = labelled if smoothing == 0 else labelled + smoothing * mean(weighted)
  # A class that no target picked adds nothing to the gradient of its weight.
  grad:
    weights: >-
      0 if (1 - smoothing) * out_grad + smoothing * mean(out_grad) == 0 and not log_probs > -inf
      else ((1 - smoothing) * out_grad + smoothing * mean(out_grad)) * log_probs

# A weighted mean divides by the total weight of the targets, not by their number.
- op: _weighted_cross_entropy
  args: (Tensor log_probs, Tensor target, Tensor weights, int ignore_index, str reduction)
  optional: weights
  invoke: |
    _cross_entropy(log_probs, target, ignore_index, reduction)
    if weights is None or reduction != "mean"
    else _cross_entropy(log_probs, target, ignore_index, "sum")
    / _cross_entropy(broadcast_to(-weights, log_probs.shape), target, ignore_index, "sum")
