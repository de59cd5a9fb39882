"""What every optimizer does: parameter groups, the loop over them, and saved state."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np

from gradsmith_runtime.tensors.grad_mode import enable_grad, no_grad
from gradsmith_runtime.tensors.selected_rows import SelectedRows
from gradsmith_runtime.tensors.tensor import Tensor, adopt
from gradsmith_standard.row_updates import take_rows, update_distinct_rows

from ..profiler.recorder import OPTIMIZATION, Range
from ..states import StateError, fitted_copy

Group: TypeAlias = dict[str, Any]  # "params", and a value for each option
State: TypeAlias = dict[str, Any]  # of one parameter: tensors of its shape, and "step"
Params: TypeAlias = Iterable[Tensor] | Iterable[Mapping[str, Any]]

_Loss = TypeVar("_Loss")


class Optimizer:
    """Subclasses define `update`, and `check_options` if some values make no sense."""

    # What a parameter's saved state must hold, unless it is empty.
    required_state: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self, params: Params, defaults: Mapping[str, Any], lazy_mode: bool = False
    ) -> None:
        name = type(self).__name__
        if isinstance(params, Tensor):
            raise TypeError(f"{name} takes an iterable of tensors or of groups, not one tensor")
        self.defaults = {**defaults, "lazy_mode": lazy_mode}
        self.param_groups: list[Group] = []
        self.state: dict[Tensor, State] = {}
        given: list[Any] = _ordered(name, params)
        if not given:
            raise ValueError(f"{name} got no parameters")
        for group in given if isinstance(given[0], Mapping) else [{"params": given}]:
            self.add_param_group(group)

    def update(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        """Moves one parameter in place. `state` is empty the first time."""
        raise NotImplementedError

    def initial_value(self, key: str, group: Group) -> float:
        """What a tensor of the state starts at. Under `lazy_mode`, unlisted rows keep it."""
        return 0.0

    def check_options(self, group: Group) -> None:
        """Raises ValueError if the group's options make no sense."""

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Adds the tensors under "params", with the options that the group gives."""
        name = type(self).__name__
        if not isinstance(param_group, Mapping) or "params" not in param_group:
            raise TypeError(f'{name}: a parameter group is a dict with the key "params"')
        given = param_group["params"]
        params = [given] if isinstance(given, Tensor) else _ordered(name, given)
        seen = {id(param) for param in self._params()}
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(f"{name} optimizes tensors, not {type(param).__name__}")
            if not param.is_leaf:
                raise ValueError(f"{name} optimizes leaves, not the result of {param.grad_fn}")
            if id(param) in seen:
                raise ValueError(f"{name} got a parameter of shape {param.shape} twice")
            seen.add(id(param))
        group = {**self.defaults, **param_group, "params": params}
        self.check_options(group)
        self.param_groups.append(group)

    def _params(self) -> list[Tensor]:
        return [param for group in self.param_groups for param in group["params"]]

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops each gradient, or else fills it with zeros."""
        for param in self._params():
            if set_to_none:
                param.grad = None
            elif isinstance(param.grad, SelectedRows):
                param.grad = SelectedRows([], param.grad.value.detach()[:0].copy(), len(param))
            elif param.grad is not None:
                param.grad = param.grad.detach().zero_()

    def step(self, closure: Callable[[], _Loss] | None = None) -> _Loss | None:
        """Updates each parameter that has a gradient, after calling `closure` if there is one."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        with Range(OPTIMIZATION, f"{type(self).__name__}.step"), no_grad():
            for group in self.param_groups:
                for param in group["params"]:
                    if (grad := param.grad) is None:
                        continue
                    state = self.state.setdefault(param, {})
                    if not isinstance(grad, SelectedRows):
                        self.update(param, grad, state, group)
                    elif group["lazy_mode"]:
                        self._update_rows(param, grad.merge(), state, group)
                    else:
                        self.update(param, grad.to_dense(), state, group)
        return loss

    def _update_rows(self, param: Tensor, grad: SelectedRows, state: State, group: Group) -> None:
        """Runs the dense update on a copy of the listed rows, and writes them back."""
        rows = grad.rows
        part = take_rows(param, rows)
        part_state = {
            key: take_rows(value, rows) if _is_like(value, param) else value
            for key, value in state.items()
        }
        self.update(part, grad.value, part_state, group)
        update_distinct_rows("assign", rows, part, param)
        for key, value in part_state.items():
            if not _is_like(value, part):
                state[key] = value
                continue
            if key not in state:
                state[key] = full_like(param, self.initial_value(key, group))
            update_distinct_rows("assign", rows, value, state[key])

    def state_dict(self) -> dict[str, Any]:
        """A copy of the options and the state, with parameters numbered as PyTorch does."""
        numbers = {param: number for number, param in enumerate(self._params())}
        return {
            "state": {
                number: {key: _snapshot(value) for key, value in self.state[param].items()}
                for param, number in numbers.items()
                if self.state.get(param)
            },
            "param_groups": [
                {**group, "params": [numbers[param] for param in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Takes the options and a copy of the state. If it raises, nothing has changed."""
        try:
            groups, state = self._restored(state_dict)
        except (ValueError, TypeError) as error:
            raise StateError(f"the state does not fit {type(self).__name__}: {error}") from None
        self.state = state
        for group, restored in zip(self.param_groups, groups, strict=True):
            group.update(restored)

    def _restored(self, saved: Mapping[str, Any]) -> tuple[list[Group], dict[Tensor, State]]:
        if not isinstance(saved, Mapping) or not {"state", "param_groups"} <= saved.keys():
            raise StateError('it needs the keys "state" and "param_groups"')
        saved_groups = saved["param_groups"]
        sizes, expected = (
            [len(group["params"]) if "params" in group else 0 for group in groups]
            for groups in (saved_groups, self.param_groups)
        )
        if sizes != expected:
            raise StateError(f"its groups have {sizes} parameters, not {expected}")
        groups: list[Group] = []
        params: dict[int, Tensor] = {}
        for current, saved_group in zip(self.param_groups, saved_groups, strict=True):
            group = {"lazy_mode": current["lazy_mode"], **saved_group}  # PyTorch has no such option
            if missing := [option for option in self.defaults if option not in group]:
                raise StateError(f"it lacks the options {', '.join(missing)}")
            groups.append({**group, "params": current["params"]})
            self.check_options(groups[-1])
            params.update(zip(group["params"], current["params"], strict=True))
        state = {}
        for number, values in dict(saved["state"]).items():
            if number not in params:
                raise StateError(f"no group has the parameter {number!r}")
            state[params[number]] = self._restored_state(number, dict(values), params[number])
        return groups, state

    def _restored_state(self, number: int, values: State, param: Tensor) -> State:
        if values and (missing := [key for key in self.required_state if key not in values]):
            raise StateError(f"parameter {number} lacks {', '.join(missing)}")
        restored: State = {}
        for key, value in values.items():
            if key == "step":
                restored[key] = int(value)  # PyTorch counts in a tensor
                if restored[key] < 0:
                    raise StateError(f"parameter {number} is at step {restored[key]}")
            elif hasattr(value, "shape") or key in self.required_state:
                restored[key] = adopt(fitted_copy(f"{key} of parameter {number}", value, param))
            elif value is not None:
                restored[key] = value
        return restored


def _is_like(value: Any, param: Tensor) -> bool:
    return isinstance(value, Tensor) and value.shape == param.shape


def full_like(param: Tensor, value: float = 0.0) -> Tensor:
    return adopt(np.full_like(param._data, value))


def _ordered(name: str, items: Iterable[Any]) -> list[Any]:
    if isinstance(items, set | frozenset):
        raise TypeError(f"{name}: a set has no order to save state by; pass a list")
    return list(items)


def _snapshot(value: Any) -> Any:
    return value.detach().copy() if isinstance(value, Tensor) else value
