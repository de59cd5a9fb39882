"""Checks of values that a tracer hides. The program fails when it runs."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from . import autodiff, xla
from .targets import Target, target_of


def checked(value: Any, is_wrong: Any, error: Exception) -> Any:
    """`value`, unless any of `is_wrong` holds.

    Only a program with C kernels can fail. Any other gives NaN, or the lowest integer.
    """
    is_wrong = jnp.any(is_wrong)
    if not isinstance(is_wrong, jax.core.Tracer):
        if is_wrong:
            raise error
        return value
    failed = autodiff.at_lowering(functools.partial(_refuse, error), is_wrong)
    if jnp.issubdtype(value.dtype, jnp.inexact):
        spoilt: Any = jnp.nan
    else:
        spoilt = ~value if value.dtype == bool else value.dtype.type(jnp.iinfo(value.dtype).min)
    # The value must depend on the check, or XLA would drop it.
    return jnp.where(failed, spoilt, value)


def _refuse(error: Exception, is_wrong: Any) -> Any:
    if target_of([is_wrong]) is not Target.C:
        return is_wrong
    flag = jax.ShapeDtypeStruct((), bool)
    if xla.HAS_HANDLER:
        call = jax.ffi.ffi_call(xla.CHECK_TARGET, flag, vmap_method="expand_dims")
        return call(is_wrong, message=str(error))
    callback = functools.partial(_refuse_in_python, error)
    return jax.pure_callback(callback, flag, is_wrong, vmap_method="expand_dims")


def _refuse_in_python(error: Exception, is_wrong: Any) -> Any:
    if np.asarray(is_wrong).any():
        raise error
    return is_wrong
