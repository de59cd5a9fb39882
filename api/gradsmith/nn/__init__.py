"""Layers, with PyTorch's parameter names, layouts and initial values."""

from . import init, utils
from .cells import GRUCell, LSTMCell, SimpleRNNCell
from .containers import ModuleList, Sequential
from .layers import Conv2d, Embedding, LayerNorm, Linear, RMSNorm
from .module import Module, Parameter
from .recurrent import GRU, LSTM, RNN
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
    "GRU",
    "LSTM",
    "RNN",
    "Conv2d",
    "Dropout",
    "Embedding",
    "Flatten",
    "GRUCell",
    "Identity",
    "LSTMCell",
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
    "SimpleRNNCell",
    "Tanh",
    "init",
    "utils",
]
