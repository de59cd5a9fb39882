"""`cross_entropy` in the functions that PyTorch and JAX both have.

Their versions round small losses to 0, and give NaN where a weight of 0 meets an infinity.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def cross_entropy(
    xp: Any,
    take_along_axis: Callable[..., Any],
    pick_losses: Callable[[Any], Any],
    *given: Any,
    **place: Any,
) -> Any:
    """`xp` is the framework. `pick_losses` gives minus each target's element, or 0 if ignored.

    `place` are the keywords that make a new tensor on the device of the others.
    """
    x, target, weight, ignored, reduction, smoothing = given
    axis = int(x.ndim > 1)
    classes = x.shape[axis]
    along_classes = (classes, *(1,) * (x.ndim - axis - 1))
    weights = xp.ones(classes, dtype=x.dtype, **place) if weight is None else weight
    weights = weights.reshape(along_classes)

    def weighted(factor: Any, losses: Any) -> Any:
        return factor * xp.where((factor == 0) & ~xp.isfinite(losses), 0, losses)

    def log_softmax(is_dropped: Any) -> Any:
        first = x.argmax(axis, keepdims=True)
        top = take_along_axis(x, first, axis)
        is_top = xp.arange(classes, **place).reshape(along_classes) == first
        shifted = xp.where(is_top | (is_dropped & ~xp.isfinite(top)), 0, x - top)
        # The sum without the 1 of the largest term, which would round the small ones away.
        return shifted - xp.log1p(xp.where(is_top, 0, xp.exp(shifted)).sum(axis, keepdims=True))

    if target.shape == x.shape:
        factors = ((1 - smoothing) * target + smoothing / classes) * weights
        each = weighted(factors, -log_softmax((factors == 0).all(axis, keepdims=True))).sum(axis)
        return each.mean() if reduction == "mean" else each.sum() if reduction == "sum" else each

    counted = target != ignored
    scales = counted if weight is None else pick_losses(xp.broadcast_to(-weights, x.shape))
    new_axis = (*(slice(None),) * axis, None)
    log_probs = log_softmax(~counted[new_axis] if smoothing else (scales == 0)[new_axis])
    each = weighted(scales, pick_losses(log_probs)) if smoothing < 1 else 0
    if smoothing:
        uniform = weighted(weights * counted[new_axis], -log_probs).mean(axis)
        each = (1 - smoothing) * each + smoothing * uniform
    if reduction == "none":
        return each
    return each.sum() / scales.sum() if reduction == "mean" else each.sum()
