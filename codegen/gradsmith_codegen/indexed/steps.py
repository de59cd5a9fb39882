"""Gives an array to each long reduction that a step of a scan takes over its states.

Its adjoint then has one too, so a matrix product in a step has matrix products for its gradient.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ..formulas import ir
from ..formulas.ir import Expr, Index, Role
from ..naming import Namer
from . import terms
from .linear import difference
from .model import READ, REDUCE, Array, Definition, Scan
from .sizes import Sizes, is_bounded, long_indices, stored
from .storage import needed_where
from .traits import Where, traits


class Steps:
    def __init__(
        self,
        definitions: Sequence[Definition],
        sizes: Sizes,
        labels: Mapping[Expr, str],
        namer: Namer,
    ) -> None:
        self.definitions = {definition.array: definition for definition in definitions}
        self._sizes, self._labels, self._namer = sizes, labels, namer

    def with_arrays(self, scan: Scan) -> Scan:
        self._members = set(scan.arrays)
        self._widest = max(len(array.shape) for array in scan.arrays)
        return self._in_scan(scan, ())

    def _in_scan(self, scan: Scan, axes: tuple[int, ...]) -> Scan:
        axes = (*axes, scan.axis)
        arrays = [self.definitions[item] for item in scan.step if isinstance(item, Array)]
        needed, reads = needed_where([x.value for x in arrays]), dict[Expr, Expr]()
        step: list[Array | Scan] = []
        for item in scan.step:
            if isinstance(item, Scan):
                step.append(self._in_scan(item, axes))
                continue
            definition = self.definitions[item]
            leading = definition.indices[: axes[-1] + 1]
            # The adjoint of a term is that of the whole, so it needs no array.
            sums = ir.walk([definition.value], stop_at=Where(lambda x: x.op != "add"))
            added = [x for x in sums if x.indices == set(definition.indices)]
            for node in ir.walk([definition.value]):
                if node not in (*reads, *added) and self._is_worth(node, leading, axes):
                    value = terms.rewrite([node], replacing=reads)[node]
                    plain = [x for x in needed[node] if not traits(x).reads_arrays]
                    others = node.indices.difference(leading)
                    own = [i for i in definition.indices if i in others]
                    indices = [*leading, *own, *terms.in_order(others.difference(own))]
                    name = self._namer.claim(self._labels.get(node, node.value.kind))
                    new, at = stored(name, Role.STORED, indices, terms.only_if(plain, value))
                    self.definitions[new.array], reads[node] = new, terms.read(new.array, at)
                    step.append(new.array)
            value = terms.rewrite([definition.value], replacing=reads)[definition.value]
            self.definitions[item] = replace(definition, value=value)
            step.append(item)
        return replace(scan, step=tuple(step))

    def _is_worth(self, node: Expr, leading: Sequence[Index], axes: Sequence[int]) -> bool:
        if node.op != REDUCE or node.type.kind != "real" or not node.indices >= set(leading):
            return False
        loops = node.value.loops
        if not is_bounded([*node.indices, *loops]) or not long_indices(loops):
            return False
        is_small = len(node.indices) <= self._widest or self._sizes.storable(node.indices)
        lags = list(self._lags(node, leading, axes))
        return bool(is_small and lags) and all(lags)

    def _lags(self, node: Expr, leading: Sequence[Index], axes: Sequence[int]) -> Iterator[bool]:
        """For each read of the scan, whether it is a fixed number of steps away."""
        for read in ir.walk([node]):
            if read.op == READ and read.value.array in self._members:
                yield all(
                    axis < len(read.operands)
                    and not difference(ir.variable(leading[axis]), read.operands[axis]).terms
                    for axis in axes
                )
