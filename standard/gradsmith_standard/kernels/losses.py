"""Picks each target's log probability, and the transpose of that."""

from __future__ import annotations

import math

import numpy as np

from gradsmith_runtime.launch.native import Array, Shape, empty

from .layers import first_outside


def _locate(shape: Shape, target: Array, ignore_index: int) -> tuple[Array, Array | slice]:
    """The flat positions in `shape` of the targets that count, and which targets those are."""
    batch, classes, *rest = shape if len(shape) > 1 else (1, *shape)
    expected = (batch, *rest) if len(shape) > 1 else ()
    if target.shape != expected:
        raise ValueError(
            f"target must hold class indices of shape {expected}, or probabilities of shape {shape}"
        )
    labels = target.reshape(-1)
    samples = np.arange(labels.size)
    counted: Array | slice = slice(None)
    if 0 <= ignore_index < classes or first_outside(labels, classes) is not None:
        counted = samples = np.flatnonzero(labels != ignore_index)
        labels = labels[counted]
        if (wrong := first_outside(labels, classes)) is not None:
            raise IndexError(f"target {wrong} is out of range for {classes} classes")
    if not rest:
        return samples * classes + labels, counted
    pixels = max(math.prod(rest), 1)
    return (samples // pixels * classes + labels) * pixels + samples % pixels, counted


def pick_losses(log_probs: Array, target: Array, ignore_index: int, reduction: str) -> Array:
    positions, counted = _locate(log_probs.shape, target, ignore_index)
    picked = log_probs.take(positions)
    if reduction == "none":
        losses = np.zeros(target.shape, log_probs.dtype)
        losses.reshape(-1)[counted] = -picked
        return losses
    total = 0.0 - float(np.add.reduce(picked, dtype=np.float64))
    if reduction == "mean":
        total = total / picked.size if picked.size else math.nan
    return np.array(total, log_probs.dtype)


def scatter_losses(
    grad: Array, target: Array, shape: Shape, ignore_index: int, reduction: str
) -> Array:
    positions, counted = _locate(shape, target, ignore_index)
    result = empty(shape, grad.dtype)
    result.fill(0)
    if reduction == "none":
        result.put(positions, -grad.reshape(-1)[counted])
    elif positions.size:
        result.put(positions, -grad.item() / (positions.size if reduction == "mean" else 1))
    return result
