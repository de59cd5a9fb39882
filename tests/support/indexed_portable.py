"""Runs the printed portable form of an indexed formula by itself, so that no C is compiled."""

import functools
import math
import operator
from pathlib import Path

import numpy as np

import gradsmith_runtime.abi as runtime
from gradsmith_codegen.emit.indexed_portable import indexed_portable_form
from gradsmith_codegen.emit.package import _environment
from gradsmith_codegen.emit.text import wrap
from gradsmith_codegen.formulas import ir
from gradsmith_codegen.naming import Namer
from gradsmith_codegen.plan import plan_package
from gradsmith_runtime.tensors.backend import TENSORS

DEFINITIONS = Path(__file__).with_name("indexed_portable_ops.yaml")
_INTEGERS = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}
_INTEGERS |= {"negative": operator.neg, "floor_divide": operator.floordiv, "abs": abs}
_INTEGERS |= {"remainder": operator.mod, "minimum": min, "maximum": max}


class PortableOp:
    def __init__(self, definition):
        (op,) = [x for x in plan_package([("ops.yaml", definition)]).ops.values() if x.indexed]
        self.spec, self.orders = op.spec, op.indexed.orders
        functions = indexed_portable_form(op.spec, op.indexed, Namer(()))
        macro = _environment().get_template("python/portable.py.j2").module.portable_function
        self.texts = [wrap(macro(function)) for function in functions]
        names = {"_rt": runtime, "_math": math, "Any": object}
        exec("\n".join(self.texts), names)
        self._functions = [names[function.name] for function in functions]

    def values(self, *tensors, backend=TENSORS, **attributes):
        arrays = self.orders[0].portable.inputs
        return self._run(0, dict(zip(arrays, tensors, strict=True)), backend, attributes)

    def gradients(self, tensors, adjoints, wanted=None, backend=TENSORS, **attributes):
        """The first order, as it was derived. `adjoints` has one for each real output."""
        first, program = self.orders[1], self.orders[0].portable
        known = dict(zip(program.inputs, tensors, strict=True))
        if any(x in first.portable.inputs for x in program.outputs):
            outputs = self.values(*tensors, backend=backend, **attributes)
            known |= zip(program.outputs, outputs, strict=True)
        by_output = dict(zip([x for x in program.outputs if x.has_gradient], adjoints, strict=True))
        known |= {adjoint: by_output[output] for adjoint, output in first.adjoint_of.items()}
        wanted = wanted or [tensor is not None for tensor in tensors]
        return self._run(1, known, backend, attributes, wanted)

    def _run(self, k, known, backend, attributes, *wanted):
        named = {arg.name: arg.default for arg in self.spec.attributes} | attributes
        given = {array.name for array, tensor in known.items() if tensor is not None}
        given |= {name for name, value in named.items() if value is not None}
        shapes, dtype, like = [], np.dtype(np.float64), None
        for array in self.orders[0].portable.inputs:
            tensor = known[array]
            rank = 0 if tensor is None else tensor.ndim - len(array.shape)
            shapes.append(None if tensor is None else tuple(tensor.shape[:rank]))
            if tensor is not None:
                pairs = zip(array.shape, tensor.shape[rank:], strict=True)
                named |= {x.value: n for x, n in pairs if x.op == ir.ATTRIBUTE}
                if array.type.dtype is None:
                    dtype, like = backend.meta_of(tensor)[1], tensor

        def evaluate(node):
            if node.op in (ir.CONSTANT, ir.GIVEN):
                return node.value if node.op == ir.CONSTANT else node.value in given
            if node.op == ir.ATTRIBUTE:
                return named.get(node.value, 0)
            return _INTEGERS[node.op](*map(evaluate, node.operands))

        order, xp = self.orders[k], runtime.IndexedDomain(dtype, shapes, backend, like)
        tensors = [known[array] for array in order.portable.inputs]
        return self._functions[k](xp, *wanted, *tensors, *map(evaluate, order.attributes))


@functools.cache
def portable_op(name):
    """An op of DEFINITIONS. Each is planned alone, when a test first needs it."""
    entries = DEFINITIONS.read_text().split("\n- op: ")
    return PortableOp(next(f"- op: {x}" for x in entries if x.startswith(f"{name}\n")))
