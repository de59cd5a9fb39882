"""What the templates show of the node of a recurrence."""

from __future__ import annotations

from ..formulas.ir import Expr
from ..formulas.recurrence import IS_FIRST, history_adjoint
from .formula_nodes import FormulaNodeView
from .nodes import STEPS


class RecurrenceNodeView(FormulaNodeView):
    def _seeds(self) -> list[Expr]:
        return [*super()._seeds(), *map(history_adjoint, self._plan.statistics)]

    def _keep_axis(self) -> list[str]:
        self._names[STEPS], self._types[STEPS] = self._namer.claim("steps"), "_rt.Steps"
        self.fields["steps"] = self._take(STEPS)
        return ["self.steps.axis", "not self.steps.reverse"]

    def _array(self, leaf: Expr) -> str:
        return "self.steps.is_first()" if leaf is IS_FIRST else super()._array(leaf)

    def _operand(self, leaf: Expr) -> str:
        return self._array(leaf) if leaf is IS_FIRST else super()._operand(leaf)

    @property
    def domain_arguments(self) -> list[str]:
        return [*super().domain_arguments, "reverse=self.steps.reverse"]
