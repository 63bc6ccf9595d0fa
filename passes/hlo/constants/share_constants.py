"""Stores a large constant once, where folded reshapes have left it in several shapes, as they do a tied embedding."""

from dataclasses import replace

from hlocc.ir.hlo.attributes import Literal
from hlocc.ir.hlo.module import NO_ATTRIBUTES, Computation, Instruction, Module, map_computations, rewrite
from hlocc.passes.hlo.support.patterns import value_of

_FEWEST_BYTES = 1 << 20
"""A smaller constant is better off with a copy for each use, which is then stored in the order of that use."""


def share_constants(module: Module) -> Module:
    return map_computations(module, _shared)


def _shared(computation: Computation) -> Computation:
    firsts: dict[Literal, Instruction] = {}

    def rule(i: Instruction) -> Instruction | None:
        if i.opcode != "constant" or (value := value_of(i)) is None or value.nbytes < _FEWEST_BYTES:
            return None
        first = firsts.setdefault(Literal(value.reshape(-1)), i)
        return None if first is i else replace(i, opcode="reshape", operands=(first,), attrs=NO_ATTRIBUTES)

    return rewrite(computation, rule)
