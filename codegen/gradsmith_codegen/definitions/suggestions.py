"""Suggestions for an unknown function or dtype. Taking one must not change the mathematics."""

from __future__ import annotations

import math
import re
from collections.abc import Collection

import numpy as np

from ..diagnostics import did_you_mean
from .spec import DTYPES

_FUNCTION_SYNONYMS = {
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "ln": "log",
    "clamp": "clip",
    "fabs": "abs",
    "absolute": "abs",
    "power": "pow",
    "expit": "sigmoid",
    "logistic": "sigmoid",
    "swish": "silu",
    "concatenate": "concat",
    "cumsum": "cumulative_sum",
    "cumprod": "cumulative_prod",
}
# Beside NumPy's and those of `math`: names that mean something else, however near to one of ours.
_OTHER_FUNCTIONS = """
    celu elu gelu glu prelu relu6 rrelu selu silu softmax softmin softsign logsigmoid logsumexp
    hardsigmoid hardtanh erfcx erfi erfinv digamma logit rand randn randint cot coth csc csch sec
    sech acot acoth exp10 rsqrt norm conv1d conv3d max_pool1d max_pool3d avg_pool2d
"""
_DTYPE_SYNONYMS = {"double": "float64", "long": "int64", "boolean": "bool"}


def suggest_function(word: str, known: Collection[str], otherwise: str = "") -> str:
    meant = _FUNCTION_SYNONYMS.get(word, word).lower()
    if meant in known:
        return f"Did you mean {meant!r}?"
    if meant in _OTHER_FUNCTIONS.split() or meant in vars(math) or meant in vars(np):
        return otherwise
    return did_you_mean(meant, [name for name in known if _is_slip(meant, name)], otherwise)


def suggest_dtype(word: str) -> str:
    meant = _DTYPE_SYNONYMS.get(word, word).lower()
    # bfloat16 and uint32 are dtypes of their own, not slips.
    is_other = meant not in DTYPES and re.fullmatch(r"(b?float|u?int|complex)\d*", meant)
    close = [] if is_other else [name for name in DTYPES if _is_slip(meant, name)]
    return f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(DTYPES)}."


def _is_slip(word: str, name: str) -> bool:
    """Whether one letter more, less, other or moved makes the difference. Digits must agree."""
    if re.sub(r"\D", "", word) != re.sub(r"\D", "", name):
        return False
    return not _with_one_dropped(word).isdisjoint(_with_one_dropped(name))


def _with_one_dropped(word: str) -> set[str]:
    return {word[:at] + word[at + 1 :] for at in range(len(word) + 1)}
