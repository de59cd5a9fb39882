# Ops that other projects wrote by hand, each with its own backward.

- op: roi_align
  doc: Pools each box (top, left, bottom, right) to size x size, from bilinear samples.
  args: (Tensor image, Tensor boxes, int size = 2, int samples = 2)
  layout: (C, H, W), (B, 4) -> (B, C, size, size)
  pad: {image: edge}
  formula: |
    at[b, axis, n] = (boxes[b, axis] - 0.5
                      + (boxes[b, axis + 2] - boxes[b, axis]) * (n + 0.5) / (size * samples))
    cell[b, axis, n] = int(floor(at[b, axis, n]))
    share[b, axis, n, 0] = 1 - (at[b, axis, n] - cell[b, axis, n])
    share[b, axis, n, 1] = at[b, axis, n] - cell[b, axis, n]
    sample[b, c, m, n] = sum(
        share[b, 0, m, p] * share[b, 1, n, q] * image[c, cell[b, 0, m] + p, cell[b, 1, n] + q]
        for p in range(2) for q in range(2))
    out[b, c, i, j] = mean(sample[b, c, samples * i + m, samples * j + n]
                           for m in range(samples) for n in range(samples))
  verify:
    shapes: {image: [1, 2, 3], boxes: [1, 4]}

- op: nearest_neighbours
  doc: The squared distances from each query to its k nearest points, and which those are.
  args: (Tensor queries, Tensor points, int k = 2)
  output: Tensor(distance), Tensor<int64>(which)
  layout: (N, D), (M, D) -> (N, k), (N, k)
  require: |
    there must be at least k points: k <= M
  formula: |
    d2[i, j] = sum((queries[i, d] - points[j, d])**2 for d in range(D))
    which[i, r] = argsort(d2[i, j] for j in range(M))[r]
    distance[i, r] = d2[i, which[i, r]]

- op: hash_grid
  doc: Features of points in the unit square, from a hashed grid for each level, as in Instant NGP.
  args: (Tensor points, Tensor table, int coarsest = 4)
  layout: (P, 2), (L, S, F) -> (P, L, F)
  formula: |
    at[p, level, axis] = points[p, axis] * (coarsest << level)
    cell[p, level, axis] = int(floor(at[p, level, axis]))
    past[p, level, axis] = at[p, level, axis] - cell[p, level, axis]
    share[p, level, axis, side] = past[p, level, axis] if side else 1 - past[p, level, axis]
    slot[p, level, a, b] = ((cell[p, level, 0] + a) ^ (cell[p, level, 1] + b) * 2654435761) % S
    out[p, level, f] = sum(
        share[p, level, 0, a] * share[p, level, 1, b] * table[level, slot[p, level, a, b], f]
        for a in range(2) for b in range(2))
  verify:
    shapes: {points: [2, 2], table: [2, 3, 1]}

- op: deformable_conv
  doc: A convolution whose taps each move by an offset (down, right) of their own at every pixel.
  args: (Tensor x, Tensor offset, Tensor w)
  layout: (C, H, W), (R, S, 2, H, W), (O, C, R, S) -> (O, H, W)
  pad: {x: 0}
  formula: |
    at[0, r, s, i, j] = i + r - R // 2 + offset[r, s, 0, i, j]
    at[1, r, s, i, j] = j + s - S // 2 + offset[r, s, 1, i, j]
    cell[axis, r, s, i, j] = int(floor(at[axis, r, s, i, j]))
    past[axis, r, s, i, j] = at[axis, r, s, i, j] - cell[axis, r, s, i, j]
    tap[c, r, s, i, j] = sum(
        (past[0, r, s, i, j] if a else 1 - past[0, r, s, i, j])
        * (past[1, r, s, i, j] if b else 1 - past[1, r, s, i, j])
        * x[c, cell[0, r, s, i, j] + a, cell[1, r, s, i, j] + b]
        for a in range(2) for b in range(2))
    out[o, i, j] = sum(w[o, c, r, s] * tap[c, r, s, i, j]
                       for c in range(C) for r in range(R) for s in range(S))
  verify:
    shapes: {x: [1, 2, 2], offset: [1, 2, 2, 2, 2], w: [1, 1, 1, 2]}

- op: cost_volume
  doc: The correlation of two feature maps at each displacement up to reach, as in FlowNet.
  args: (Tensor first, Tensor second, int reach = 1)
  layout: (C, H, W), (C, H, W) -> (2 * reach + 1, 2 * reach + 1, H, W)
  pad: {second: 0}
  formula: |
    out[u, v, i, j] = mean(first[c, i, j] * second[c, i + u - reach, j + v - reach]
                           for c in range(C))

- op: segment_softmax
  doc: A softmax over the edges that end at the same node, as in graph attention.
  args: (Tensor score, Tensor<int64> dst, int nodes = 3)
  layout: (E, H), (E) -> (E, H)
  require: |
    each edge must end at a node: all(0 <= dst[j] < nodes for j in range(E))
  formula: |
    total[n, h] = logsumexp(score[j, h] for j in range(E) if dst[j] == n)
    out[j, h] = exp(score[j, h] - total[dst[j], h])

- op: max_pool
  doc: The largest value in each window, with p places of padding around the image.
  args: (Tensor x, int size = 3, int stride = 2, int p = 1)
  layout: (H, W) -> ((H + 2 * p - size) // stride + 1, (W + 2 * p - size) // stride + 1)
  pad: {x: -inf}
  formula: |
    out[i, j] = max(x[stride * i + r - p, stride * j + s - p]
                    for r in range(size) for s in range(size))

- op: lennard_jones
  doc: The energy of atoms in a periodic box. Its gradient is minus the forces.
  args: (Tensor position, Tensor box, float sigma = 0.3, float cutoff = 2.5)
  layout: (N, 3), (3) -> ()
  orders: 2
  formula: |
    gap[i, j, k] = position[i, k] - position[j, k]
    r2[i, j] = sum((gap[i, j, k] - box[k] * round(gap[i, j, k] / box[k]))**2 for k in range(3))
    pull[i, j] = (sigma**2 / r2[i, j])**3
    out = 4 * sum(pull[i, j]**2 - pull[i, j]
                  for i in range(N) for j in range(i) if r2[i, j] < cutoff**2)

- op: embedding_bag
  doc: The weighted sum of the rows that each bag names. An id of `padding` adds nothing.
  args: (Tensor table, Tensor<int64> ids, Tensor<int64> offsets, Tensor weight = None, int padding = -1)
  layout: (V, D), (E), (B), (E) -> (B, D)
  formula: |
    stop[b] = offsets[b + 1] if b + 1 < B else E
    out[b, d] = sum(table[ids[j], d] * (1 if weight is None else weight[j])
                    for j in range(offsets[b], stop[b]) if ids[j] != padding)

- op: splat
  doc: Moves each pixel along its flow (down, right), and shares it among the four that it lands on.
  args: (Tensor image, Tensor flow)
  layout: (C, H, W), (2, H, W) -> (C, H, W)
  formula: |
    at[0, i, j] = i + flow[0, i, j]
    at[1, i, j] = j + flow[1, i, j]
    cell[axis, i, j] = int(floor(at[axis, i, j]))
    past[axis, i, j] = at[axis, i, j] - cell[axis, i, j]
    share[axis, side, i, j] = past[axis, i, j] if side else 1 - past[axis, i, j]
    out[c, m, n] = sum(share[0, a, i, j] * share[1, b, i, j] * image[c, i, j]
                       for i in range(H) for j in range(W) for a in range(2) for b in range(2)
                       if cell[0, i, j] + a == m and cell[1, i, j] + b == n)
  verify:
    shapes: {image: [1, 2, 2], flow: [2, 2, 2]}
