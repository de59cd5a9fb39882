"""Each optimizer's options and state. The arithmetic is in yaml/optim.yaml."""

from __future__ import annotations

import math

from gradsmith_ops import ops
from gradsmith_runtime.tensors.tensor import Tensor

from .optimizer import Group, Optimizer, Params, State, full_like


def _require_not_negative(optimizer: Optimizer, group: Group, *options: str) -> None:
    for option in options:
        if not group[option] >= 0:
            name = type(optimizer).__name__
            raise ValueError(f"{name}: {option} must be at least 0, not {group[option]}")


class SGD(Optimizer):
    """Gradient descent, with plain or Nesterov momentum."""

    required_state = ("momentum_buffer",)

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        lazy_mode: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
        }
        super().__init__(params, defaults, lazy_mode)

    def check_options(self, group: Group) -> None:
        _require_not_negative(self, group, "lr", "momentum", "weight_decay")
        if group["nesterov"] and (group["momentum"] == 0 or group["dampening"] != 0):
            raise ValueError("SGD: nesterov needs a momentum, and no dampening")

    def update(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        common = (group["lr"], group["weight_decay"], group["maximize"])
        if group["momentum"] == 0:
            ops._sgd_(param, grad, *common)
            return
        dampening = group["dampening"]
        if not state:
            state["momentum_buffer"] = full_like(param)
            dampening = 0.0  # the first velocity is the gradient itself
        velocity = state["momentum_buffer"]
        ops._sgd_momentum_(
            param, grad, velocity, *common, group["momentum"], dampening, group["nesterov"]
        )


class Adagrad(Optimizer):
    """Divides each step by the root of the sum of all squared gradients so far."""

    required_state = ("step", "sum")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0.0,
        weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
        lazy_mode: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "lr_decay": lr_decay,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
            "eps": eps,
            "maximize": maximize,
        }
        super().__init__(params, defaults, lazy_mode)

    def check_options(self, group: Group) -> None:
        _require_not_negative(
            self, group, "lr", "lr_decay", "weight_decay", "initial_accumulator_value", "eps"
        )

    def initial_value(self, key: str, group: Group) -> float:
        return float(group["initial_accumulator_value"])

    def update(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        if not state:
            state.update(step=0, sum=full_like(param, self.initial_value("sum", group)))
        lr = group["lr"] / (1 + state["step"] * group["lr_decay"])
        ops._adagrad_(
            param, grad, state["sum"], lr, group["weight_decay"], group["maximize"], group["eps"]
        )
        state["step"] += 1


class Adam(Optimizer):
    """Divides a running mean of the gradient by the root of a running mean of its square."""

    required_state = ("step", "exp_avg", "exp_avg_sq")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        lazy_mode: bool = False,
        decoupled_weight_decay: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults, lazy_mode)

    def check_options(self, group: Group) -> None:
        _require_not_negative(self, group, "lr", "eps", "weight_decay")
        betas = group["betas"]
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            name = type(self).__name__
            raise ValueError(f"{name}: betas must be two numbers in [0, 1), not {betas}")

    def update(self, param: Tensor, grad: Tensor, state: State, group: Group) -> None:
        if not state:
            state.update(step=0, exp_avg=full_like(param), exp_avg_sq=full_like(param))
        step = state["step"] + 1
        lr, decay, shrink = group["lr"], group["weight_decay"], 1.0
        if group["decoupled_weight_decay"]:
            decay, shrink = 0.0, 1 - lr * decay
        beta1, beta2 = group["betas"]
        step_size, root_scale = lr / (1 - beta1**step), 1 / math.sqrt(1 - beta2**step)
        average, square = state["exp_avg"], state["exp_avg_sq"]
        maximize, eps = group["maximize"], group["eps"]
        options = (step_size, decay, maximize, shrink, beta1, beta2, root_scale, eps)
        if group["amsgrad"]:
            if "max_exp_avg_sq" not in state:
                state["max_exp_avg_sq"] = full_like(param)
            ops._amsgrad_(param, grad, average, square, state["max_exp_avg_sq"], *options)
        else:
            ops._adam_(param, grad, average, square, *options)
        state["step"] = step


class AdamW(Adam):
    """Adam whose weight decay shrinks the parameter, and stays out of the running means."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        lazy_mode: bool = False,
    ) -> None:
        options = (lr, betas, eps, weight_decay, amsgrad)
        super().__init__(
            params, *options, maximize=maximize, lazy_mode=lazy_mode, decoupled_weight_decay=True
        )

    def check_options(self, group: Group) -> None:
        super().check_options(group)
        if not group["decoupled_weight_decay"]:
            raise ValueError("AdamW: decoupled_weight_decay must be true; without it, use Adam")
