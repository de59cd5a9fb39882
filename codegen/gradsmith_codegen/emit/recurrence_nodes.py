"""What the templates show of the node of a recurrence."""

from __future__ import annotations

from ..definitions.spec import OpSpec
from ..formulas import ir
from ..formulas.ir import Expr
from ..formulas.model import identifier
from ..formulas.plan import BackwardPlan, FormulaPlan
from ..formulas.recurrence import IS_FIRST, history_adjoint
from .formula_nodes import FormulaNodeView, OpsPrinter
from .nodes import STEPS, Block


class RecurrenceNodeView(FormulaNodeView):
    kind = "recurrence"

    def __init__(self, spec: OpSpec, plan: FormulaPlan, backward: BackwardPlan) -> None:
        self.step_parameters: list[str] = []
        self.step_statements: list[str] = []
        self.step_results: list[str] = []
        self.sequences: list[str] = []
        self.state_count = len(plan.formula.states)
        super().__init__(spec, plan, backward)

    def _seeds(self) -> list[Expr]:
        return [*super()._seeds(), *map(history_adjoint, self._plan.statistics)]

    def _keep_axis(self) -> list[str]:
        self._names[STEPS], self._types[STEPS] = self._namer.claim("steps"), "_rt.Steps"
        self.fields["steps"] = self._take(STEPS)
        return ["self.steps.axis", "not self.steps.reverse"]

    def _array(self, leaf: Expr) -> str:
        return "self.steps.is_first()" if leaf is IS_FIRST else super()._array(leaf)

    def _recorded(self) -> tuple[list[str], list[Block]]:
        recorded = dict(
            enumerate([*self._backward.recorded.values(), *self._backward.recorded_states])
        )
        carried = [state.adjoint for state in self._plan.formula.states]
        leaves = [leaf for leaf in ir.tensors_in(recorded.values()) if leaf not in carried]
        known = self._known_numbers() | {leaf: self._local(leaf) for leaf in (*leaves, *carried)}
        self.step_parameters = [f"{known[leaf]}: Any" for leaf in (*leaves, *carried)]
        self.sequences = [
            "self.steps.is_first()"
            if leaf is IS_FIRST
            else self._adjoints.get(leaf) or f"self.saved_{identifier(leaf)}.recover(self)"
            for leaf in leaves
        ]
        statements, values = OpsPrinter(self._namer, self._backward.names).print(recorded, known)
        self.step_statements = [
            *(f"{known[leaf]} = {known[leaf]} != 0" for leaf in leaves if leaf.is_condition),
            *(f"{statement.name} = {statement.text}" for statement in statements),
        ]
        self.step_results = [value.text for value in values.values()]
        self.step, self.shares = self._namer.claim("step"), self._namer.claim("shares")
        return [], []

    @property
    def recorded_returned(self) -> list[str]:
        items = ["None"] * len(self.spec.tensors)
        for place, k in enumerate(self._backward.gradients):
            gradient = f"domain.gradient({k}, {self.shares}[{place}]{self._cast_of(k)})"
            items[k] = f"{gradient} if wanted[{k}] else None"
        return items
