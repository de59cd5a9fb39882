"""Formulas that call other ops. Each has a twin, `<name>_apart`, that invokes the same ops."""

import numpy as np

CALLEES = """
- op: steep
  args: (Tensor x, Tensor y = None, float by = 2, bool flips = false)
  dtypes: [float64]
  require: {by must be positive: by > 0}
  formula: |
    wave = sin(-x if flips else x)
    out = wave if y is None else wave * y**2
  grad:
    x: by * out_grad * out * wave * x
  surrogate: x

- op: clipped
  args: (Tensor x)
  dtypes: [float64]
  formula: x
  grad:
    x: clip(out_grad, -1, 1)

- op: steeper
  args: (Tensor x)
  dtypes: [float64]
  formula: exp(steep(x, by=3))
  grad:
    x: out_grad * steep(out, x)
"""

# For each: its attributes, and its expression.
CALLERS = {
    "standard": (
        "",
        "silu(x) * gelu(y) + gelu(square(x), approximate='tanh') * leaky_relu(y, 0.25)",
    ),
    "nested": (", float gain = 1.5", "steep(x * y, y, flips=True, by=gain)**2 * steeper(x)"),
    "twice": ("", "5 * clipped(x) + y * clipped(x)"),
}
_ENTRY = "- op: {}\n  args: (Tensor x, Tensor y{})\n  dtypes: [float64]\n  {}: {}\n"
# The callers come first, since the order must not matter.
DEFINITIONS = (
    "".join(
        _ENTRY.format(name, more, "formula", text)
        + _ENTRY.format(f"{name}_apart", more, "invoke", text)
        for name, (more, text) in CALLERS.items()
    )
    + CALLEES
)
POINT = np.array([0.3, -1.2, 0.8, 0.5])


def of_one_vector(op):
    return lambda p: op(p[:2], p[2:]).sum()
