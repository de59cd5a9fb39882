"""What the CUDA templates show of each op."""

from __future__ import annotations

from dataclasses import dataclass

from ..formulas.plan import forward_kernel
from ..loops.gpu import NoGpuKernelError, plan_gpu_kernel
from ..plan import OpPlan
from ..targets import c
from .c_stages import DIRECTIONS
from .c_units import Unit, unit_of
from .cuda_passes import PassesView
from .cuda_stages import StagesView


@dataclass(frozen=True)
class CudaUnit:
    """One CUDA file. Its kernels are by direction, and the portable form does what they lack."""

    of_cpu: Unit
    passes: dict[str, PassesView]
    stages: dict[str, StagesView]
    lacking: dict[str, str]  # and why

    @property
    def has_kernels(self) -> bool:
        return bool(self.passes or self.stages)

    @property
    def sorts(self) -> bool:
        return any(view.sorts for view in self.stages.values())


def cuda_unit_of(op: OpPlan) -> CudaUnit | None:
    """None for an op that is no formula."""
    if not (op.formula or op.indexed) or not (of_cpu := unit_of(op)):
        return None
    unit, symbol = CudaUnit(of_cpu, {}, {}, {}), of_cpu.symbol
    if op.formula:
        plan, backward = op.formula, op.formula.backward
        # An output may be a half, and so cannot carry a value from pass to pass.
        forward = forward_kernel(plan.formula, plan.statistics, c.TARGET, may_reread_outputs=False)
        unit.passes["forward"] = PassesView(f"{symbol}_forward", forward)
        if backward and backward.kernel:
            unit.passes["backward"] = PassesView(f"{symbol}_backward", backward.kernel)
    if op.indexed:
        below = [(), *(order.portable.inputs for order in op.indexed.orders)]
        for direction, order, tensors in zip(DIRECTIONS, op.indexed.orders, below, strict=False):
            try:
                # The portable form leaves no statistics for a backward kernel.
                if "forward" in unit.lacking:
                    raise NoGpuKernelError(unit.lacking["forward"])
                kernel = plan_gpu_kernel(order.kernel, c.TARGET, op.indexed.has_lanes)
            except NoGpuKernelError as reason:
                unit.lacking[direction] = str(reason)
                continue
            name = f"{symbol}_{direction}"
            unit.stages[direction] = StagesView(name, order, kernel, tensors, bool(op.time))
    return unit
