"""Layers, with PyTorch's parameter names, layouts and initial values."""

from . import init, utils
from .containers import ModuleList, Sequential
from .layers import Conv2d, Embedding, LayerNorm, Linear, RMSNorm
from .module import Module, Parameter
from .stateless import (
    GELU,
    Dropout,
    Flatten,
    Identity,
    LeakyReLU,
    MaxPool2d,
    ReLU,
    Sigmoid,
    SiLU,
    Tanh,
)

__all__ = [
    "GELU",
    "Conv2d",
    "Dropout",
    "Embedding",
    "Flatten",
    "Identity",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "MaxPool2d",
    "Module",
    "ModuleList",
    "Parameter",
    "RMSNorm",
    "ReLU",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Tanh",
    "init",
    "utils",
]
