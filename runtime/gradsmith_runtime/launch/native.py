"""The compiled half of the runtime: the kernel launcher, the thread pool and the buffer pool."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..toolchain import binaries
from ..toolchain.cores import default_thread_count

Array = NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]
_Method = TypeVar("_Method", bound=Callable[..., Any])


class Kernel(Hashable, Protocol):
    """One generated kernel in all its dtypes."""

    def __call__(
        self,
        dtype: DType,
        /,
        *arguments: Any,
        axis: int | Shape | None = -1,
        keepdims: bool = False,
        keeps: bool = True,
        shapes: Sequence[Shape | None] = (),
        wanted: Sequence[Any] = (),
    ) -> Any:
        """Takes the inputs, each an array or None, and then the attributes. Returns its one
        result, or a tuple of them. It ignores the keywords that do not concern it.

        `axis` and `keepdims` are those of a reduction. A recurrence without a layout returns its
        states only if it `keeps` them. For backward, `shapes` and `wanted` have an item for each
        tensor of the op; None or False means that a gradient is not wanted.
        """

    def into(self, targets: tuple[Array, ...], dtype: DType, /, *arguments: Any) -> Any:
        """Writes the outputs over `targets`; returns None, having done nothing, if it cannot."""

    def publish(self, key: int, /) -> None:
        """Lets the calls that csrc/dense.c runs name this kernel by `key`."""

    def pack(self, dtype: DType, /, *attributes: Any) -> tuple[int, bytes]:
        """For such a call: the dtype that the kernel computes in, and its attributes."""

    def describe(self) -> tuple[Any, ...]:
        """Its layout, which layouts.py reads."""


core = binaries.load_binary(Path(__file__).parent, binaries.CORE_MODULE)

empty: Callable[[Shape, DType], Array] = core.empty
# The size of `inputs, outputs[, node, wrapper_slots]`; or 0 where every output is a view of the
# first input, so that nothing was read or written.
bytes_moved: Callable[..., int] = core.bytes_moved
# The `order` that a node made now would have.
next_order: Callable[[], int] = core.next_order
# Each tensor's shape, or None for None. Equal results are one object, which keeps nodes small.
shapes_of: Callable[..., tuple[Any, ...]] = core.shapes_of


if TYPE_CHECKING:

    class Storage:
        """What a tensor shares with its views."""

        version: int
        serial: int  # higher in a newer storage
        # The memory is someone else's, who may change it unseen; wrappers copy it.
        borrowed: bool
        views: list[weakref.ref[Any]] | None
        prune_at: int  # the length of `views` at which dead ones are dropped

    class NodeFields:
        """What every grad node has."""

        edges: Any
        hooks: Any
        is_tensor_wrappers_cleared: bool
        order: int  # lower in a newer node

        def connect(self, edges: Any) -> None:
            """Sets the edges, and makes this the newest node."""

    def run_graph(
        edges: Sequence[Any],
        seeds: Sequence[Any],
        policy: object,
        runner: Callable[..., Any] | None,
        leaf_type: type,
        recording: object,
        creates_graph: bool,
        keeps_wrappers: bool,
        is_selective: bool,
        /,
    ) -> None:
        """Runs nodes, newest first. A `runner` is handed each node's method, to call it.

        Meanwhile the setting `recording` is `creates_graph`, in a copy of the caller's context.
        """
else:
    Storage, NodeFields, run_graph = core.Storage, core.NodeFields, core.run_graph


def quickened(usual_case: str, *details: object) -> Callable[[_Method], _Method]:
    """Has csrc/quick_methods.c take the usual case of a method."""
    return lambda method: core.QuickMethod(usual_case, method, *details)


def load_table(package: Path, sources: binaries.Sources) -> int:
    """The address that `gs_kernel_table` returns in the package's binary."""
    module = binaries.load_binary(package, binaries.KERNELS_MODULE, sources)
    return int(module.ffi.cast("uintptr_t", module.lib.gs_kernel_table()))


def load_kernels(package: Path, sources: binaries.Sources) -> dict[str, Kernel]:
    """The C kernels of a generated package, by name."""
    kernels: dict[str, Kernel] = core.wrap_kernels(load_table(package, sources))
    return kernels


def c_list(values: Sequence[float] | None, dtype: DType) -> tuple[bytes, int]:
    """A list attribute as a C body sees it: the items and their number."""
    return np.array(values or (), dtype).tobytes(), len(values or ())


def set_num_threads(count: int) -> None:
    """Sets how many threads a kernel may use. Results do not depend on it."""
    if operator.index(count) < 1:
        raise ValueError(f"set_num_threads: expected at least 1 thread, got {count}")
    core.set_threads(count)


def get_num_threads() -> int:
    """How many threads a kernel may use."""
    count: int = core.get_threads()
    return count


def empty_cache() -> None:
    """Hands the freed output buffers that are kept for reuse back to the system."""
    core.release_buffers()


set_num_threads(default_thread_count())
