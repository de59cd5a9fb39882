"""Optimizers that follow PyTorch's. The update of a parameter is one generated kernel."""

from .algorithms import SGD, Adagrad, Adam, AdamW
from .clipping import clip_grad_norm_, clip_grad_value_
from .optimizer import Optimizer

__all__ = [
    "SGD",
    "Adagrad",
    "Adam",
    "AdamW",
    "Optimizer",
    "clip_grad_norm_",
    "clip_grad_value_",
]
