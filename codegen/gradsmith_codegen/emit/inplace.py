"""What the templates show of an op's in-place form."""

from __future__ import annotations

from ..definitions.spec import Value
from . import signatures
from .functions import FunctionView
from .text import python_literal


class InplaceView:
    def __init__(self, function: FunctionView) -> None:
        spec = function.spec
        self.function = function
        self.name = spec.function_names[-1]
        self.label = python_literal(self.name)
        self._sources = {output: source for source, output in spec.inplace}
        edited = [self._sources[o.name] for o in spec.outputs if o.name in self._sources]
        self.targets = [function.names[name] for name in edited]
        self.parameters = signatures.parameters(spec, function.names, edited)
        dtypes = function.op.dtypes
        self.conversions = signatures.conversions(self.name, spec.args, dtypes, function.names)
        self.callee = (
            f"_ops.{function.name}" if function.name in function.names.values() else function.name
        )

    @property
    def returns(self) -> str:
        spec = self.function.spec
        outputs = self.function.outputs(spec.visible_outputs)
        return signatures.return_annotation(
            [spec.argument(self._sources.get(output.name, "")) or output for output in outputs]
        )

    @property
    def doc(self) -> str:
        spec = self.function.spec
        return self.function.doc if spec.edits_in_place else f"`{spec.name}`, in place."

    @property
    def target_arrays(self) -> list[str]:
        return [f"{self.function.edited}[{k}]._data" for k in range(len(self.targets))]

    @property
    def can_write_directly(self) -> bool:
        """A kernel that can overwrite every output's input needs no temporary."""
        op = self.function.op
        args = [op.spec.argument(name) for name in self._sources.values()]
        is_total = len(args) == len(op.spec.outputs) and not any(a and a.optional for a in args)
        is_one_pass = op.formula is not None and not op.formula.formula.reduces
        is_update = set(op.spec.updates) == set(op.spec.inplace)
        return is_total and not op.requirements and (is_one_pass or is_update)

    @property
    def arguments(self) -> list[str]:
        names, edited = self.function.names, self.function.edited
        return [
            f"_rt.before_edit({names[arg.name]}, {edited})" if arg.is_tensor else names[arg.name]
            for arg in self.function.spec.args
        ]

    def _target(self, output: Value) -> str | None:
        source = self._sources.get(output.name)
        if source is None:
            return None
        if self.can_write_directly:  # the argument may by now be a converted copy
            return f"{self.function.edited}[{self.function.spec.outputs.index(output)}]"
        return self.function.names[source]

    @property
    def assignments(self) -> list[str]:
        spec, statements = self.function.spec, []
        for output in spec.outputs:
            if target := self._target(output):
                result = self.function.names[output.name]
                if (self._sources[output.name], output.name) in spec.view:
                    statements.append(f"_rt.reassign_view({target}, {result})")
                else:
                    statements.append(f"_rt.assign({self.label}, {target}, {result})")
        return statements

    @property
    def returned(self) -> list[str]:
        outputs = self.function.spec.visible_outputs
        return [self._target(output) or self.function.names[output.name] for output in outputs]
