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
    target must hold a class index for each sample, or probabilities of the shape of x: >-
      target.shape in (x.shape, x.shape[:1] + x.shape[2:] if x.ndim > 1 else ())
  invoke: |
    _probability_losses(x, target, weight, reduction, label_smoothing) if target.shape == x.shape
    else _label_losses(x, target, weight, ignore_index, reduction, label_smoothing)
  verify:
    shapes: {x: [4, 3], weight: [3]}
    ranges: {weight: [0.5, 2]}
    values: {target: [2, 0, -100, 2], label_smoothing: 0.1}

- op: _label_losses
  args: (Tensor x, Tensor target, Tensor weight, int ignore_index, str reduction, float smoothing)
  optional: weight
  invoke: |
    rows = x if x.ndim == 2 else x[None] if x.ndim == 1 else reshape(moveaxis(x, 1, -1), (target.size, x.shape[1]))
    labels = target if x.ndim == 2 else reshape(target, target.size)
    uniform = None if smoothing == 0 else _soft_cross_entropy(
        log_softmax(rows, 1), (labels != ignore_index)[:, None], weight, 0, 1
    )
    each, total = _cross_entropy(rows, labels, weight, uniform, ignore_index, smoothing, reduction == "mean")
    out = reshape(each, target.shape) if reduction == "none" else total

# `uniform` is the sum of what each class would cost as the target.
- op: _cross_entropy
  args: >-
    (Tensor x, Tensor<int64> target, Tensor weight, Tensor uniform, int ignore_index, float smoothing,
    bool is_mean)
  optional: weight, uniform
  output: Tensor(each), Tensor(total)
  layout: (N, V), (N), (V), (N) -> (N), ()
  formula: |
    top[n] = detach(max(x[n, v] for v in range(V)))
    gap[n, v] = 0 if x[n, v] == top[n] == inf else x[n, v] - top[n]
    # The target's term stays apart, since a 1 would round a small loss away.
    rest[n] = sum(exp(gap[n, v]) for v in range(V) if v != target[n])
    own[n] = gap[n, target[n]]
    # One logit of inf takes all. Several have no limit, and give NaN.
    excess[n] = inf - inf if top[n] == inf and rest[n] + exp(own[n]) > 1 else rest[n] + expm1(own[n])
    cost[n] = log1p(excess[n]) - own[n]
    mass[n] = 1 if weight is None else weight[target[n]]
    counts[n] = target[n] != ignore_index
    is_dropped[n] = not counts[n] or smoothing == 1 or mass[n] == 0 and not cost[n] < inf
    each[n] = ((0 if is_dropped[n] else (1 - smoothing) * mass[n] * cost[n])
               + (0 if uniform is None or not counts[n] else smoothing / V * uniform[n]))
    count = sum(mass[n] for n in range(N) if counts[n]) if is_mean else 1
    total = sum(each[n] for n in range(N)) / count
  grad:
    x: |
      factor[n] = (each_grad[n] + total_grad / count) * (1 - smoothing) * mass[n] / (1 + excess[n])
      x_grad[n, v] = 0 if is_dropped[n] else factor[n] * (-rest[n] if v == target[n] else exp(gap[n, v]))

- op: _probability_losses
  args: (Tensor x, Tensor target, Tensor weight, str reduction, float smoothing)
  optional: weight
  invoke: |
    axis = 1 if x.ndim > 1 else 0
    weights = None if weight is None else reshape(weight, (weight.size, *(1,) * (x.ndim - 2)))
    out = _reduce_losses(_soft_cross_entropy(log_softmax(x, axis), target, weights, smoothing, axis), reduction)

- op: _soft_cross_entropy
  args: (Tensor log_probs, Tensor target, Tensor weights, float smoothing, int axis)
  optional: weights
  formula: |
    smoothed = target if smoothing == 0 else (1 - smoothing) * target + smoothing / sum(1)
    masses = smoothed if weights is None else smoothed * weights
    out = 0 - sum(0 if masses == 0 and not log_probs > -inf else masses * log_probs)

- op: ctc_loss
  doc: |
    The loss of connectionist temporal classification, for log_probs of shape (frames, batch, classes) or
    without the batch. targets has a padded row for each sample, or all their tokens one after another.
    Only padded rows can be traced, as by `jit` or `vmap`.
  args: >-
    (Tensor log_probs, Tensor<int64> targets, Tensor<int64> input_lengths, Tensor<int64> target_lengths,
    int blank = 0, str reduction = "mean", bool zero_infinity = false)
  require:
    log_probs must have shape (frames, batch, classes), or lack the batch: log_probs.ndim in (2, 3)
    input_lengths and target_lengths must have one length for each sample: >-
      input_lengths.size == target_lengths.size == (log_probs.shape[1] if log_probs.ndim == 3 else 1)
    targets must have one axis, or a row for each sample: >-
      targets.ndim == 1 or targets.ndim == 2 and targets.shape[0] == target_lengths.size
    blank must be one of the classes: 0 <= blank < log_probs.shape[-1]
    reduction must be mean, sum or none: reduction in ("mean", "sum", "none")
  invoke: |
    samples = log_probs.shape[1:-1]
    frames, tokens = reshape(input_lengths, samples), reshape(target_lengths, samples)
    rows = (
        reshape(targets, (*samples, targets.shape[-1])) if targets.ndim == 2 or not samples
        else _padded_rows(targets, tokens, cumulative_sum(tokens) - tokens, arange(max(tokens) if tokens.size else 0))
    )
    losses = _ctc_loss(moveaxis(log_probs, 0, -2), rows, frames, tokens, blank)
    kept = where(losses == inf, 0, losses) if zero_infinity else losses
    out = _reduce_losses(kept / astype(maximum(tokens, 1), kept.dtype) if reduction == "mean" else kept, reduction)
  verify:
    shapes: {log_probs: [4, 2, 3]}
    values: {targets: [[1, 1], [2, 0]], input_lengths: [4, 3], target_lengths: [2, 1], blank: 0}

- op: _padded_rows
  args: (Tensor<int64> targets, Tensor<int64> lengths, Tensor<int64> starts, Tensor<int64> places)
  output: Tensor<int64>(out)
  layout: (J), (N), (N), (S) -> (N, S)
  require:
    target_lengths must add up to the length of targets: sum(lengths[n] for n in range(N)) == J
  formula: out[n, s] = targets[starts[n] + places[s]] if places[s] < lengths[n] else 0

# Even places u are blanks, and odd ones tokens.
- op: _ctc_loss
  args: (Tensor log_probs, Tensor<int64> target, Tensor<int64> frames, Tensor<int64> tokens, int blank)
  layout: (F, V), (S), (), () -> ()
  require:
    input_lengths and target_lengths must fit log_probs and targets: 0 <= frames <= F and 0 <= tokens <= S
  carry: {alpha: -inf}
  extent: {alpha: [F, 2 * S + 1]}
  orders: 1
  formula: |
    label[u] = target[u // 2] if u % 2 == 1 else blank
    ways[u] = 3 if u > 2 and u % 2 == 1 and label[u] != label[u - 2] else 2
    before[t, u] = logsumexp(alpha[t - 1, u - k] for k in range(3) if k < ways[u]) if t > 0 else 0 if u < 2 else -inf
    alpha[t, u] = before[t, u] + log_probs[t, label[u]]
    out = -logsumexp(alpha[frames - 1, 2 * tokens - k] for k in range(2)) if frames + tokens > 0 else 0
