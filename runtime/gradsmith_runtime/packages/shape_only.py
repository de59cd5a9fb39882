"""What a user's Python kernel gets for a `no_need_buffer` tensor."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..errors import GradError
from ..launch.native import Array

_PROPERTIES = ("shape", "dtype", "ndim", "size", "itemsize", "nbytes")
_FUNCTIONS = (np.shape, np.ndim, np.size, np.result_type)
_MAKERS = (np.empty_like, np.zeros_like, np.ones_like, np.full_like)


class ShapeOnly(NDArrayOperatorsMixin):
    """Has an array's shape and dtype. It is no array, since NumPy reads one without asking."""

    __slots__ = ("_model",)

    def __init__(self, model: Array) -> None:
        self._model = model

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise GradError(
            "a kernel reads the values of a tensor that is no_need_buffer. Take it out of "
            "`no_need_buffer`, or use only its shape and dtype."
        )

    __array__ = __array_ufunc__ = __getitem__ = __bool__ = __float__ = __int__ = _refuse

    def __len__(self) -> int:
        return len(self._model)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._model, name) if name in _PROPERTIES else self._refuse()

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function not in _FUNCTIONS and not (
            function in _MAKERS and args[:1] and args[0] is self
        ):
            self._refuse()
        return function(*(self._model if x is self else x for x in args), **options)
