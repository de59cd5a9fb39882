# Pooling, on images of shape (batch, channels, height, width) or without the batch.
# `down` and `across` are the strides, and `tall` and `wide` the dilations.

- op: max_pool2d
  doc: The largest value of each window, or its NaN. The first of ties gets the gradient.
  args: >-
    (Tensor x, int[] kernel_size, int[] stride = None, int[] padding = 0, int[] dilation = 1,
    bool ceil_mode = false)
  require:
    <<: &windows
      x must have shape (batch, channels, height, width), or lack the batch: x.ndim in (3, 4)
      kernel_size must be one or two integers of at least 1: >-
        kernel_size and not kernel_size[2:] and kernel_size[0] > 0 and kernel_size[-1] > 0
      stride must be one or two integers of at least 1: >-
        not stride or not stride[2:] and stride[0] > 0 and stride[-1] > 0
      padding must be one or two integers, from 0 to half of kernel_size: >-
        padding and not padding[2:]
        and 0 <= 2 * padding[0] <= kernel_size[0] and 0 <= 2 * padding[-1] <= kernel_size[-1]
    dilation must be one or two integers of at least 1: >-
      dilation and not dilation[2:] and dilation[0] > 0 and dilation[-1] > 0
  invoke: |
    down, across = (stride or kernel_size)[0], (stride or kernel_size)[-1]
    height, width = dilation[0] * (kernel_size[0] - 1), dilation[-1] * (kernel_size[-1] - 1)
    # A last window may hang over the padding, but not start in it.
    lower, further = padding[0] + down - 1, padding[-1] + across - 1
    bottom = padding[0] if not ceil_mode else lower if lower < height else height
    right = padding[-1] if not ceil_mode else further if further < width else width
    planes = reshape(x, (x.shape[-3] * (x.shape[0] if x.ndim == 4 else 1), *x.shape[-2:]))
    pooled = _max_pool2d(
        planes, kernel_size[0], kernel_size[-1], down, across, dilation[0], dilation[-1], padding[0],
        bottom, padding[-1], right,
    )
    out = reshape(pooled, (*x.shape[:-2], *pooled.shape[1:]))
  verify: &hints
    shapes: {x: [2, 2, 4, 3]}
    values: {kernel_size: [2, 2], stride: [2, 1], padding: [1, 0]}

- op: _max_pool2d
  args: >-
    (Tensor x, int R, int S, int down, int across, int tall, int wide, int top, int bottom, int left,
    int right)
  layout: >-
    (B, H, W) -> (B, (H + top + bottom - tall * (R - 1) - 1) // down + 1,
    (W + left + right - wide * (S - 1) - 1) // across + 1)
  require:
    the window does not fit the padded image: >-
      tall * (R - 1) < H + top + bottom and wide * (S - 1) < W + left + right
  pad: {x: -inf}
  formula: |
    row[i, k] = down * i + tall * (k // S) - top
    column[j, k] = across * j + wide * (k % S) - left
    tap[b, i, j, k] = x[b, row[i, k], column[j, k]]
    is_inside[i, j, k] = 0 <= row[i, k] < H and 0 <= column[j, k] < W
    out[b, i, j] = max(tap[b, i, j, k] for k in range(R * S) if is_inside[i, j, k])
  grad:
    x: |
      winner[b, i, j] = argmax(tap[b, i, j, k] for k in range(R * S) if is_inside[i, j, k])
      x_grad[b, h, w] = sum(
          out_grad[b, i, j]
          for i in range((H + top + bottom - tall * (R - 1) - 1) // down + 1)
          for j in range((W + left + right - wide * (S - 1) - 1) // across + 1)
          if winner[b, i, j] >= 0 and row[i, winner[b, i, j]] == h and column[j, winner[b, i, j]] == w)

- op: avg_pool2d
  doc: The mean of each window, with or without its padding; or its sum over divisor_override.
  args: >-
    (Tensor x, int[] kernel_size, int[] stride = None, int[] padding = 0, bool ceil_mode = false,
    bool count_include_pad = true, int divisor_override = None)
  require:
    <<: *windows
    divisor_override cannot be 0: divisor_override != 0
  invoke: |
    down, across = (stride or kernel_size)[0], (stride or kernel_size)[-1]
    height, width = kernel_size[0] - 1, kernel_size[-1] - 1
    lower, further = padding[0] + down - 1, padding[-1] + across - 1
    bottom = padding[0] if not ceil_mode else lower if lower < height else height
    right = padding[-1] if not ceil_mode else further if further < width else width
    planes = reshape(x, (x.shape[-3] * (x.shape[0] if x.ndim == 4 else 1), *x.shape[-2:]))
    pooled = _avg_pool2d(
        planes, kernel_size[0], kernel_size[-1], down, across, padding[0], bottom, padding[-1], right,
        count_include_pad, divisor_override or 0,
    )
    out = reshape(pooled, (*x.shape[:-2], *pooled.shape[1:]))
  verify: *hints

- op: _avg_pool2d
  args: >-
    (Tensor x, int R, int S, int down, int across, int top, int bottom, int left, int right,
    bool counts_padding, int divisor)
  layout: (B, H, W) -> (B, (H + top + bottom - R) // down + 1, (W + left + right - S) // across + 1)
  require:
    the window does not fit the padded image: R <= H + top + bottom and S <= W + left + right
  pad: {x: 0}
  formula: |
    # How much of a window that starts there lies on the image, or on it and its padding.
    covered[start, size, length, margin] = min(start + size, length + margin) - max(start, -margin)
    rows[i] = covered[down * i - top, R, H, top if counts_padding else 0]
    columns[j] = covered[across * j - left, S, W, left if counts_padding else 0]
    out[b, i, j] = sum(x[b, down * i + r - top, across * j + s - left]
                       for r in range(R) for s in range(S)) / (divisor or rows[i] * columns[j])
