"""What a framework must supply. Generated modules know an instance of it as `_rt`."""

from __future__ import annotations

import abc
import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any, Generic, NoReturn, Protocol, TypeVar

import numpy as np

from gradsmith_runtime.launch.native import Array, DType, Shape
from gradsmith_runtime.packages import python_kernels
from gradsmith_runtime.tensors import attributes, lengths, operands
from gradsmith_runtime.tensors.authored import PullBack
from gradsmith_runtime.tensors.backend import Backend
from gradsmith_runtime.tensors.domain import TAKE_ORDER
from gradsmith_runtime.tensors.steps import Steps

from .differentiation import Op, Values
from .formula_ops import Inlined
from .halves import BFLOAT16, HALVES, is_float_dtype, result_type, widened
from .kernel_ops import Bound, Composed, bind, bind_portable, general_call
from .operators import Operators, invoke_float, with_invoke_float
from .package_files import define_functions, rules_of
from .rules import Compiled, Formula, Rule

_Tensor = TypeVar("_Tensor")
_Tensor_co = TypeVar("_Tensor_co", covariant=True)
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Launcher(Protocol):
    """Runs the kernels of one op. No derivative passes through it."""

    def serve(self, op: Op) -> None:
        """Learns which op it works for."""

    def forward(self, tensors: Values, attributes: Any, keeps: bool) -> Values:
        """The outputs; with `keeps`, also the results that only backward reads.

        Where the tensors lie on a device without kernels, the portable form gives them.
        """

    def backward(
        self, number: int, dtype: DType, operands: Values, scalars: Values, settings: Any
    ) -> Values | None:
        """The results of that one of the rule's `backwards`, with None for an unwanted gradient.

        `settings` are the backward kernel's keywords: `axis`, `shapes` and `wanted`. It returns
        None on a device without kernels.
        """


class Calls(Protocol[_Tensor_co]):
    def __getattr__(self, name: str) -> Callable[..., Sequence[_Tensor_co]]: ...


class _Key:
    def __getitem__(self, key: Any) -> Any:
        return key


class Framework(Backend, Generic[_Tensor]):
    title: str
    module: str  # its name inside a generated package
    ops: ModuleType  # its functions for the standard ops that run on NumPy
    numbers: tuple[type, ...] = (bool, int, float)

    BOOL, INT32, INT64 = operands.BOOL, operands.INT32, operands.INT64
    FLOAT32, FLOAT64 = operands.FLOAT32, operands.FLOAT64
    FLOATS, NUMBERS, ALL_DTYPES = operands.FLOATS, operands.NUMBERS, operands.ALL_DTYPES
    REQUIRED = attributes.REQUIRED
    CALL_ERRORS = python_kernels.CALL_ERRORS
    define_functions = staticmethod(define_functions)
    name_caller = staticmethod(python_kernels.name_caller)
    key = _Key()

    def __init__(self) -> None:
        self.operators = Operators(self)

    @abc.abstractmethod
    def as_tensor(self, op: str, name: str, value: Any) -> Any:
        """One of its tensors, from one, an array or a list."""

    @abc.abstractmethod
    def dtype_of(self, tensor: Any) -> DType: ...

    @abc.abstractmethod
    def is_float(self, tensor: Any) -> bool: ...

    @abc.abstractmethod
    def common_dtype(self, values: Sequence[Any]) -> DType:
        """The framework's promotion of tensors and numbers."""

    @abc.abstractmethod
    def promotes_as(self, value: Any) -> Any:
        """What stands for a tensor or a number in NumPy's promotion: a dtype or a number."""

    @abc.abstractmethod
    def narrowed(self, value: Any, dtype: DType, message: str) -> Any:
        """Converts a traced value. When it runs, one that does not fit raises the message."""

    @abc.abstractmethod
    def concrete(self, tensor: Any) -> Array | None:
        """Its values, unless a transform hides them."""

    @abc.abstractmethod
    def detach(self, tensor: Any) -> Any: ...

    @abc.abstractmethod
    def where(self, condition: Any, x: Any, y: Any) -> Any: ...

    @abc.abstractmethod
    def spelling(self, primitive: str) -> Callable[..., Any]:
        """Its function for the values of a primitive. That function's slopes need not be ours."""

    @abc.abstractmethod
    def vjp(self, function: Callable[..., Any], primals: Sequence[Any], seeds: Any) -> Any:
        """The gradient of each primal. `function` returns a list, with a seed for each item."""

    @abc.abstractmethod
    def launcher(self, rule: Compiled, name: str, rules: ModuleType) -> Launcher: ...

    @abc.abstractmethod
    def apply(self, op: Op, tensors: Sequence[Any], attributes: Any) -> Sequence[Any]:
        """Runs an op so that the framework can differentiate it. The outputs come first."""

    @abc.abstractmethod
    def on_shards(
        self, rule: Compiled, call: Callable[..., Values], tensors: Values, attributes: Any
    ) -> Values:
        """`call(tensors, attributes)`. If they are split among devices, each gets its own part."""

    def on_one_device(self, rule: Compiled, tensors: Values) -> Values:
        return tensors

    def entry_point(self, function: _Function) -> _Function:
        return function

    def caller(self, op: Bound) -> Callable[..., Any]:
        """What the op's function calls."""
        return general_call(op)

    def composition(
        self, rule: Rule, name: str, rules: ModuleType, call: Callable[..., Any]
    ) -> Callable[..., Any]:
        """`call`, in a form whose `backward` the framework's tracers keep."""
        return call

    def unshared(self, result: Any, tensors: Sequence[Any]) -> Any:
        """`result`, in a form that `apply` can give a separate derivative."""
        return result

    def require_grad(self, *tensors: Any) -> None:
        pass

    def meta_of(self, tensor: Any) -> tuple[Shape, DType]:
        return tensor.shape, self.dtype_of(tensor)

    def zeros(self, shape: Shape, dtype: DType, like: Any = None) -> Any:
        return self.unshared(self.ops.broadcast_to(self.converted(0, dtype, like), shape), ())

    def fit_sparse(self, entry: str, grad: Any, meta: Any, edge: Any) -> Any:
        shape, table = meta[0], self.zeros(meta[0], self.dtype_of(grad.value), grad.value)
        rows = grad.rows.reshape((-1,) + (1,) * (len(shape) - 1))
        return self.ops.scatter_add(table, rows, grad.value.reshape((-1, *shape[1:])), 0)

    def primitive(self, name: str) -> Callable[..., Any]:
        return self._primitives[name]

    @functools.cached_property
    def _primitives(self) -> dict[str, Callable[..., Any]]:
        """Each is the portable form of the standard op of its name.

        So its values are the framework's, and its slopes come from the generator's table. They are
        calls of primitives again, which gives every order.
        """

        def function(name: str, rule: Formula) -> Callable[..., Any]:
            call, count = bind_portable(self, rule, module).call, len(rule.tensors)
            if name in TAKE_ORDER:
                return lambda n, x: call((x,), (n,))[0]
            return lambda *given: call(given[:count], given[count:])[0]

        module = import_module(f"gradsmith_ops.{self.module}").__name__
        standard = {
            name.removesuffix("_forward"): function(name.removesuffix("_forward"), rule)
            for rules in rules_of(module)
            for name, rule in vars(rules).items()
            if isinstance(rule, Formula)
        }
        return standard | {
            "detach": self.detach,
            "where": self.choose,
            "mask_gradient": lambda x, condition: self.choose(condition, x, self.detach(x)),
        }

    def with_gradient(
        self, op: str | None, pull_back: PullBack, value: Any, inputs: Sequence[Any]
    ) -> Any:
        return self.apply(Inlined(self, op, pull_back), (value, *inputs), ())[0]

    def choose(self, condition: Any, x: Any, y: Any) -> Any:
        """`where`, for a condition that may be a bool."""
        if isinstance(condition, bool):
            return x if condition else y
        return self.where(condition, x, y)

    def bind_rules(self, module: str) -> Calls[_Tensor]:
        """The ops of the package that `module` belongs to."""
        calls: Any = ModuleType(f"{module}.kernels")
        for rules in rules_of(module):
            for name, rule in vars(rules).items():
                stem = name.removesuffix("_forward")
                if isinstance(rule, Compiled):
                    launcher = self.launcher(rule, stem, rules)
                    op = bind(self, rule, launcher, module)
                    launcher.serve(op)
                    setattr(calls, name, self.caller(op))
                elif isinstance(rule, Rule):
                    call = Composed.caller(self, rule, module)
                    setattr(calls, name, self.composition(rule, stem, rules, call))
        bound: Calls[_Tensor] = calls
        return bound

    def native(self, op: str) -> Callable[..., Any]:
        """The framework's version of a standard op."""
        reason = "it has no counterpart there"
        function: Callable[..., Any] = getattr(self.ops, op, None) or self._absent(op, reason)
        if op not in ("arange", "full") or invoke_float.get() is None:
            return function

        def make(*given: Any) -> Any:
            *values, dtype = given
            numbers = [value for value in values if isinstance(value, self.numbers)]
            return function(*values, self.promoted_dtype(numbers) if dtype is None else dtype)

        return make

    def python_kernel(self, op: str, kernel: str) -> Callable[..., Any]:
        reason = (
            f"its body is the Python kernel {kernel!r}, which works on NumPy arrays. "
            "Write it as a `formula`, an `invoke` or a `c` body"
        )
        return self._absent(op, reason)

    def in_place(self, op: str) -> Callable[..., Any]:
        return self._absent(op, "it edits a tensor in place. Use an op that returns a new one")

    def _absent(self, op: str, reason: str) -> Callable[..., Any]:
        def refuse(*_: Any, **__: Any) -> NoReturn:
            raise NotImplementedError(f"{op} cannot run in {self.title}: {reason}.")

        return refuse

    # What `invoke` means by its promotion and its properties.

    def invoking(self, *arguments: Any) -> Any:
        """The context of an `invoke`, or a decorator for it, from its tensors and dtypes.

        NumPy makes float64 of integers. Here that is float32 if every float argument is.
        """
        values = [item for argument in arguments for item in _items(argument)]
        kinds = [x if isinstance(x, np.dtype) else self.promotes_as(x) for x in values]
        floats = [kind for kind in (*kinds, invoke_float.get()) if is_float_dtype(kind)]
        is_single = floats and self.FLOAT64 not in floats
        return with_invoke_float(self.FLOAT32 if is_single else self.FLOAT64)

    def promoted_dtype(self, values: Sequence[Any]) -> DType:
        """By the framework's rules, but inside an `invoke` by NumPy's."""
        if (made_of_integers := invoke_float.get()) is None:
            return self.common_dtype(values)
        kinds = [self.promotes_as(value) for value in values]
        common = result_type(*kinds)
        if is_float_dtype(common) and made_of_integers == self.FLOAT32:
            floats = [kind for kind in kinds if is_float_dtype(kind)]
            return result_type(*floats) if floats else made_of_integers
        return common

    def index(self, value: Any, key: Any) -> Any:
        """`value[key]`, where a slice may have a negative step."""
        return self.ops.slice(value, key) if isinstance(value, self.tensor_type) else value[key]

    def size(self, tensor: Any) -> Any:
        return math.prod(tensor.shape)

    def transposed(self, tensor: Any) -> Any:
        return self.ops.permute_dims(tensor, None)

    def refusal(self, op: str, message: str, *tensors: Any) -> ValueError:
        shapes = ", ".join(str(tuple(t.shape)) for t in tensors if hasattr(t, "shape"))
        return python_kernels.refusal(op, f"{message} (operands: {shapes})" if shapes else message)

    # Arguments. These have the names and parameters that the functions for gradsmith's tensors use.

    def promote(self, op: str, names: Sequence[str], dtypes: Sequence[DType], *values: Any) -> Any:
        given, dtype = self._promoted(op, names, dtypes, values)
        return [self.cast(op, value, dtype) for value in given]

    promote_with_lists = promote

    def promote_for_kernel(
        self, op: str, names: Sequence[str], dtypes: Sequence[DType], *values: Any
    ) -> Any:
        """Beside halves, a number keeps its digits and its range, as it does in a plain formula."""
        given, dtype = self._promoted(op, names, dtypes, values)
        if dtype not in HALVES:
            return [self.cast(op, value, dtype) for value in given]
        halves = [isinstance(x, self.tensor_type) and self.dtype_of(x) == dtype for x in given]
        pairs = zip(given, halves, strict=True)
        return [x if is_half else self.cast(op, x, self.FLOAT32) for x, is_half in pairs]

    def _promoted(
        self, op: str, names: Sequence[str], dtypes: Sequence[DType], values: Any
    ) -> tuple[list[Any], DType]:
        given = self._tensors_and_numbers(op, names, values)
        flat = [item for value in given for item in _items(value)]
        return given, self._allowed(op, flat, dtypes) if flat else dtypes[0]

    def comparable(self, op: str, names: Sequence[str], x: Any, y: Any) -> Any:
        """A number is rounded to be compared with halves, so that it equals what it filled."""
        given = self._tensors_and_numbers(op, names, (x, y))
        dtype = self.promoted_dtype(given)
        return [self.cast(op, value, dtype) for value in given] if dtype in HALVES else given

    def _allowed(self, op: str, values: Sequence[Any], dtypes: Sequence[DType]) -> DType:
        common = self.promoted_dtype(values)
        if common in HALVES and any(dtype.kind == "f" for dtype in dtypes):
            return common
        common = widened(common)
        is_open = common.kind in "biu" or all(isinstance(value, self.numbers) for value in values)
        for dtype in (common, self.INT64, self.INT32, self.promoted_dtype([0.0]), *self.FLOATS):
            if dtype in dtypes and (np.can_cast(common, dtype) or (is_open and dtype.kind == "f")):
                return dtype
        raise TypeError(f"{op} is defined for {', '.join(map(str, dtypes))}, not for {common}")

    def as_tensors(self, op: str, names: Sequence[str], *values: Any) -> Any:
        given = self._tensors_and_numbers(op, names, values)
        tensors = [x for x in given if x is not None and not isinstance(x, self.numbers)]
        return [
            self.cast(op, x, self.promoted_dtype([*tensors, x]))
            if isinstance(x, self.numbers)
            else x
            for x in given
        ]

    def _tensors_and_numbers(self, op: str, names: Sequence[str], values: Any) -> list[Any]:
        given: list[Any] = []
        for name, value in zip(names, values, strict=True):
            if value is None and name.endswith("?"):
                given.append(value)
            elif "[" in name:
                given.append(self.as_tensor_list(op, name.rstrip("[]?"), value))
            elif isinstance(value, self.numbers):
                given.append(value)
            else:
                given.append(self.as_tensor(op, name.rstrip("?"), value))
        return given

    def as_tensor_list(self, op: str, name: str, values: Any) -> Any:
        if not isinstance(values, list | tuple):
            raise TypeError(f"{op}: {name} must be a list of tensors, not {type(values).__name__}")
        return [self.as_tensor(op, f"{name}[{k}]", value) for k, value in enumerate(values)]

    def as_fixed(self, op: str, name: str, value: Any, dtype: DType) -> Any:
        if not isinstance(value, self.numbers):
            value = self.as_tensor(op, name, value)
        given = widened(self.common_dtype([value]))
        if not np.can_cast(given, dtype, "same_kind"):
            raise TypeError(f"{op}: {name} must have dtype {dtype}, not {given}")
        return self.fitted(op, name, value, dtype)

    def as_fixed_list(self, op: str, name: str, values: Any, dtype: DType) -> Any:
        return [self.as_fixed(op, name, x, dtype) for x in self.as_tensor_list(op, name, values)]

    def cast(self, op: str, value: Any, dtype: DType) -> Any:
        if isinstance(value, list):
            return [self.cast(op, item, dtype) for item in value]
        return None if value is None else self.fitted(op, "an operand", value, dtype)

    def fitted(self, op: str, name: str, value: Any, dtype: DType) -> Any:
        """`converted`, but integers that would wrap around raise OverflowError."""
        if dtype.kind not in "iu":
            return self.converted(value, dtype)
        stored = self.stored_as(dtype)
        is_number = isinstance(value, self.numbers)
        given = self.common_dtype([value]) if is_number else self.dtype_of(value)
        if given.kind in "iu":
            may_wrap = is_number or not np.can_cast(given, stored)
        else:
            may_wrap = is_float_dtype(given) and stored != dtype
        if not may_wrap:
            return self.converted(value, dtype)
        reason = "" if stored == dtype else f", in which {self.title} is set to store {dtype}"
        message = f"{op}: {name} has values that do not fit {stored}{reason}"
        values = np.asarray(value) if isinstance(value, int | float) else self.concrete(value)
        if values is None:
            return self.narrowed(value, stored, message)
        limits = np.iinfo(stored)
        if np.any((values < limits.min) | (values >= limits.max + 1)):
            raise OverflowError(message)
        return self.converted(value, dtype)

    def as_float(self, op: str, name: str, value: Any) -> float:
        return value if type(value) is float else float(self.as_scalar(op, name, value))

    def as_ints(self, op: str, name: str, values: Any) -> Any:
        return self.as_list(op, name, values, self.as_int)

    def as_list(self, op: str, name: str, values: Any, convert: Callable[..., Any]) -> Any:
        is_array = hasattr(values, "tolist")
        return attributes.as_list(op, name, values.tolist() if is_array else values, convert)

    def as_dtype(self, op: str, name: str, value: Any) -> DType:
        if isinstance(value, np.dtype | type | str):
            with contextlib.suppress(TypeError):
                if np.dtype(value) == BFLOAT16:
                    return BFLOAT16
        return attributes.as_dtype(op, name, value)

    def as_index(self, op: str, name: str, key: Any) -> Any:
        return key if isinstance(key, tuple) else (key,)

    def positions_of(self, op: str, layout: lengths.Layout, *tensors: Any) -> Any:
        return lengths.positions_of(op, layout, *tensors, backend=self)

    divisor = staticmethod(lengths.divisor)
    evaluate = staticmethod(lengths.evaluate)
    measure = staticmethod(lengths.measure)
    Steps = Steps
    misfit = staticmethod(lengths.misfit)
    as_bool = staticmethod(attributes.as_bool)
    as_int = staticmethod(attributes.as_int)
    as_scalar = staticmethod(attributes.as_scalar)
    as_place = staticmethod(attributes.as_place)
    as_str = staticmethod(attributes.as_str)


def type_name(value: Any) -> str:
    """With its package, since several have a class called Tensor."""
    return f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")


def _items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]
