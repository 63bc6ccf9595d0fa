"""The table of HLO opcodes. The entries are in `ops/`, one file a family."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from hlocc.support.errors import Error
from hlocc.support.wording import counted

from .module import Attributes, Computation, Instruction, Module
from .ops import (
    communication,
    contraction,
    control,
    custom_calls,
    elementwise,
    indexing,
    linalg,
    movement,
    normalization,
    random,
    reduction,
    sorting,
)
from .ops.base import OpcodeSpec, OpSignature, ShapeError, attribute_text
from .shapes import Shape

__all__ = ["OPCODES", "OpcodeSpec", "checked_shape", "has_side_effect", "infer_shape"]

OPCODES: dict[str, OpcodeSpec] = {
    opcode.name: opcode
    for opcode in (
        *control.OPCODES,
        *elementwise.OPCODES,
        *movement.OPCODES,
        *contraction.OPCODES,
        *reduction.OPCODES,
        *indexing.OPCODES,
        *sorting.OPCODES,
        *linalg.OPCODES,
        *normalization.OPCODES,
        *random.OPCODES,
        *communication.OPCODES,
        *custom_calls.OPCODES,
    )
}


def checked_shape(opcode: OpcodeSpec, signature: OpSignature) -> Shape:
    """Applies an opcode's shape rule, or raises a `ShapeError`."""
    if opcode.arity is not None and len(signature.operands) != opcode.arity:
        raise ShapeError(f"takes {counted(opcode.arity, 'operand')}, not {len(signature.operands)}")
    return opcode.rule(signature)


def infer_shape(opcode: str, operand_shapes: Sequence[Shape], attrs: Attributes, stated: Shape | None = None) -> Shape:
    """The shape that an opcode gives. Raises an `Error` if the operands are wrong or do not imply it.

    `stated` supplies what they leave open, such as the type of a convert or the dimensions of a reshape.
    """
    if opcode not in OPCODES:
        raise Error(f"{opcode} is not an opcode that hlocc knows, so its result shape must be given")
    try:
        return checked_shape(OPCODES[opcode], OpSignature(operand_shapes, attrs, stated))
    except ShapeError as error:
        raise Error(f"{opcode} {error.message}") from None


_EFFECTFUL: WeakKeyDictionary[Computation, bool] = WeakKeyDictionary()


def has_side_effect(instruction: Instruction) -> bool:
    """Whether an instruction, or anything that it calls, must run even if its value is unused.

    An unknown opcode is taken to have one.
    """
    opcode = OPCODES.get(instruction.opcode)
    if opcode is None or opcode.has_side_effect:
        return True
    if opcode.name == "custom-call" and attribute_text(instruction.attrs, "custom_call_has_side_effect") == "true":
        return instruction.attrs.target not in custom_calls.MARKERS
    return any(map(_is_effectful, instruction.attrs.called))


def _is_effectful(computation: Computation) -> bool:
    if computation not in _EFFECTFUL:
        # Callees come first, so that deep nesting needs no deep recursion.
        for each in Module("", computation).computations:
            if each not in _EFFECTFUL:
                _EFFECTFUL[each] = any(map(has_side_effect, each.instructions))
    return _EFFECTFUL[computation]
