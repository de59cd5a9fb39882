"""What generated packages import. Programs use `gradsmith` instead."""

import sys
from typing import TYPE_CHECKING

# Tensor comes first: it imports the modules that need it once it is defined.
from .tensor import Tensor, TensorLike, adopt, from_dlpack, tensor  # isort: skip

from .anomaly import detect_anomaly
from .attributes import (
    REQUIRED,
    Scalar,
    as_bool,
    as_dtype,
    as_float,
    as_int,
    as_ints,
    as_list,
    as_place,
    as_scalar,
    as_str,
)
from .c_bodies import BodyKernel, Slice, c_list
from .domain import Domain
from .editing import assign, before_edit, edit_directly, edit_targets, reassign_view, records
from .engine import grad
from .errors import BuildError, GradError, UnboundKernelError
from .grad_mode import enable_grad, is_grad_enabled, no_grad
from .indexing import Index, as_index
from .native import (
    Array,
    empty_cache,
    get_num_threads,
    set_num_threads,
    shapes_of,
)
from .node import Edges, Gradients, GradNode, GradNodeAccumulation
from .observing import may_overwrite, observe, observe_composition, observe_edit
from .operands import (
    ALL_DTYPES,
    BOOL,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT32,
    INT64,
    NUMBERS,
    as_fixed,
    as_fixed_list,
    as_tensor_list,
    as_tensors,
    cast,
    comparable,
    promote,
    promote_with_lists,
)
from .packages import Package, missing_name
from .profiler.recorder import clock
from .python_kernels import (
    CALL_ERRORS,
    array_of,
    arrays_of,
    list_result,
    name_caller,
    refusal,
    result,
    view_result,
)
from .routing import (
    attach,
    attach_missing,
    count_of,
    edges_of,
    fit_gradients,
    has_any,
    meta_of,
    needs_node,
    or_zeros,
    refuse_gradient,
    regroup,
    require_grad,
    sum_to_shape,
)
from .selected_rows import RowGradient, SelectedRows
from .standard import register_standard_ops
from .steps import Steps
from .watching import watchers
from .wrappers import (
    UNSAVED,
    ListWrapper,
    ShapeWrapper,
    TensorWrapper,
    Wrapper,
    wrap,
    zero_gradient,
)

__all__ = [
    "ALL_DTYPES",
    "BOOL",
    "CALL_ERRORS",
    "FLOAT32",
    "FLOAT64",
    "FLOATS",
    "INT32",
    "INT64",
    "NUMBERS",
    "REQUIRED",
    "UNSAVED",
    "Array",
    "BodyKernel",
    "BuildError",
    "Domain",
    "Edges",
    "GradError",
    "GradNode",
    "GradNodeAccumulation",
    "Gradients",
    "Index",
    "ListWrapper",
    "Package",
    "RowGradient",
    "Scalar",
    "SelectedRows",
    "ShapeWrapper",
    "Slice",
    "Steps",
    "Tensor",
    "TensorLike",
    "TensorWrapper",
    "UnboundKernelError",
    "Wrapper",
    "adopt",
    "array_of",
    "arrays_of",
    "as_bool",
    "as_dtype",
    "as_fixed",
    "as_fixed_list",
    "as_float",
    "as_index",
    "as_int",
    "as_ints",
    "as_list",
    "as_place",
    "as_scalar",
    "as_str",
    "as_tensor_list",
    "as_tensors",
    "assign",
    "attach",
    "attach_missing",
    "before_edit",
    "c_list",
    "cast",
    "clock",
    "comparable",
    "count_of",
    "detect_anomaly",
    "edges_of",
    "edit_directly",
    "edit_targets",
    "empty_cache",
    "enable_grad",
    "fit_gradients",
    "from_dlpack",
    "get_num_threads",
    "grad",
    "has_any",
    "is_grad_enabled",
    "list_result",
    "may_overwrite",
    "meta_of",
    "name_caller",
    "needs_node",
    "no_grad",
    "observe",
    "observe_composition",
    "observe_edit",
    "or_zeros",
    "promote",
    "promote_with_lists",
    "reassign_view",
    "records",
    "refusal",
    "refuse_gradient",
    "register_standard_ops",
    "regroup",
    "require_grad",
    "result",
    "set_num_threads",
    "shapes_of",
    "sum_to_shape",
    "tensor",
    "view_result",
    "watchers",
    "wrap",
    "zero_gradient",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> None:
        """A package of another ABI may ask for a name that is gone before it says its version."""
        raise missing_name(name, sys._getframe(1).f_globals)
