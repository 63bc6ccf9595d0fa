"""Activations, and the other functions of one element."""

import math
from functools import partial

import numpy as np

from hlocc.frontend.layers.activations import clip, elu, gelu, hard_swish, leaky_relu
from hlocc.frontend.layers.arrays import broadcast_to
from hlocc.frontend.layers.indexing import take
from hlocc.frontend.tflite import gemmlowp
from hlocc.frontend.tflite.fixed_point import (
    from_parts,
    narrowed,
    shift_right,
    significand_and_exponent,
)
from hlocc.frontend.tflite.node import Node, Rule
from hlocc.ir.hlo.building.values import Value, where
from hlocc.ir.hlo.types import S16, S32
from hlocc.support.errors import Error

from .outputs import CLAMPS, Bounds, bounded, requantized, rescaling, stored
from .tables import Function, real_function, tabulated


def _opcode(opcode: str) -> Function:
    return lambda x: x.apply(opcode)


def _plain(function: Function) -> Rule:
    return Rule(lambda node: function(node.input()))


def _looked_up(function: Function) -> Rule:
    return Rule(lambda node: function(node.real()), partial(real_function, function=function))


def _clamp(bounds: Bounds) -> Rule:
    def quantized(node: Node) -> Value:
        return requantized(node.centred(), rescaling(node), node.output, bounds)

    return Rule(lambda node: bounded(node.input(), bounds), quantized)


def _rectified(node: Node, negative: Value, factor: float) -> Value:
    """The operand where it is not negative, and elsewhere a value whose scale is the operand's times `factor`."""
    x, above, below = node.centred(), rescaling(node).rectified(), rescaling(node, factor)
    return stored(where(x < 0, below(negative), above(x)), node.output)


def _quantized_leaky_relu(node: Node) -> Value:
    return _rectified(node, node.centred(), node.option("alpha"))


def _prelu(node: Node) -> Value:
    return leaky_relu(x := node.real(0), broadcast_to(node.real(1), x.dims))


def _quantized_prelu(node: Node) -> Value:
    x = node.centred(0)
    return _rectified(node, x * broadcast_to(node.centred(1), x.dims), float(node.spec(1).scale))


def _quantized_abs(node: Node) -> Value:
    return requantized(abs(node.centred()), rescaling(node), node.output)


def _gelu(node: Node) -> Function:
    return partial(gelu, approximate=node.option("approximate"))


def _quantized_log(node: Node) -> Value:
    least = float(node.output.scale * (node.output.limits[0] - node.output.zero_point))
    return real_function(node, lambda x: where(x > 0, x.apply("log"), least))


def _quantized_rsqrt(node: Node) -> Value:
    spec, output = node.spec(0), node.output
    if spec.type is S16:
        return real_function(node, lambda x: where(x > 0, 1 / x.apply("sqrt"), float(output.scale * 32767)))
    significand, exponent = significand_and_exponent(1 / float(np.sqrt(spec.scale) * output.scale))

    def function(stored_x: Value) -> Value:
        x = stored_x.convert(S32) - spec.zero_point
        root, places = gemmlowp.inverse_square_root(x)
        steps = from_parts(significand, exponent - 20)(gemmlowp.multiply(x.like(1), root, places + 20))
        return stored(where(x > 0, steps, 256), output)

    return tabulated(node.input(), function)


def _quantized_hard_swish(node: Node) -> Value:
    """x times a gate that runs from 0 at -3 to 1 at 3, both in 16 bits."""
    fine = node.spec(0).scale / 128
    to_output, output_places = significand_and_exponent(fine / node.output.scale)
    to_gate, gate_places = significand_and_exponent(fine / np.float32(3 / 32768))
    if output_places > 0:
        raise Error("its output's scale is too fine for its input's")

    def function(stored_x: Value) -> Value:
        x, up = (stored_x.convert(S32) - node.spec(0).zero_point) * 128, min(int(gate_places), 16)
        gate = gemmlowp.product(gemmlowp.saturating_shift(x, max(up - 1, 0), 16), int(narrowed(to_gate)), 16)
        gate = gemmlowp.saturating_shift(gate, 1, 16) if up > 0 else gemmlowp.rounding_shift(gate, -up)
        y = ((gate + 2**15) >> 1) * gemmlowp.product(x, int(narrowed(to_output)), 16) / 2**15
        return stored(gemmlowp.rounding_shift(y, -int(output_places)), node.output)

    return tabulated(node.input(), function)


def _sigmoid_table() -> list[int]:
    """logistic(k / 24) in 16 bits after the point, raised by half of what interpolating loses."""
    values = 65536 / (1 + np.exp(-np.arange(0, 256.5, 0.5) / 24))
    sag = values[1::2] - (values[:-1:2] + values[2::2]) / 2
    return [*map(round, values[:-3:2] + sag[:-1] / 2), 65535]


def _sigmoid_of_16_bits(node: Node, is_tanh: bool) -> Value:
    """The 16-bit logistic or tanh. Both interpolate in one table, as tanh(x) = 2 logistic(2x) - 1."""
    scale, point = float(node.spec(0).scale), 8 if is_tanh else 9
    power = round(math.log2(scale))
    if abs(math.log2(scale) - power) < 1e-3 and -12 <= power <= -12 + is_tanh:
        x = node.centred() * (3 << (12 + power))
    else:
        places = next((n for n in range(31) if scale * 3 * 4096 * 2**n > 32767 / 2), 31)
        x = shift_right(node.centred() * int(scale * 3 * 4096 * 2**places) + 2**places // 2, places)
    table, interval = np.array(_sigmoid_table()), (abs(x) >> point).min(255)
    base, slope = (take(x.constant(part), interval, 0) for part in (table, np.diff(table, append=table[-1])))
    y = (base << point) + slope * (abs(x) & (2**point - 1))
    if is_tanh:
        return shift_right(where(x < 0, 2**23 + 127 - y, y - 2**23 + 128), 8).convert(S16)
    y = where(interval < 255, y, 0x7FFF << 10)
    return clip(where(x < 0, 2**25 + 511 - y, y + 512) >> 10, 0, 32767).convert(S16)


def _sigmoid(opcode: str) -> Rule:
    def quantized(node: Node) -> Value:
        if node.spec(0).type is S16:
            return _sigmoid_of_16_bits(node, opcode == "tanh")
        return real_function(node, _opcode(opcode))

    return Rule(lambda node: node.real().apply(opcode), quantized)


_OPCODES = {
    "CEIL": "ceil", "COS": "cosine", "FLOOR": "floor", "LOGICAL_NOT": "not", "NEG": "negate",
    "ROUND": "round-nearest-even", "SIGN": "sign", "SIN": "sine", "SQRT": "sqrt",
    "COMPLEX_ABS": "abs", "IMAG": "imag", "REAL": "real",
}  # fmt: skip

RULES = {
    **{name: _plain(_opcode(opcode)) for name, opcode in _OPCODES.items()},
    **{name: _clamp(bounds) for name, bounds in CLAMPS.items()},
    "ABS": Rule(lambda node: abs(node.input()), _quantized_abs),
    "ELU": _looked_up(elu),
    "EXP": _looked_up(_opcode("exponential")),
    "GELU": Rule(lambda node: _gelu(node)(node.real()), lambda node: real_function(node, _gelu(node))),
    "HARD_SWISH": Rule(lambda node: hard_swish(node.real()), _quantized_hard_swish),
    "LEAKY_RELU": Rule(lambda node: leaky_relu(node.real(), node.option("alpha")), _quantized_leaky_relu),
    "LOG": Rule(lambda node: node.real().apply("log"), _quantized_log),
    "LOGISTIC": _sigmoid("logistic"),
    "PRELU": Rule(_prelu, _quantized_prelu),
    "RSQRT": Rule(lambda node: node.real().apply("rsqrt"), _quantized_rsqrt),
    "SQUARE": _plain(lambda x: x * x),
    "TANH": _sigmoid("tanh"),
}
