# Reading an image or a volume between its pixels.

- op: grid_sample
  doc: |
    x at the points of grid, each (x, y) or (x, y, z) from -1 to 1. mode is "bilinear", "nearest" or
    "bicubic", and padding_mode is "zeros", "border" or "reflection".
  args: >-
    (Tensor x, Tensor grid, str mode = "bilinear", str padding_mode = "zeros",
    bool align_corners = false)
  dtypes: [float32, float64]
  require:
    x must be a batch of images or volumes, none of them empty: x.ndim in (4, 5) and 0 not in x.shape[2:]
    grid must have shape (batch, height, width, 2) or (batch, depth, height, width, 3), to fit x: >-
      grid.ndim == x.ndim and grid.shape[0] == x.shape[0] and grid.shape[-1] == x.ndim - 2
    mode must be bilinear, nearest or bicubic: mode in ("bilinear", "nearest", "bicubic")
    padding_mode must be zeros, border or reflection: padding_mode in ("zeros", "border", "reflection")
  invoke: |
    count = grid.shape[1] * grid.shape[2] * (grid.shape[3] if x.ndim == 5 else 1)
    volumes = x if x.ndim == 5 else x[:, :, None]
    places, shares = _grid_taps(
        reshape(grid, (grid.shape[0], count, grid.shape[-1])), volumes.shape[2], x.shape[-2], x.shape[-1],
        1 if mode == "nearest" else 2 if mode == "bilinear" else 4, padding_mode != "zeros",
        padding_mode == "reflection", align_corners,
    )
    out = reshape(_grid_sample(volumes, places, shares), (*x.shape[:2], *grid.shape[1:-1]))
  verify:
    shapes: {x: [1, 2, 3, 4], grid: [1, 2, 2, 2]}
    values: {mode: bicubic, padding_mode: reflection}

# Along each axis, the pixels that a point reads and the share of each.
- op: _grid_taps
  args: >-
    (Tensor grid, int depth, int height, int width, int taps, bool is_bounded, bool reflects,
    bool align_corners)
  output: Tensor<int64>(place), Tensor(share)
  layout: (P, K) -> (K, taps, P), (K, taps, P)
  formula: |
    last[k] = (width if k == 0 else height if k == 1 else depth) - 1
    margin = 0 if align_corners else 0.5
    pixel[k, p] = (grid[p, k] + 1) / 2 * (last[k] + 2 * margin) - margin
    # A cubic pads its taps one by one, and the others pad the point.
    at[k, p] = _bounded(pixel[k, p], last[k], margin, is_bounded and taps < 4, reflects)
    tap[k, a, p] = round(at[k, p]) if taps == 1 else floor(at[k, p]) + a - (taps == 4)
    place[k, a, p] = int(_bounded(tap[k, a, p], last[k], margin, is_bounded and taps == 4, reflects))
    gap[k, a, p] = at[k, p] - tap[k, a, p] if 2 * a < taps else tap[k, a, p] - at[k, p]
    share[k, a, p] = 1 if taps == 1 else 1 - gap[k, a, p] if taps == 2 else _cubic(gap[k, a, p])

- op: _bounded
  args: (Tensor at, Tensor last, Tensor margin, bool is_bounded, bool reflects)
  formula: |
    span = last + 2 * margin
    phase = (at + margin) % (2 * span)
    inside = at if not reflects else 0 if span == 0 else (phase if phase < span else 2 * span - phase) - margin
    out = at if not is_bounded else 0 if inside <= 0 else last if inside >= last else inside

# Keys' kernel, with a = -0.75.
- op: _cubic
  args: (Tensor d)
  formula: (1.25 * d - 2.25) * d * d + 1 if d <= 1 else ((3.75 - 0.75 * d) * d - 6) * d + 3

- op: _grid_sample
  args: (Tensor x, Tensor<int64> place, Tensor share)
  layout: (C, D, H, W), (K, A, P), (K, A, P) -> (C, P)
  pad: {x: 0}
  formula: |
    out[c, p] = sum(
        (share[2, e, p] if K == 3 else 1) * share[1, b, p] * share[0, a, p]
        * x[c, place[2, e, p] if K == 3 else 0, place[1, b, p], place[0, a, p]]
        for e in range(A if K == 3 else 1) for b in range(A) for a in range(A))
