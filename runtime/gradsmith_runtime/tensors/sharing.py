"""Memory that code outside gradsmith can reach: read-only views, kept buffers and exports."""

from __future__ import annotations

import sys
import weakref
import zlib
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..launch.native import Array

_BLOCK_BYTES = 1 << 16
# For the id of each array that was exported, the CRC that each of its blocks had then.
_exported: dict[int, list[int]] = {}


def owner_of(array: Array) -> Array:
    """The array whose whole memory `array` keeps alive."""
    base: Any = array
    while (base := getattr(base, "base", None)) is not None:
        if isinstance(base, np.ndarray):
            array = base
    return array


def read_only(array: Array) -> Array:
    """A view that `setflags` cannot make writeable again."""
    return np.asarray(array.data.toreadonly())


def writeable_again(view: Array, source: Array) -> Array:
    """If `view` was taken of `read_only(source)`, the same view of `source`. Otherwise `view`."""
    buffer: Any = owner_of(view).base
    if getattr(buffer, "obj", None) is not source or not source.flags.writeable:
        return view
    low, high = byte_bounds(view)
    if view.nbytes > high - low:  # it repeats elements, as a broadcast does
        return view
    interface = {**view.__array_interface__, "data": (view.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, base=source))


def pop_unshared(arrays: list[Array]) -> Array:
    """Pops an array, and copies it if anything else can reach its memory."""
    array = arrays.pop()
    base: Any = array.base
    # How a lone local variable is counted depends on the version of Python.
    lone = object()
    is_private = sys.getrefcount(array) == sys.getrefcount(lone)
    if base is None:
        is_private &= array.flags.owndata
    else:
        is_private &= sys.getrefcount(base) == sys.getrefcount(lone) + 1
        is_private &= isinstance(base, np.ndarray) and base.flags.owndata
    is_watched = weakref.getweakrefcount(array) or weakref.getweakrefcount(base)
    return array if is_private and not is_watched else array.copy("K")


def note_export(array: Array) -> None:
    """Remembers what the memory holds, since another library's edits raise no version."""
    owner = owner_of(array)
    if id(owner) not in _exported:
        _exported[id(owner)] = _block_sums(owner, 0, owner.nbytes)
        weakref.finalize(owner, _exported.pop, id(owner))


def has_changed_since_export(array: Array) -> bool:
    owner = owner_of(array)
    sums = _exported.get(id(owner))
    if sums is None or not array.size:
        return False
    low, high = (address - byte_bounds(owner)[0] for address in byte_bounds(array))
    first = low // _BLOCK_BYTES
    now = _block_sums(owner, first * _BLOCK_BYTES, high)
    return now != sums[first : first + len(now)]


def _block_sums(owner: Array, start: int, stop: int) -> list[int]:
    memory = owner.ravel("K").view(np.uint8).data
    return [zlib.crc32(memory[at : at + _BLOCK_BYTES]) for at in range(start, stop, _BLOCK_BYTES)]
