"""Elementwise operations on several tensors, which broadcast as in NumPy."""

import functools
import math
import operator
from collections.abc import Callable

from hlocc.frontend.layers.activations import clip
from hlocc.frontend.layers.arrays import aligned, along
from hlocc.frontend.tflite.fixed_point import rounding_twice, shift_right
from hlocc.frontend.tflite.gemmlowp import rounding_shift
from hlocc.frontend.tflite.node import Node, Rule, Translator, on_any_type
from hlocc.ir.hlo.building.values import Value, where
from hlocc.ir.hlo.types import S16
from hlocc.support.errors import Error

from .outputs import activated, fused_bounds, requantized, rescaling, stored

Binary = Callable[[Value, Value], Value]


def _plain(function: Binary) -> Translator:
    def translate(node: Node) -> Value:
        node.option("pot_scale_int16")  # It bears only on quantised operands.
        return activated(node, function(*aligned(node.input(0), node.input(1))))

    return translate


def _opcode(opcode: str) -> Translator:
    return _plain(lambda x, y: x.apply(opcode, y))


def _on_common_scale(node: Node, headroom: int) -> tuple[list[Value], float]:
    """Both operands, with `headroom` more bits, as steps of twice the larger of their scales; and that scale."""
    scales = [float(node.spec(position).scale) for position in (0, 1)]
    common = 2 * max(scales)
    operands = [rounding_twice(scales[position] / common)(node.centred(position) * 2**headroom) for position in (0, 1)]
    return aligned(*operands), common / 2**headroom


def _quantized_sum(function: Binary) -> Translator:
    def translate(node: Node) -> Value:
        is_wide, bounds = node.output.type is S16, fused_bounds(node)
        powers = [math.log2(spec.scale) for spec in (node.spec(0), node.spec(1), node.output)]
        if node.option("pot_scale_int16") and is_wide and all(abs(power - round(power)) < 1e-3 for power in powers):
            places = [round(powers[2]) - round(power) for power in powers[:2]]
            if min(places) != 0:
                raise Error("one input must have its output's scale, and the other none larger")
            shifted = [rounding_shift(node.centred(position), places[position]) for position in (0, 1)]
            return stored(function(*aligned(*shifted)), node.output, bounds)
        operands, scale = _on_common_scale(node, 15 if is_wide else 20)
        return requantized(function(*operands), rounding_twice(scale / float(node.output.scale)), node.output, bounds)

    return translate


def _quantized_product(node: Node) -> Value:
    x, y = aligned(node.centred(0), node.centred(1))
    return requantized(x * y, rescaling(node, float(node.spec(1).scale)), node.output, fused_bounds(node))


def _squared_difference(x: Value, y: Value) -> Value:
    return (difference := x - y) * difference


def _quantized_squared_difference(node: Node) -> Value:
    operands, scale = _on_common_scale(node, 0 if node.output.type is S16 else 7)
    multiplier = rounding_twice(scale * scale / float(node.output.scale))
    return requantized(_squared_difference(*operands), multiplier.rectified(), node.output)


def _comparison(direction: str) -> Rule:
    def compare(x: Value, y: Value) -> Value:
        return x.apply("compare", y, direction=direction)

    def quantized(node: Node) -> Value:
        return compare(*aligned(*(rounding_twice(node.spec(n).scale)(node.centred(n) * 256) for n in (0, 1))))

    return Rule(_plain(compare), quantized)


def _wraps(remainder: Value, divisor: Value) -> Value:
    """Whether a division that truncates and one that rounds down differ."""
    return remainder.ne(0) & (remainder < 0).ne(divisor < 0)


def _floor_divide(x: Value, y: Value) -> Value:
    if x.type.is_float:
        return (x / y).apply("floor")
    return x / y - _wraps(x.apply("remainder", y), y).convert(x.type)


def _floor_modulo(x: Value, y: Value) -> Value:
    remainder = x.apply("remainder", y)
    return where(_wraps(remainder, y), remainder + y, remainder)


def _right_shift(x: Value, places: Value) -> Value:
    places = clip(places, 0, x.type.bits - 1)
    return shift_right(x, places) if x.type.name.startswith("s") else x >> places


def _select(node: Node) -> Value:
    """Translates SELECT. A condition of one axis chooses whole items of the first."""
    condition, x, y = node.inputs()
    return where(along(condition, x, 0) if condition.rank == 1 else condition, x, y)


_DIRECTIONS = {
    "EQUAL": "EQ",
    "NOT_EQUAL": "NE",
    "LESS": "LT",
    "LESS_EQUAL": "LE",
    "GREATER": "GT",
    "GREATER_EQUAL": "GE",
}
_OPCODES = {
    "ATAN2": "atan2", "BITWISE_XOR": "xor", "DIV": "divide", "LOGICAL_AND": "and", "LOGICAL_OR": "or", "POW": "power",
}  # fmt: skip

RULES = {
    **{name: _comparison(direction) for name, direction in _DIRECTIONS.items()},
    **{name: Rule(_opcode(opcode)) for name, opcode in _OPCODES.items()},
    "ADD": Rule(_opcode("add"), _quantized_sum(operator.add)),
    "ADD_N": Rule(lambda node: functools.reduce(operator.add, node.inputs()[1:], node.input(0))),
    "FLOOR_DIV": Rule(_plain(_floor_divide)),
    "FLOOR_MOD": Rule(_plain(_floor_modulo)),
    "MAXIMUM": on_any_type(_opcode("maximum")),
    "MINIMUM": on_any_type(_opcode("minimum")),
    "MUL": Rule(_opcode("multiply"), _quantized_product),
    "RIGHT_SHIFT": Rule(_plain(_right_shift)),
    "SELECT": on_any_type(_select),
    "SELECT_V2": on_any_type(lambda node: where(*aligned(node.input(0), node.input(1), node.input(2)))),
    "SQUARED_DIFFERENCE": Rule(_plain(_squared_difference), _quantized_squared_difference),
    "SUB": Rule(_opcode("subtract"), _quantized_sum(operator.sub)),
}
