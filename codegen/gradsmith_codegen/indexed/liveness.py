"""Which elements of a scan are needed, given what reads it from outside.

A scan fills whole arrays. An element that nothing needs may be NaN or read out of range, and that
must reach no gradient and raise no error. Mostly every element can be shown to be needed. If not,
which are is a recurrence of its own, which runs the other way.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..formulas import ir
from ..formulas.ir import Expr, Role
from ..naming import Namer
from . import terms
from .faults import Found, checks_of
from .model import Array, Definition, Program, Scan, pruned, units_of
from .proofs import facts_of, holds
from .solving import exists
from .terms import FALSE, TRUE, all_of, any_of, conjuncts, disjuncts
from .traits import is_static
from .uses import Use, is_used, uses_in

UsesOf = Callable[[Definition, Expr], Iterable[Use]]  # of a value, where a condition holds


class Liveness(NamedTuple):
    conditions: dict[Array, Expr]  # for each array that is needed at all, the last one first
    flags: dict[Array, Definition]  # for some of them, an array that is not 0 where it is needed
    uses: list[Use]  # what the needed elements read


def liveness(
    members: Sequence[Definition], outside: Sequence[Use], uses_of: UsesOf, namer: Namer
) -> Liveness:
    """`members` are in the order of one step."""
    reads = {x.array: {use.array for use in uses_of(x, TRUE)} for x in members}
    needed = {use.array for use in outside}
    for _ in members:
        needed = needed.union(*(found for array, found in reads.items() if array in needed))
    members = [x for x in members if x.array in needed]
    # Any other is read only later in its step, so its readers' conditions give its own.
    carried = [
        x
        for k, x in enumerate(members)
        if any(x.array in reads[reader.array] for reader in members[: k + 1])
    ]

    def used(member: Definition, uses: Iterable[Use]) -> Expr:
        return is_used(member.indices, (use for use in uses if use.array == member.array))

    def supposing(live: Mapping[Array, Expr]) -> tuple[dict[Array, Expr], list[Use]]:
        conditions, uses = {}, list[Use]()
        for member in reversed(members):
            condition = live.get(member.array) or _simplest(member, used(member, [*outside, *uses]))
            conditions[member.array] = condition
            uses += uses_of(member, condition)
        return conditions, uses

    # By induction from the end: if all later elements are needed, so is this one.
    _, uses = supposing({x.array: TRUE for x in carried})
    claims = [(x, used(x, [*outside, *uses])) for x in carried]
    occasions = dict.fromkeys(
        all_of(test for test in conjuncts(_simplest(x, way)) if is_static(test))
        for x in members
        for way in disjuncts(used(x, outside))
    )
    proven = [x for x in occasions if all(_holds_under(x, *claim) for claim in claims)]
    live = {x.array: any_of(proven) for x in carried}
    if len(proven) == len(occasions) or TRUE in proven:
        conditions, uses = supposing(live)
        return Liveness(conditions, {}, uses)
    flags = {
        x: Array(namer.claim(f"{x.array.name}_is_needed"), Role.STORED, ir.REAL, x.array.shape)
        for x in carried
    }
    is_unproven = terms.negated(any_of(proven))
    for member, flag in flags.items():
        read = terms.read(flag, terms.variables(member.indices), ir.ZERO)
        is_set = terms.compare("not_equal", terms.only_if([is_unproven], read), ir.ZERO)
        live[member.array] = any_of([any_of(proven), is_set])
    conditions, uses = supposing(live)
    definitions = {}
    for member, flag in flags.items():
        test = terms.as_real(used(member, [*outside, *uses]))
        definitions[member.array] = Definition(flag, member.indices, test, is_unproven)
    return Liveness(conditions, definitions, uses)


def _simplest(member: Definition, condition: Expr) -> Expr:
    facts = facts_of((), member.indices)
    return all_of(test for test in conjuncts(condition) if not holds(test, facts))


def _holds_under(occasion: Expr, member: Definition, claim: Expr) -> bool:
    known = conjuncts(occasion)
    claim = terms.rewrite([claim], replacing=dict.fromkeys(known, TRUE))[claim]
    return holds(claim, facts_of(known, member.indices))


def with_state_checks(program: Program, faults: Mapping[Array, Found], namer: Namer) -> Program:
    """Adds the faults of the states' own lines, at just the elements that something needs."""
    faults = {x: found for x, found in faults.items() if x in program.arrays}
    unconditional = [check for found in faults.values() for check in checks_of(found)]
    if not unconditional:
        return program
    needed, flags, scans = _where_evaluated(program, namer)
    checks = [
        check
        for array, found in faults.items()
        for check in checks_of({x: all_of([test, needed[array]]) for x, test in found.items()})
    ]
    may_fail = any_of(exists(x.loops, conjuncts(x.condition)) for x in unconditional)
    return pruned(
        replace(
            program,
            definitions=(*program.definitions, *flags),
            checks=(*program.checks, *checks),
            scans=(*program.scans, *(replace(scan, condition=may_fail) for scan in scans)),
        )
    )


def _where_evaluated(
    program: Program, namer: Namer
) -> tuple[dict[Array, Expr], list[Definition], list[Scan]]:
    """For each array, which elements the outputs and checks need; and the flags that tell."""
    arrays = {definition.array for definition in program.definitions}

    def uses_of(definition: Definition, condition: Expr) -> Iterable[Use]:
        return uses_in(definition.value, definition.indices, condition, arrays)

    uses = [use for x in program.checks for use in uses_in(x.condition, x.loops, TRUE, arrays)]
    conditions, flags, scans = dict[Array, Expr](), list[Definition](), list[Scan]()
    for scan, members in reversed(units_of(program)):
        own = [use for use in uses if any(use.array == x.array for x in members)]
        if scan:
            found = liveness(members, own, uses_of, namer)
            conditions |= found.conditions
            uses += found.uses
            flags += found.flags.values()
            scans += scan.transposed({array: [x.array] for array, x in found.flags.items()})
            continue
        (x,) = members
        is_output = x.array in program.outputs
        conditions[x.array] = TRUE if is_output else _simplest(x, is_used(x.indices, own))
        uses += uses_of(x, conditions[x.array])
    return {array: conditions.get(array, FALSE) for array in arrays}, flags, scans
