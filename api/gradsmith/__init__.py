"""Differentiable ops from YAML formulas, and the tensors that they work on."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING, Any

from numpy import bool, e, float32, float64, inf, int32, int64, nan, newaxis, pi

from gradsmith_ops import nodes, ops
from gradsmith_ops.ops import *  # noqa: F403
from gradsmith_runtime.errors import BuildError, GradError, UnboundKernelError
from gradsmith_runtime.launch.native import empty_cache, get_num_threads, set_num_threads
from gradsmith_runtime.tensors.grad_mode import is_grad_enabled
from gradsmith_runtime.tensors.node import GradNode, GradNodeAccumulation
from gradsmith_runtime.tensors.selected_rows import SelectedRows
from gradsmith_runtime.tensors.tensor import Tensor, TensorLike
from gradsmith_runtime.tensors.wrappers import TensorWrapper
from gradsmith_standard.contractions import diagonal, einsum, tensordot, trace, vecdot
from gradsmith_standard.randomness import get_rng_state, manual_seed, set_rng_state
from gradsmith_standard.sequences import (
    count_nonzero,
    diff,
    interp,
    nonzero,
    searchsorted,
    unique_all,
    unique_counts,
    unique_inverse,
    unique_values,
)

from . import nn, optim, sparse
from . import observing as _observing  # noqa: F401  (it registers itself)
from .anomaly import detect_anomaly
from .checkpoints import load, save
from .constructors import from_dlpack, tensor
from .defining import define_ops, load_ops
from .derivatives.functional import hessian, jacobian, jvp, value_and_grad
from .derivatives.gradcheck import gradcheck, gradgradcheck
from .derivatives.selective import grad
from .grad_mode import enable_grad, no_grad
from .loops.lod import LoDTensor
from .loops.looping import scan, while_loop
from .loops.nodes import GradNodeWhileMid
from .loops.tensor_array import TensorArray
from .states import StateError

if TYPE_CHECKING:
    from gradsmith_codegen.diagnostics import DefinitionError as DefinitionError

    from . import array_api, linalg, profiler
    from .drawing import draw_graph
    from .printing import Print
else:
    # These are imported only by programs that use them.
    _LATE = {
        "DefinitionError": "gradsmith_codegen.diagnostics",
        "Print": "gradsmith.printing",
        "array_api": "gradsmith.array_api",
        "linalg": "gradsmith.linalg",
        "draw_graph": "gradsmith.drawing",
        "profiler": "gradsmith.profiler",
    }

    def __getattr__(name: str) -> Any:
        if name not in _LATE:
            raise AttributeError(f"module 'gradsmith' has no attribute {name!r}")
        module = _import_module(_LATE[name])
        globals()[name] = module if _LATE[name] == f"gradsmith.{name}" else getattr(module, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return list({*globals(), *_LATE})


__all__ = [
    "BuildError",
    "GradError",
    "GradNode",
    "GradNodeAccumulation",
    "GradNodeWhileMid",
    "LoDTensor",
    "Print",
    "SelectedRows",
    "StateError",
    "Tensor",
    "TensorArray",
    "TensorLike",
    "TensorWrapper",
    "UnboundKernelError",
    "array_api",
    "bool",
    "count_nonzero",
    "define_ops",
    "detect_anomaly",
    "diagonal",
    "diff",
    "draw_graph",
    "e",
    "einsum",
    "empty_cache",
    "enable_grad",
    "float32",
    "float64",
    "from_dlpack",
    "get_num_threads",
    "get_rng_state",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "hessian",
    "inf",
    "int32",
    "int64",
    "interp",
    "is_grad_enabled",
    "jacobian",
    "jvp",
    "linalg",
    "load",
    "load_ops",
    "manual_seed",
    "nan",
    "newaxis",
    "nn",
    "no_grad",
    "nodes",
    "nonzero",
    "optim",
    "pi",
    "profiler",
    "save",
    "scan",
    "searchsorted",
    "set_num_threads",
    "set_rng_state",
    "sparse",
    "tensor",
    "tensordot",
    "trace",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
    "value_and_grad",
    "vecdot",
    "while_loop",
]
if not TYPE_CHECKING:  # a type checker follows the star
    __all__ += ops.__all__
