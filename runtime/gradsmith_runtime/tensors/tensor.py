"""A NumPy array with a place in the backward graph."""

from __future__ import annotations

import math
import opcode
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np

from ..errors import GradError
from ..launch.native import Array, DType, Shape, Storage, core
from .grad_mode import enable_grad, is_grad_enabled, is_inside_transform
from .methods import TensorMethods
from .node import Edge, Gradient, GradNode, GradNodeAccumulation, Hook, HookHandle
from .sharing import note_export, read_only
from .standard import ops

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

TensorLike: TypeAlias = "Tensor | Array | np.generic | float | Sequence[Any]"

_ITEM_ASSIGNMENT = opcode.opmap["STORE_SUBSCR"]


class Tensor(TensorMethods):
    """An array whose uses can be differentiated. `gradsmith.tensor` makes one."""

    __slots__ = ("__weakref__", "_base", "_data", "_edge", "_keeper", "_source", "_storage", "name")

    _data: Array
    _edge: Edge
    _storage: Storage
    _base: Tensor | None  # for a view, the tensor whose history it follows
    # Set only on an alias that left a history behind: whose that was, and whether by `detach`.
    _source: tuple[weakref.ref[Tensor], bool] | None
    _keeper: GradNodeAccumulation | None  # holds `grad`
    name: str | None
    _run_backward: ClassVar[Callable[..., None]]  # set by the engine

    def __init__(
        self,
        data: TensorLike,
        dtype: DTypeLike | None = None,
        requires_grad: bool = False,
        name: str | None = None,
    ) -> None:
        refuse_masked("tensor", data)
        if dtype is not None and getattr(getattr(data, "dtype", None), "kind", None) == "c":
            dtype = None  # NumPy would drop the imaginary part, where real_array refuses it
        self._data = real_array("tensor", np.array(data, dtype=dtype))
        self._edge = self._base = self._keeper = None
        self._storage = Storage()
        self.name = name
        self.requires_grad = requires_grad

    @property
    def shape(self) -> Shape:
        return self._data.shape

    @property
    def dtype(self) -> DType:
        return self._data.dtype

    @property
    def ndim(self) -> int:
        return self._data.ndim

    @property
    def size(self) -> int:
        return self._data.size

    @property
    def is_leaf(self) -> bool:
        return self.grad_fn is None

    @property
    def grad_fn(self) -> GradNode | None:
        """The node of the op that made this tensor, if that call was recorded."""
        if self._edge is None or self._edge[0] is self._keeper:
            return None
        return self._edge[0]

    @property
    def requires_grad(self) -> bool:
        return self._edge is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if bool(wanted) == self.requires_grad:
            return
        if not self.is_leaf:
            raise GradError("requires_grad can be turned off only on a leaf; use detach()")
        if not wanted:
            self._edge = None
        elif self._data.dtype.char not in "fd":
            raise TypeError(f"only float32 and float64 tensors have gradients, not {self.dtype}")
        else:
            self._edge, self._base = (self._grad_keeper(), 0), None

    def requires_grad_(self, requires_grad: bool = True) -> Tensor:
        self.requires_grad = requires_grad
        return self

    @property
    def grad(self) -> Tensor | Any | None:
        """A Tensor, or SelectedRows if every gradient that reached this leaf was sparse."""
        return None if self._keeper is None else self._keeper.grad

    @grad.setter
    def grad(self, grad: Gradient | None) -> None:
        if grad is not None:
            is_gradient = isinstance(grad, (Tensor, _selected_rows.SelectedRows))
            if not is_gradient or grad.dtype != self.dtype:
                found = grad.dtype if is_gradient else type(grad).__name__
                raise TypeError(f"grad must be a {self.dtype} tensor or None, not {found}")
            if grad.shape != self.shape:
                raise ValueError(f"grad must have shape {self.shape}, not {grad.shape}")
        (self._keeper or self._grad_keeper()).grad = grad

    def _grad_keeper(self) -> GradNodeAccumulation:
        if self._keeper is None:
            self._keeper = GradNodeAccumulation(self)
        return self._keeper

    def _recorded_edge(self, caller: str) -> tuple[GradNode, int]:
        if self._edge is None:
            raise GradError(f"{caller}: the tensor does not require a gradient")
        return self._edge

    def register_hook(self, hook: Hook) -> HookHandle:
        """Calls `hook(grad)` once on this tensor's summed gradient. It may return a new one."""
        node, output = self._recorded_edge("register_hook")
        return HookHandle(node.hooks_of(output), hook)

    def retain_grad(self) -> None:
        """Keeps `grad` on a tensor that is not a leaf."""
        node, output = self._recorded_edge("retain_grad")
        if node is not self._keeper:
            node.hooks_of(output).keeper = self._grad_keeper()

    def backward(
        self,
        gradient: TensorLike | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
    ) -> None:
        """Adds the gradient of this tensor to `grad` of each leaf that it depends on."""
        Tensor._run_backward(self, gradient, retain_graph, create_graph)

    def detach(self) -> Tensor:
        """The same memory, with no history."""
        alias = adopt(self._data)
        alias._storage = self._storage
        alias._note_source(self, is_detached=True)
        return alias

    def _note_source(self, source: Tensor, *, is_detached: bool) -> None:
        base = source if source._base is None else source._base
        if base._edge is not None:
            self._source = weakref.ref(base), is_detached
        elif earlier := getattr(base, "_source", None):
            self._source = earlier[0], is_detached or earlier[1]

    def numpy(self) -> Array:
        """A read-only view of the data."""
        return read_only(self._data)

    def item(self) -> Any:
        return self._data.item()

    def tolist(self) -> Any:
        return self._data.tolist()

    def _has_history_to_lose(self) -> bool:
        return self._edge is not None and is_grad_enabled()

    def _refuse_to_drop_history(self, conversion: str, instead: str) -> None:
        if self._has_history_to_lose():
            raise GradError(
                f"{conversion} would drop the history of a tensor that requires a gradient. Use "
                f"{instead}, or x.detach() if the tensor is a constant here."
            )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        self._refuse_to_drop_history(
            "A conversion to an array or a new tensor", "gradsmith's ops, such as stack and copy"
        )
        return np.array(self.numpy(), dtype=dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: str, /, *inputs: Any, **options: Any) -> Any:
        return ops.numpy.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return ops.numpy.call_function(function, args, options)

    @property
    def __pandas_priority__(self) -> int:
        """Above a DataFrame's 4000, pandas leaves `series * tensor` to the tensor."""
        if not self._has_history_to_lose():
            return 0
        # pandas asks in `series += x` too, and then fails with no word of the cause.
        if (caller := sys._getframe(1).f_back) and caller.f_code.co_name == "_inplace_method":
            self._refuse_to_drop_history("An edit of a pandas object", "`series + x` and the like")
        return 5000

    @property
    def _mask(self) -> Any:
        """`np.ma` converts nothing: it reads `_data` and `_mask` of whatever it is given."""
        self._refuse_to_drop_history("A masked array", "gradsmith's where")
        return np.ma.nomask

    def __dlpack__(self, **options: Any) -> Any:
        self._refuse_to_drop_history("DLPack", "gradsmith's ops")
        data = self._data
        # PyTorch aborts on negative strides, and older consumers refuse read-only memory.
        if min(data.strides, default=0) < 0 or not data.flags.writeable:
            if options.get("copy") is False:
                raise BufferError("a reversed or broadcast view cannot be exported without a copy")
            data = data.copy()
        elif not options.get("copy") and not self._storage.borrowed:
            # Later wrappers copy borrowed data. Earlier ones hold the storage, and need a check.
            if sys.getrefcount(self._storage) > _LONE_STORAGE:
                note_export(data)
            self._storage.borrowed = True
        return data.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._data.__dlpack_device__()

    @property
    def device(self) -> str:
        return "cpu"

    def to_device(self, device: str, /, *, stream: None = None) -> Tensor:
        self._data.to_device(device, stream=stream)  # type: ignore[arg-type]  # it refuses others
        return self

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        namespace = import_module("gradsmith.array_api")
        if (
            api_version is not None
            and not "2021.12" <= api_version <= namespace.__array_api_version__
        ):
            raise ValueError(f"version {api_version!r} of the array API standard is not supported")
        return namespace

    def __getitem__(self, key: Any) -> Tensor:
        return _indexing.get_item(self, key)

    def __setitem__(self, key: Any, value: TensorLike) -> None:
        _indexing.set_item(self, key, value)

    def __len__(self) -> int:
        return len(self._data)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self._data)

    def __float__(self) -> float:
        if self._edge is not None:
            if is_inside_transform.get():
                self._refuse_to_drop_history(
                    "float(), which the math module calls too,", "gradsmith's ops"
                )
            # NumPy stores `array[i] = x` through float(), and only the caller's code shows that.
            caller = sys._getframe().f_back
            if caller and caller.f_code.co_code[caller.f_lasti] == _ITEM_ASSIGNMENT:
                self._refuse_to_drop_history("An item of an array", "a tensor as the target")
        return float(self._data.item())

    # Whole numbers have no gradient to lose. Without these, the math module would call float().
    def __floor__(self) -> int:
        return math.floor(self.item())  # type: ignore[no-any-return]

    def __ceil__(self) -> int:
        return math.ceil(self.item())  # type: ignore[no-any-return]

    def __int__(self) -> int:
        return int(self._data.item())

    def __index__(self) -> int:
        return self._data.__index__()

    def __format__(self, spec: str) -> str:
        return (
            format(self._data.item(), spec) if spec and self.size == 1 else format(repr(self), spec)
        )

    def __repr__(self) -> str:
        notes = []
        if self.size == 0 and self.ndim != 1:
            notes.append(f"shape={self.shape}")
        if self.size == 0 or self.dtype.name not in ("float64", "int64", "bool"):
            notes.append(f"dtype={self.dtype}")
        if self.requires_grad:
            notes.append("requires_grad=True" if self.is_leaf else f"grad_fn={self.grad_fn!r}")
        if self.name is not None:
            notes.append(f"name={self.name!r}")
        values = np.array2string(self._data, separator=", ", prefix="tensor(")
        return f"tensor({', '.join([values, *notes])})"

    def __copy__(self) -> Tensor:
        """A leaf gives a new leaf, and any other tensor a copy with its history."""
        if self.is_leaf:
            return _restore(type(self), self._data, self.requires_grad, self.name)
        with enable_grad():
            made = self.clone()
        made.name = self.name
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        """Deep copies and pickles are new leaves: a graph cannot be copied."""
        if not self.is_leaf:
            raise GradError("only a leaf can be deep-copied or pickled; use detach() or clone()")
        return _restore, (type(self), self._data, self.requires_grad, self.name)


def _restore(kind: type[Tensor], data: Array, requires_grad: bool, name: str | None) -> Tensor:
    restored = object.__new__(kind)
    Tensor.__init__(restored, data, None, requires_grad, name)
    return restored


core.set_tensor_type(Tensor)
# Makes a tensor, with a new storage and no history, of an array that nothing else refers to.
adopt: Callable[[Array], Tensor] = core.adopt
# What getrefcount says of a storage that only one tensor holds.
_LONE_STORAGE = (lambda lone: sys.getrefcount(lone._storage))(adopt(np.empty(0)))


def borrow(array: Array) -> Tensor:
    """Makes a tensor of an array that its owner may still change."""
    made = adopt(array)
    made._storage.borrowed = True
    return made


def refuse_masked(caller: str, value: Any) -> None:
    """NumPy's conversions drop a mask, and give the values that it hid."""
    if "numpy.ma" not in sys.modules:
        return
    if isinstance(value, list | tuple) and value and not isinstance(value[0], int | float):
        for item in value:
            refuse_masked(caller, item)
    elif isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise TypeError(f"{caller}: a tensor has no mask; pass x.filled(value) or x.compressed()")


def real_array(caller: str, array: Array) -> Array:
    """The array in native byte order, if it holds real numbers."""
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{caller}: expected real numbers or booleans, got dtype {array.dtype}")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


# These need Tensor, and its methods need them.
from . import indexing as _indexing  # noqa: E402
from . import selected_rows as _selected_rows  # noqa: E402
