"""The formulas in plain PyTorch ops: matrix products, shifted slices, gathers and scatters."""

import math

import torch
from torch import Tensor
from torch.nn.functional import gelu, pad, silu
from torch.utils.checkpoint import checkpoint


def _summed_squares(x: Tensor, y: Tensor) -> Tensor:
    a, b, c = (
        (s[..., :, None] - t[..., None, :]).square()
        for s, t in zip(x.unbind(-1), y.unbind(-1), strict=True)
    )
    return a + b + c


def _squared_distances(x: Tensor, y: Tensor) -> Tensor:
    if torch.compiler.is_compiling():  # where the differences are fused into what reads them
        return _summed_squares(x, y)
    # |x|² - 2 x·y + |y|² as one matrix product, so that the matrix is written only once.
    x2, y2 = x.square().sum(-1, keepdim=True), y.square().sum(-1, keepdim=True)
    left = torch.cat([-2 * x, x2, torch.ones_like(x2)], -1)
    return left @ torch.cat([y, torch.ones_like(y2), y2], -1).mT


def gauss_sum(x: Tensor, y: Tensor, b: Tensor, gamma: float = 0.5) -> Tensor:
    return torch.exp(-gamma * _squared_distances(x, y)) @ b


def gauss_sum_in_blocks(x: Tensor, y: Tensor, b: Tensor, gamma: float = 0.5) -> Tensor:
    """For many points, where the matrix is too large, and the product above loses digits."""

    def block(rows: Tensor) -> Tensor:
        return torch.exp(-gamma * _summed_squares(rows, y)) @ b

    # Blocks under 32 MiB would come from glibc's heap, which then fragments into gigabytes.
    return torch.cat([checkpoint(block, rows, use_reentrant=False) for rows in torch.split(x, 300)])


def chamfer(x: Tensor, y: Tensor) -> Tensor:
    d2 = _squared_distances(x, y)
    return d2.amin(-1).mean(-1) + d2.amin(-2).mean(-1)


def causal_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    tokens, width = q.shape[-2:]
    mask = q.new_full((tokens, tokens), -math.inf).triu(1)
    return ((q / math.sqrt(width)) @ k.mT + mask).softmax(-1) @ v


def linear_gelu(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    return gelu(x @ w + bias)


def linear_cross_entropy(h: Tensor, w: Tensor, label: Tensor) -> Tensor:
    return -(h @ w.T).log_softmax(-1).gather(-1, label[:, None])[:, 0]


def label_loss(x: Tensor, label: Tensor, ignore: int = -100) -> Tensor:
    counts = label != ignore
    picked = x.log_softmax(-1).gather(-1, (label * counts)[:, None])[:, 0]
    return torch.where(counts, -picked, 0)


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


def causal_conv(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    length, taps = x.shape[-1], w.shape[-1]
    padded, total = pad(x, (taps - 1, 0)), bias[:, None]
    for k in range(taps):
        total = total.addcmul(w[:, k, None], padded[..., k : k + length])
    return silu(total)


def conv(x: Tensor, w: Tensor, p: int = 1) -> Tensor:
    padded, (rows, columns) = pad(x, (p,) * 4), w.shape[-2:]
    height, width = padded.shape[-2] - rows + 1, padded.shape[-1] - columns + 1
    shifts = [
        padded[..., r : r + height, s : s + width] for r in range(rows) for s in range(columns)
    ]
    patches = torch.stack(shifts, 2).view(len(x), -1, height * width)
    out = torch.bmm(w.flatten(1).expand(len(x), -1, -1), patches)
    return out.view(len(x), -1, height, width)


def _blur(x: Tensor, g: Tensor, axis: int) -> Tensor:
    reach, length = len(g) // 2, x.shape[axis]
    padded = pad(x, (reach, reach) if axis == -1 else (0, 0, reach, reach))
    total = g[0] * padded.narrow(axis, 0, length)
    for k in range(1, len(g)):
        total = total.addcmul(g[k], padded.narrow(axis, k, length))
    return total


def moments(x: Tensor, y: Tensor) -> list[Tensor]:
    return [x, y, x * x + y * y, x * y]


def similarity(mu_x: Tensor, mu_y: Tensor, mu_squares: Tensor, mu_product: Tensor) -> Tensor:
    cross, square = mu_x * mu_y, mu_x * mu_x + mu_y * mu_y
    above = (2 * cross + 1e-4) * (2 * (mu_product - cross) + 9e-4)
    return above / ((square + 1e-4) * (mu_squares - square + 9e-4))


def ssim(x: Tensor, y: Tensor, g: Tensor) -> Tensor:
    return similarity(*(_blur(_blur(moment, g, -1), g, -2) for moment in moments(x, y)))


def bilinear(image: Tensor, at: Tensor) -> Tensor:
    batch, channels, height, width = image.shape
    # With the channels last, each corner is one contiguous row.
    pixels = image.permute(0, 2, 3, 1).reshape(-1, channels)
    cell = at.detach().floor()
    shares = torch.stack([1 - (at - cell), at - cell])
    places = torch.stack([cell, cell + 1]).long()
    rows, columns = places[:, None, ..., 0], places[None, ..., 1]
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    weights = shares[:, None, ..., 0] * shares[None, ..., 1] * inside
    images = torch.arange(batch, device=at.device)[:, None]
    index = ((images * height + rows) * width + columns) * inside
    corners = pixels.index_select(0, index.flatten()).view(*index.shape, channels)
    return (weights[..., None] * corners).sum((0, 1)).mT


def propagate(x: Tensor, weight: Tensor, src: Tensor, dst: Tensor) -> Tensor:
    return torch.zeros_like(x).index_add_(0, dst, weight[:, None] * x.index_select(0, src))


def sequence_max(x: Tensor, offsets: Tensor) -> Tensor:
    sequence = torch.repeat_interleave(offsets.diff(), output_size=len(x))
    start = x.new_full((len(offsets) - 1, x.shape[1]), -math.inf)
    return start.scatter_reduce(0, sequence[:, None].expand_as(x), x, "amax")
