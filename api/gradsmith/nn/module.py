"""Parameters, and the tree of modules that holds them."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from gradsmith_runtime.launch.native import DType
from gradsmith_runtime.tensors.grad_mode import no_grad
from gradsmith_runtime.tensors.operands import FLOATS
from gradsmith_runtime.tensors.tensor import Tensor, TensorLike

from ..states import StateError, fitted_copy

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result", covariant=True)
_Member = TypeVar("_Member")
_CONTAINERS = (list, tuple, dict, set, frozenset, deque)
# Layers show among the first items of a container, and a long one holds data.
_ITEMS_TO_SEARCH = 500


class Parameter(Tensor):
    """A tensor that a module trains. It holds a copy of `data`, without its history."""

    __slots__ = ()

    def __init__(self, data: TensorLike, requires_grad: bool = True) -> None:
        values = data.detach() if isinstance(data, Tensor) else data
        super().__init__(values, requires_grad=requires_grad)


class UnmatchedKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class _HasForward(Protocol[_Arguments, _Result]):
    """Lets a type checker give a call of a module the signature of its `forward`."""

    def forward(self, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result: ...


class Module:
    """A part of a model. Its attributes that are parameters or modules belong to it."""

    training = True
    # For each buffer, whether `state_dict` holds it.
    _buffers: Mapping[str, bool] = MappingProxyType({})

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    def __call__(
        self: _HasForward[_Arguments, _Result], *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> _Result:
        return self.forward(*args, **kwargs)

    if not TYPE_CHECKING:  # a checker would take this as leave to set any attribute

        def __setattr__(self, name: str, value: Any) -> None:
            is_parameter = isinstance(vars(self).get(name), Parameter)
            if is_parameter and not isinstance(value, Parameter | None):
                raise TypeError(
                    f"{type(self).__name__}.{name} is a Parameter, and a {type(value).__name__} "
                    "in its place would not be trained; wrap it in Parameter, or use copy_"
                )
            if isinstance(value, Module) and any(self is below for _, below in value._walk()):
                raise ValueError(
                    f"{type(self).__name__}.{name} would make the module a part of itself; "
                    "refer to a parent through weakref.ref"
                )
            super().__setattr__(name, value)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Sets an attribute that is not trained, but is saved if it is `persistent`."""
        if not isinstance(tensor, Tensor | None) or isinstance(tensor, Parameter):
            raise TypeError(f"the buffer {name!r} must be a Tensor, not {type(tensor).__name__}")
        setattr(self, name, tensor)
        self._buffers = {**self._buffers, name: persistent}

    def _direct(self, kind: type[_Member]) -> list[tuple[str, _Member]]:
        return [(name, value) for name, value in vars(self).items() if isinstance(value, kind)]

    def _direct_buffers(self) -> list[tuple[str, Tensor]]:
        return [(name, value) for name, value in self._direct(Tensor) if name in self._buffers]

    def _walk(self, prefix: str = "") -> Iterator[tuple[str, Module]]:
        """Each module with the prefix of its members; a shared one comes once for each name."""
        yield prefix, self
        for name, child in self._direct(Module):
            yield from child._walk(f"{prefix}{name}.")

    def _listed(self) -> Iterator[tuple[str, Module | Parameter]]:
        """What lies in attributes that are plain containers, with the attribute's name."""
        for name, container in vars(self).items():
            items = [container] if isinstance(container, _CONTAINERS) else []
            for item in items:
                if isinstance(item, Module | Parameter):
                    yield name, item
                elif isinstance(item, _CONTAINERS):
                    inner = item.values() if isinstance(item, dict) else item
                    items += islice(inner, _ITEMS_TO_SEARCH - len(items))

    def _checked_walk(self) -> list[tuple[str, Module]]:
        """`_walk`, unless it misses a parameter that is meant to be trained."""
        modules = list(self._walk())
        listed = [(module, *found) for _, module in modules for found in module._listed()]
        known = {id(p) for _, m in modules for _, p in m._direct(Parameter)} if listed else set()
        for module, name, item in listed:
            if isinstance(item, Parameter):
                held = [item]
            elif any(self is below for below in item.modules()):
                continue  # a reference to a parent
            else:
                held = [p for below in item.modules() for _, p in below._direct(Parameter)]
            if any(p.requires_grad and id(p) not in known for p in held):
                raise TypeError(
                    f"{type(module).__name__}.{name} is a plain container, so the "
                    f"{type(item).__name__} in it would be neither trained nor saved. Use "
                    "ModuleList, or an attribute for each. To leave one out on purpose, call its "
                    "requires_grad_(False), or hold it in another kind of object."
                )
        return modules

    def named_children(self) -> Iterator[tuple[str, Module]]:
        return _distinct(self._direct(Module))

    def children(self) -> Iterator[Module]:
        return (child for _, child in self.named_children())

    def named_modules(self) -> Iterator[tuple[str, Module]]:
        """This module, under the name "", and all below it."""
        return _distinct((prefix[:-1], module) for prefix, module in self._walk())

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def named_parameters(self) -> Iterator[tuple[str, Parameter]]:
        """Each parameter once, under its first dotted name."""
        return _distinct(
            (prefix + name, parameter)
            for prefix, module in self._checked_walk()
            for name, parameter in module._direct(Parameter)
        )

    def parameters(self) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters())

    def named_buffers(self) -> Iterator[tuple[str, Tensor]]:
        return _distinct(
            (prefix + name, buffer)
            for prefix, module in self._walk()
            for name, buffer in module._direct_buffers()
        )

    def buffers(self) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers())

    def _saved_tensors(self) -> dict[str, Tensor]:
        saved: dict[str, Tensor] = {}
        for prefix, module in self._checked_walk():
            buffers = [item for item in module._direct_buffers() if module._buffers[item[0]]]
            saved |= {prefix + name: x for name, x in (*module._direct(Parameter), *buffers)}
        return saved

    def state_dict(self) -> dict[str, Tensor]:
        """Parameters and persistent buffers by dotted name. They share the module's memory."""
        return {name: tensor.detach() for name, tensor in self._saved_tensors().items()}

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> UnmatchedKeys:
        """Copies in tensors or arrays by name. If it raises, nothing has changed."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"load_state_dict takes a mapping, not {type(state_dict).__name__}")
        targets = self._saved_tensors()
        unmatched = UnmatchedKeys(
            [name for name in targets if name not in state_dict],
            [name for name in state_dict if name not in targets],
        )
        problems, staged = [], []
        if strict:
            problems += [f"{name} is missing" for name in unmatched.missing_keys]
            problems += [f"{name} is unexpected" for name in unmatched.unexpected_keys]
        for name, target in targets.items():
            if name not in state_dict:
                continue
            if not target._data.flags.writeable:
                problems.append(f"{name} is read-only in the module")
            try:
                staged.append((target, fitted_copy(name, state_dict[name], target)))
            except StateError as error:
                problems.append(str(error))
        if problems:
            raise StateError(f"the state does not fit {type(self).__name__}: {'; '.join(problems)}")
        with no_grad():
            for target, values in staged:
                target.copy_(values)
        return unmatched

    def train(self, mode: bool = True) -> Self:
        """Turns dropout and the like on or off, here and below."""
        self.training = mode
        for child in self.children():
            child.train(mode)
        for _, item in self._listed():
            # Nothing refuses a Dropout in a plain list, since it has no parameter to lose.
            if isinstance(item, Module) and not any(m._direct(Parameter) for m in item.modules()):
                for module in item.modules():
                    module.training = mode
        return self

    def eval(self) -> Self:
        return self.train(False)

    def zero_grad(self) -> None:
        """Drops the gradient of every parameter."""
        for parameter in self.parameters():
            parameter.grad = None

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def apply(self, function: Callable[[Module], object]) -> Self:
        """Calls `function` on every module below this one, and then on this one."""
        for child in self.children():
            child.apply(function)
        function(self)
        return self

    def to(self, dtype: DTypeLike) -> Self:
        """Converts the float parameters and buffers, and drops their gradients."""
        wanted = float_dtype(type(self).__name__, dtype)
        for tensor in (*self.parameters(), *self.buffers()):
            if tensor.dtype.kind == "f" and tensor.dtype != wanted:
                # Made anew in the same object, so that tied weights stay tied.
                Tensor.__init__(tensor, tensor._data, wanted, tensor.requires_grad, tensor.name)
        return self

    def extra_repr(self) -> str:
        """What `repr` shows between the brackets, beside the children."""
        return ""

    def __repr__(self) -> str:
        extra = self.extra_repr()
        children = [f"({name}): {child!r}" for name, child in self._direct(Module)]
        if not children:
            return f"{type(self).__name__}({extra})"
        body = "\n".join(filter(None, [extra, *children])).replace("\n", "\n  ")
        return f"{type(self).__name__}(\n  {body}\n)"


def _distinct(named: Iterable[tuple[str, _Member]]) -> Iterator[tuple[str, _Member]]:
    seen = set()
    for name, member in named:
        if id(member) not in seen:
            seen.add(id(member))
            yield name, member


def float_dtype(layer: str, dtype: DTypeLike | None) -> DType:
    chosen = np.dtype(np.float32 if dtype is None else dtype)
    if chosen not in FLOATS:
        raise TypeError(f"{layer}: dtype must be float32 or float64, not {chosen}")
    return chosen
