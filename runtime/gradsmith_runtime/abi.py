"""What generated modules know as `_rt`. tests/compatibility/abi.json records what they use."""

# mypy: implicit-reexport
# ruff: noqa: F401
from .engine import backward as _backward  # gives Tensor its `backward`
from .launch.native import Array, c_list, shapes_of
from .packages.package import Package
from .packages.python_kernels import (
    CALL_ERRORS,
    array_of,
    arrays_of,
    list_result,
    name_caller,
    refusal,
    result,
    view_result,
)
from .tensors.attributes import (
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
from .tensors.domain import Domain
from .tensors.editing import (
    assign,
    before_edit,
    edit_directly,
    edit_targets,
    may_overwrite,
    reassign_view,
    records,
)
from .tensors.grad_mode import is_grad_enabled, no_grad
from .tensors.indexing import Index, as_index
from .tensors.lengths import (
    divisor,
    evaluate,
    measure,
    misfit,
    outer_shapes,
    positions,
    positions_of,
)
from .tensors.node import Edges, Gradients, GradNode
from .tensors.operands import (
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
from .tensors.regions import RegionGradient
from .tensors.routing import (
    attach,
    attach_missing,
    count_of,
    edges_of,
    fit_gradients,
    fit_picked,
    has_any,
    meta_of,
    needs_node,
    or_zeros,
    pass_on,
    refuse_gradient,
    regroup,
    require_grad,
)
from .tensors.selected_rows import RowGradient
from .tensors.standard import IndexedDomain, register_standard_ops
from .tensors.steps import Steps
from .tensors.tensor import Tensor, TensorLike, adopt
from .tensors.watching import clock, observer, watchers
from .tensors.wrappers import (
    UNSAVED,
    ListWrapper,
    ShapeWrapper,
    TensorWrapper,
    Wrapper,
    wrap,
    zero_gradient,
)
