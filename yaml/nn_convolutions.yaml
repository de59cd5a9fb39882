# Convolutions. Each takes a batch of channels, or the channels alone.

- op: conv2d
  doc: The cross-correlation of x with weight; padding may also be (top, bottom, left, right).
  args: >-
    (Tensor x, Tensor weight, Tensor bias = None, int[] stride = 1, int[] padding = 0,
    int[] dilation = 1, int groups = 1)
  dtypes: [float32, float64]
  require:
    x must have shape (batch, channels, height, width), or lack the batch: x.ndim in (3, 4)
    weight must have shape (filters, channels / groups, height, width): >-
      weight.ndim == 4 and weight.size > 0
    the filters cannot be split into that many groups: groups > 0 and weight.shape[0] % groups == 0
    x must have the channels of a filter for each group: x.shape[-3] == weight.shape[1] * groups
    bias must have one value for each filter: bias is None or bias.shape == weight.shape[:1]
    stride must be one or two integers of at least 1: &strides >-
      stride and not stride[2:] and stride[0] > 0 and stride[-1] > 0
    dilation must be one or two integers of at least 1: &dilations >-
      dilation and not dilation[2:] and dilation[0] > 0 and dilation[-1] > 0
    padding must be one, two or four integers: padding and not padding[4:] and (padding[3:] or not padding[2:])
  invoke: |
    top, bottom, left, right = padding if padding[2:] else (padding[0], padding[0], padding[-1], padding[-1])
    batch, height, width = x.shape[0] if x.ndim == 4 else 1, x.shape[-2], x.shape[-1]
    # Rows that would not fill a vector are interleaved, column by column, into one wide image.
    is_narrow = x.ndim == 4 and stride[-1] == 1 and width in (1, 2, 3, 4, 5, 6, 7) and batch != 0
    count = batch if is_narrow else 1
    images = reshape(
        permute_dims(x, (1, 2, 3, 0)) if is_narrow else x,
        (1 if is_narrow else batch, groups, weight.shape[1], height, width * count),
    )
    filters = reshape(weight, (groups, -1, *weight.shape[1:]))
    planes = _conv2d(
        images, filters, bias, stride[0], stride[-1], dilation[0], dilation[-1] * count, top, bottom,
        left * count, right * count,
    )
    plane = weight.shape[0], planes.shape[-2], planes.shape[-1] // count
    packed = reshape(reshape(planes, (planes.size // batch, batch)).mT, planes.size) if is_narrow else planes
    out = reshape(packed, (*x.shape[:-3], *plane))
  verify:
    shapes: {x: [2, 4, 4, 3], weight: [2, 2, 2, 2], bias: [2]}
    values: {stride: [2, 1], padding: [1, 0], dilation: [1, 2], groups: 2}

# `down` and `across` are the strides, and `tall` and `wide` the dilations.
- op: _conv2d
  args: >-
    (Tensor x, Tensor weight, Tensor bias, int down, int across, int tall, int wide, int top,
    int bottom, int left, int right)
  optional: bias
  layout: >-
    (B, G, C, H, W), (G, O, C, R, S), (G * O)
    -> (B, G, O, (H + top + bottom - tall * (R - 1) - 1) // down + 1,
    (W + left + right - wide * (S - 1) - 1) // across + 1)
  require:
    padding must be at least 0: min(min(top, bottom), min(left, right)) >= 0
    the window does not fit the padded image: >-
      tall * (R - 1) < H + top + bottom and wide * (S - 1) < W + left + right
  pad: {x: 0}
  formula: |
    out[b, g, o, i, j] = (0 if bias is None else bias[g * O + o]) + sum(
        weight[g, o, c, r, s] * x[b, g, c, down * i + tall * r - top, across * j + wide * s - left]
        for c in range(C) for r in range(R) for s in range(S))

- op: conv1d
  doc: The cross-correlation of x with weight along the last axis; padding may also be (left, right).
  args: >-
    (Tensor x, Tensor weight, Tensor bias = None, int[] stride = 1, int[] padding = 0,
    int[] dilation = 1, int groups = 1)
  require:
    x must have shape (batch, channels, length), or lack the batch: x.ndim in (2, 3)
    weight must have shape (filters, channels / groups, length): weight.ndim == 3
    stride and dilation must be one integer each: stride and dilation and not stride[1:] + dilation[1:]
    padding must be one or two integers: padding and not padding[2:]
  invoke: |
    edges = (0, 0, padding[0], padding[-1])
    out = squeeze(conv2d(x[..., None, :], weight[:, :, None], bias, stride, edges, dilation, groups), -2)
  verify:
    shapes: {x: [2, 4, 5], weight: [2, 2, 2], bias: [2]}
    values: {stride: [2], padding: [1], dilation: [2], groups: 2}

- op: conv_transpose2d
  doc: The transpose of conv2d, for a weight of shape (channels, filters / groups, height, width).
  args: >-
    (Tensor x, Tensor weight, Tensor bias = None, int[] stride = 1, int[] padding = 0,
    int[] output_padding = 0, int groups = 1, int[] dilation = 1)
  dtypes: [float32, float64]
  require:
    x must have shape (batch, channels, height, width), or lack the batch: x.ndim in (3, 4)
    weight must have shape (channels, filters / groups, height, width): >-
      weight.ndim == 4 and weight.size > 0 and weight.shape[0] == x.shape[-3]
    the channels cannot be split into that many groups: groups > 0 and weight.shape[0] % groups == 0
    bias must have one value for each filter: bias is None or bias.shape == (weight.shape[1] * groups,)
    stride must be one or two integers of at least 1: *strides
    dilation must be one or two integers of at least 1: *dilations
    padding must be one or two integers of at least 0: >-
      padding and not padding[2:] and padding[0] >= 0 and padding[-1] >= 0
    output_padding must be one or two integers, each less than the stride or the dilation: >-
      output_padding and not output_padding[2:]
      and (0 <= output_padding[0] < stride[0] or 0 <= output_padding[0] < dilation[0])
      and (0 <= output_padding[-1] < stride[-1] or 0 <= output_padding[-1] < dilation[-1])
  invoke: |
    channels, pixels = weight.shape[0] // groups, x.shape[-2] * x.shape[-1]
    filters = reshape(weight, (groups, channels, -1))
    products = matmul(filters.mT, reshape(x, (*x.shape[:-3], groups, channels, pixels)))
    patches = reshape(products, (*x.shape[:-3], groups * weight.shape[1], *weight.shape[2:], *x.shape[-2:]))
    out = _conv_transpose2d(
        patches, bias, stride[0], stride[-1], dilation[0], dilation[-1], padding[0],
        padding[0] - output_padding[0], padding[-1], padding[-1] - output_padding[-1],
    )
  verify:
    shapes: {x: [2, 4, 2, 3], weight: [4, 1, 2, 2], bias: [2]}
    values: {stride: [2, 1], padding: [1, 0], output_padding: [1, 0], dilation: [1, 2], groups: 2}

# Adds up the overlapping patches, and cuts the padding off.
- op: _conv_transpose2d
  args: >-
    (Tensor patches, Tensor bias, int down, int across, int tall, int wide, int top, int bottom,
    int left, int right)
  optional: bias
  layout: >-
    (R, S, H, W), () -> (down * (H - 1) + tall * (R - 1) + 1 - top - bottom,
    across * (W - 1) + wide * (S - 1) + 1 - left - right)
  require:
    the padding leaves no pixel: >-
      top + bottom <= down * (H - 1) + tall * (R - 1) and left + right <= across * (W - 1) + wide * (S - 1)
  formula: |
    out[y, z] = (0 if bias is None else bias) + sum(
        patches[r, s, i, j] for r in range(R) for s in range(S) for i in range(H) for j in range(W)
        if down * i + tall * r - top == y and across * j + wide * s - left == z)
