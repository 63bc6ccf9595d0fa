"""Turns the conditionals in a loop's body into selects, since a kernel has no branches: it computes them all."""

from dataclasses import replace

from hlocc.ir.hlo.building.values import Value, where
from hlocc.ir.hlo.module import Computation, Instruction
from hlocc.ir.hlo.opcodes import has_side_effect
from hlocc.ir.hlo.shapes import ArrayShape
from hlocc.ir.hlo.types import PRED
from hlocc.passes.hlo.support.scope import Scope, transform, tuple_element

_UNSAFE = frozenset(["conditional", "custom-call", "while"])
"""These could fail or never end in a branch that is not taken."""
_MOST_INSTRUCTIONS = 200
"""A longer branch would not fit a kernel."""


def with_selects(loop: Instruction) -> Instruction:
    condition, body = loop.attrs.called
    if not any(i.opcode == "conditional" for i in body.instructions):
        return loop
    return replace(loop, attrs=replace(loop.attrs, called=(condition, _without_branches(body))))


def _without_branches(computation: Computation) -> Computation:
    return transform(
        computation, lambda i, scope: _as_selects(i, scope) if i.opcode == "conditional" else tuple_element(i)
    )


def _as_selects(conditional: Instruction, scope: Scope) -> Instruction | None:
    branches = [_without_branches(branch) for branch in conditional.attrs.called]
    if has_side_effect(conditional) or not all(map(_can_always_run, branches)):
        return None
    shapes = [result.shape for result in branches[0].root.operands]
    if not all(isinstance(shape, ArrayShape) and shape.size and not shape.type.is_complex for shape in shapes):
        return None
    selector, *arguments = Value.of(conditional).operands
    outcomes = [
        selector.wrap(scope.splice(branch, argument.instruction)).operands
        for branch, argument in zip(branches, arguments, strict=True)
    ]
    # True picks the first branch. A number that is out of range picks the last.
    results = outcomes.pop()
    for number, outcome in enumerate(outcomes):
        taken = selector if selector.type is PRED else selector.eq(number)
        results = [where(taken.broadcast(x.dims), x, y) for x, y in zip(outcome, results, strict=True)]
    return selector.make("tuple", *results).instruction


def _can_always_run(branch: Computation) -> bool:
    is_plain = branch.root.opcode == "tuple" and len(branch.instructions) <= _MOST_INSTRUCTIONS
    return is_plain and _UNSAFE.isdisjoint(i.opcode for i in branch.instructions)
