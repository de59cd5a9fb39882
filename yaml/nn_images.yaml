# Convolution and pooling, on images of shape (batch, channels, height, width) or without the batch.
# Both read a table of windows: for each output pixel, the positions in one input plane that it
# covers, with -1 for padding.

- op: conv2d
  doc: The cross-correlation of x with weight; padding may also be (top, bottom, left, right).
  args: >-
    (Tensor x, Tensor weight, Tensor bias = None, int[] stride = 1, int[] padding = 0,
    int[] dilation = 1, int groups = 1)
  dtypes: [float32, float64]
  invoke: |
    windows = _conv2d_windows(x, weight, bias, stride, padding, dilation, groups)
    filters = _group_filters(weight, groups)
    product = matmul(filters, _group_patches(x, windows, groups).mT)
    planes = reshape(product, (weight.shape[0], *x.shape[:-3], *windows.shape[:2]))
    images = permute_dims(planes, (1, 0, 2, 3)) if x.ndim == 4 else planes
    out = images if bias is None else images + reshape(bias, (bias.size, 1, 1))
  # The patches are many times the size of x, so backward gathers them again.
  backward: conv2d_grad
  verify:
    shapes: {x: [2, 4, 4, 3], weight: [2, 2, 2, 2], bias: [2]}
    values: {stride: [2, 1], padding: [1, 0], dilation: [1, 2], groups: 2}

- backward_op: conv2d_grad
  forward: >-
    conv2d (Tensor x, Tensor weight, Tensor bias, int[] stride, int[] padding, int[] dilation,
    int groups) -> Tensor(out)
  args: >-
    (Tensor x, Tensor weight, Tensor out_grad, int[] stride, int[] padding, int[] dilation,
    int groups)
  output: Tensor(x_grad), Tensor(weight_grad), Tensor(bias_grad)
  invoke: |
    windows = _conv2d_windows(x, weight, None, stride, padding, dilation, groups)
    planes = permute_dims(out_grad, (1, 0, 2, 3)) if x.ndim == 4 else out_grad
    product = reshape(planes, (groups, weight.shape[0] // groups, out_grad.size // weight.shape[0]))
    grouped = permute_dims(matmul(product.mT, _group_filters(weight, groups)), (1, 0, 2))
    patches = reshape(grouped, (*x.shape[:-3], *windows.shape[:2], x.shape[-3], windows.shape[2]))
    x_grad = _sum_windows(patches, windows, x.shape, windows.shape[2])
    weight_grad = reshape(matmul(product, _group_patches(x, windows, groups)), weight.shape)
    bias_grad = sum(out_grad, (0, 2, 3) if x.ndim == 4 else (1, 2))

- op: _conv2d_windows
  args: >-
    (Tensor x, Tensor weight, Tensor bias, int[] stride, int[] padding, int[] dilation, int groups)
  optional: bias
  output: Tensor<int64>(out)
  kernel: {func: "gradsmith_standard.kernels.windows:conv2d_windows"}

# For each group, a row for each filter.
- op: _group_filters
  args: (Tensor weight, int groups)
  invoke: reshape(weight, (groups, weight.shape[0] // groups, -1))

# For each group, a row for each output pixel of the whole batch.
- op: _group_patches
  args: (Tensor x, Tensor<int64> windows, int groups)
  invoke: |
    length = x.shape[-3] // groups * windows.shape[2]
    out = permute_dims(reshape(_unfold(x, windows), (-1, groups, length)), (1, 0, 2))

- op: _unfold
  args: (Tensor x, Tensor<int64> windows)
  layout: (channels, height, width), (rows, columns, taps) -> (rows, columns, channels, taps)
  c: |
    const uint64_t plane = height * width;
    for (int64_t pixel = 0; pixel < rows * columns; pixel++, windows += taps)
        for (int64_t channel = 0; channel < channels; channel++, out += taps)
            for (int64_t tap = 0; tap < taps; tap++)
                if ((uint64_t)windows[tap] < plane) out[tap] = x[channel * plane + windows[tap]];
  backward: unfold_grad

- backward_op: unfold_grad
  forward: _unfold (Tensor x, Tensor<int64> windows) -> Tensor(out)
  args: (Tensor x, Tensor windows, Tensor out_grad)
  output: Tensor(x_grad)
  no_need_buffer: x
  invoke: _sum_windows(out_grad, windows, x.shape, windows.shape[2])

# Up to `overlap` terms land on one place. As in `sum`, more than 128 are added in float64.
- op: _sum_windows
  args: (Tensor patches, Tensor<int64> windows, IntArray shape, int overlap)
  invoke: |
    _fold(patches, windows, shape[-2], shape[-1]) if overlap <= 128 or patches.dtype == float64
    else astype(_fold(astype(patches, float64), windows, shape[-2], shape[-1]), patches.dtype)

- op: _fold
  args: (Tensor patches, Tensor<int64> windows, int height, int width)
  layout: (rows, columns, channels, taps), (rows, columns, taps) -> (channels, height, width)
  c: |
    const uint64_t plane = height * width;
    for (int64_t pixel = 0; pixel < rows * columns; pixel++, windows += taps)
        for (int64_t channel = 0; channel < channels; channel++, patches += taps)
            for (int64_t tap = 0; tap < taps; tap++)
                if ((uint64_t)windows[tap] < plane)
                    out[channel * plane + windows[tap]] += patches[tap];
  backward: fold_grad

- backward_op: fold_grad
  forward: _fold (Tensor patches, Tensor<int64> windows, int height, int width) -> Tensor(out)
  args: (Tensor windows, Tensor out_grad)
  output: Tensor(patches_grad)
  invoke: _unfold(out_grad, windows)

- op: max_pool2d
  doc: The largest value of each window, or its NaN. The first of ties gets the gradient.
  args: >-
    (Tensor x, int[] kernel_size, int[] stride = None, int[] padding = 0, int[] dilation = 1,
    bool ceil_mode = false)
  invoke: _max_pool2d(x, _max_pool2d_windows(x, kernel_size, stride, padding, dilation, ceil_mode))
  verify:
    shapes: {x: [2, 2, 4, 3]}
    values: {kernel_size: [2, 2], stride: [2, 1], padding: [1, 0]}

- op: _max_pool2d_windows
  args: (Tensor x, int[] kernel_size, int[] stride, int[] padding, int[] dilation, bool ceil_mode)
  optional: stride
  output: Tensor<int64>(out)
  kernel: {func: "gradsmith_standard.kernels.windows:max_pool2d_windows"}

- op: _max_pool2d
  args: (Tensor x, Tensor<int64> windows)
  output: Tensor(out), Tensor<int64>(winners)
  intermediate: winners
  layout: (height, width), (rows, columns, taps) -> (rows, columns), (rows, columns, 1)
  c: |
    const uint64_t plane = height * width;
    for (int64_t pixel = 0; pixel < rows * columns; pixel++, windows += taps) {
        T best = -INFINITY;
        int64_t winner = -1;
        for (int64_t tap = 0; tap < taps; tap++) {
            if ((uint64_t)windows[tap] >= plane) continue;
            const T value = x[windows[tap]];
            const bool wins = (winner < 0) | (value > best) | (value != value);
            best = wins ? value : best;
            winner = wins ? windows[tap] : winner;
        }
        out[pixel] = best;
        winners[pixel] = winner;
    }
  backward: max_pool2d_grad

- backward_op: max_pool2d_grad
  forward: _max_pool2d (Tensor x, Tensor<int64> windows) -> Tensor(out), Tensor<int64>(winners)
  args: (Tensor x, Tensor windows, Tensor winners, Tensor out_grad)
  output: Tensor(x_grad)
  no_need_buffer: x, windows
  invoke: |
    # Each plane is an image of one channel, whose windows hold only their winners.
    patches = reshape(out_grad, (*out_grad.shape, 1, 1))
    x_grad = reshape(_sum_windows(patches, winners, x.shape, windows.shape[2]), x.shape)
