# Normalisations.

# See `var` for `unit`.
- op: layer_norm
  doc: x brought to mean 0 and variance 1 along the axes, then times weight, plus bias.
  args: (Tensor x, Tensor weight = None, Tensor bias = None, float eps = 1e-5, int[] axis = -1)
  formula: |
    scaled = x * (0.5 / sum(1))
    size = sum(abs(scaled)) + sqrt(abs(eps))
    unit = detach(2 ** round(-0.8 * log2(size)) if 0 < size < inf else 1)
    rough = x * unit - detach(mean(x) * unit if abs(mean(x)) < inf else sum(scaled) * unit * 2)
    centered = rough - mean(rough)
    squares = sum(rough * rough) - mean(rough) * sum(rough)
    variance = squares / sum(1)
    # Without a spread only eps counts, which may underflow when it is scaled.
    inverse = (
        rsqrt(variance + eps * unit * unit) if variance > 0
        else rsqrt((0 if variance < 0 else variance) / unit / unit + eps) / unit
    )
    normal = centered * inverse
    gain = 1 if weight is None else weight
    out = normal * gain if bias is None else normal * gain + bias
  grad:
    x: >-
      (out_grad * gain - mean(out_grad * gain) - normal * mean(out_grad * gain * normal))
      * (inverse * unit)
    weight: out_grad * normal
    bias: out_grad

- op: rms_norm
  doc: x divided by its root mean square along the axes, then times weight.
  args: (Tensor x, Tensor weight = None, float eps = 1e-6, int[] axis = -1)
  formula: |
    size = maximum(max(abs(x)), sqrt(abs(eps)))
    unit = detach(2 ** round(-0.8 * log2(size)) if 0 < size < inf else 1)
    inverse = rsqrt(mean((x * unit)**2) + eps * unit * unit)
    normal = x * unit * inverse
    gain = 1 if weight is None else weight
    out = normal * gain
  grad:
    x: (out_grad * gain - normal * mean(out_grad * gain * normal)) * (inverse * unit)
    weight: out_grad * normal

- op: group_norm
  doc: layer_norm over each of num_groups groups of the channels, which are axis 1. Each channel has a weight.
  args: (Tensor x, int num_groups, Tensor weight = None, Tensor bias = None, float eps = 1e-5)
  dtypes: [float32, float64]
  require:
    <<: &channels
      x must have shape (batch, channels, ...): x.ndim > 1
      weight and bias must have one value for each channel: >-
        (weight is None or weight.shape == x.shape[1:2]) and (bias is None or bias.shape == x.shape[1:2])
    the channels cannot be split into num_groups groups: num_groups > 0 and x.shape[1] % num_groups == 0
  invoke: |
    members = x.shape[1] // num_groups
    groups = reshape(x, (x.shape[0], num_groups, members, x.size // (x.shape[0] * x.shape[1] or 1)))
    gains = None if weight is None else reshape(weight, (num_groups, members, 1))
    shifts = None if bias is None else reshape(bias, (num_groups, members, 1))
    out = reshape(layer_norm(groups, gains, shifts, eps, (2, 3)), x.shape)
  verify:
    shapes: {x: [2, 4, 3], weight: [4], bias: [4]}
    values: {num_groups: 2}

- op: batch_norm
  doc: |
    Each channel, on axis 1, normalised by the running statistics. While training it is normalised by its
    own, and the running ones move toward those in place. PyTorch and JAX allow no such edit, so
    there it trains only with None for both.
  args: >-
    (Tensor x, Tensor running_mean, Tensor running_var, Tensor weight = None, Tensor bias = None,
    bool training = false, float momentum = 0.1, float eps = 1e-5)
  optional: running_mean, running_var
  require:
    <<: *channels
    running_mean and running_var must have one value for each channel, or both be None in training: >-
      training and running_mean is running_var if running_mean is None or running_var is None
      else running_mean.shape == running_var.shape == x.shape[1:2]
    training needs more than one value in each channel: not training or x.size != x.shape[1] or not x.size
  invoke: |
    channels = x.shape[1]
    lines = reshape(x, (*x.shape[:2], x.size // (x.shape[0] * channels or 1)))
    gains = None if weight is None else weight[:, None]
    shifts = None if bias is None else bias[:, None]
    _tracked = None if running_mean is None or running_var is None or not training or not x.size else _batch_norm_(
        running_mean, running_var, mean(detach(lines), (0, 2)), var(detach(lines), (0, 2), 1), momentum
    )
    # Backward reads copies, since another call may move the statistics before it.
    normal = (
        layer_norm(lines, gains, shifts, eps, (0, 2)) if training or running_mean is None or running_var is None
        else _standardized(lines, copy(running_mean[:, None]), copy(running_var[:, None]), gains, shifts, eps)
    )
    out = reshape(normal, x.shape)
  verify:
    shapes: {x: [3, 2, 2], weight: [2], bias: [2]}
    values: {training: true, running_mean: null, running_var: null}

- op: _batch_norm_
  args: (Tensor running_mean, Tensor running_var, Tensor batch_mean, Tensor batch_var, float momentum)
  output: Tensor(mean_out), Tensor(var_out)
  inplace: (running_mean -> mean_out), (running_var -> var_out)
  formula: |
    mean_out = detach((1 - momentum) * running_mean + momentum * batch_mean)
    var_out = detach((1 - momentum) * running_var + momentum * batch_var)

- op: _standardized
  args: (Tensor x, Tensor center, Tensor variance, Tensor weight, Tensor bias, float eps)
  optional: weight, bias
  formula: |
    normal = (x - center) * (rsqrt(variance + eps) * (1 if weight is None else weight))
    out = normal if bias is None else normal + bias
