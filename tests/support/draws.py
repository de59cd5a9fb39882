"""Formulas that draw random numbers, and the same numbers in plain Python."""

import math

import numpy as np

CALLEES = """
- op: dropout
  args: (Tensor x, float p, int seed)
  dtypes: [float64]
  formula: x / (1 - p) if uniform(seed) >= p else 0

- op: jitter
  args: (Tensor x, Tensor<int64> seed)
  dtypes: [float64]
  formula: x
  grad:
    x: out_grad * out * uniform(seed)
"""
DEFINITIONS = """
- op: noise
  args: (Tensor x, Tensor<int64> seed, int step = 0)
  output: Tensor(u), Tensor(z), Tensor(named)
  formula: u, z, named = uniform(seed), normal(seed), uniform(step, 5, seed, -2)

- op: noisy_sum
  args: (Tensor x, Tensor<int64> seed, int axis = -1)
  dtypes: [float64]
  formula: sum(normal(seed) * dropout(x, 0.25, seed)**2 * jitter(x, seed))**2

- op: walk
  args: (Tensor x, Tensor<int64> seed, int axis = -1, bool reverse = false)
  dtypes: [float64]
  carry: {out: 0}
  formula: sin(out + x) * uniform(seed)
"""
DEFINITIONS += CALLEES
INDEXED = """
- op: thinned
  args: (Tensor x, Tensor w, Tensor<int64> seed)
  layout: (K), (N, K), () -> (N)
  formula: |
    noise[n] = normal(seed + 1)
    out[n] = noise[n - 1] * sum(dropout(w[n, k] * x[k], 0.25, seed) for k in range(K))**2

- op: shuffled
  args: (Tensor x, int seed)
  dtypes: [float64]
  layout: (N) -> (N)
  formula: out[i] = jitter(x[argsort(uniform(seed, 7, j) for j in range(N))[i]], seed)**2
"""
WORD = 2**32


def threefry(key, counter):
    """Of two pairs of words, as the paper gives it."""
    schedule = [*key, key[0] ^ key[1] ^ 0x1BD11BDA]
    a, b = counter
    for step in range(21):
        if step % 4 == 0:
            s = step // 4
            a, b = (a + schedule[s % 3]) % WORD, (b + schedule[(s + 1) % 3] + s) % WORD
        if step < 20:
            turn = (13, 15, 26, 6, 17, 29, 16, 24)[step % 8]
            a = (a + b) % WORD
            b = a ^ sum(divmod(b * 2**turn, WORD))
    return a, b


def _bits(seed, call, *counters):
    factors = [math.isqrt(n * WORD**2) % WORD for n in (2, 3)]
    words = [(int(n) % WORD, int(n) // WORD % WORD) for n in (seed, *counters)]
    bits = [(word + call * factor) % WORD for word, factor in zip(words[0], factors, strict=True)]
    for counter in words[1:]:
        bits = threefry(bits, counter)
    return bits


def uniform(seed, call, position, *indices):
    low, high = _bits(seed, call, position, *indices)
    return (low // 2**8 * 2**23 + high // 2**9 + 0.5) / 2**47


def normal(seed, call, position, *indices):
    low, high = _bits(seed, call, position, *indices)
    fraction, angle = (low * 2**8 + high % 2**8 + 0.5) / 2**40, (high // 2**8 + 0.5) / 2**24
    return math.sqrt(-2 * math.log(fraction)) * math.sin(math.pi * (angle - 0.5))


def drawn(kind, shape, seed, call, *indices):
    positions = np.arange(math.prod(shape)).reshape(shape)
    return np.vectorize(kind, [float])(seed, call, positions, *indices)


def thinned(x, w, seed):
    """For x of shape (B, K), of any kind of tensor that NumPy's arrays multiply."""
    (count, depth), n = x.shape, np.arange(len(w))
    noise = drawn(normal, (count, 1), seed + 1, 0, n - 1)
    kept = drawn(uniform, (count, 1, 1), seed, 1, n[:, None], np.arange(depth)) >= 0.25
    return (x[:, None, :] * (w * kept / 0.75)).sum(-1) ** 2 * noise
