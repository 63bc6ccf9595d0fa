"""How an operator finishes: its fused activation, and for a quantised one the zero point and the clamp."""

import math

import numpy as np

from hlocc.frontend.layers.activations import clip
from hlocc.frontend.tflite.fixed_point import Multiplier, round_away, rounding_twice
from hlocc.frontend.tflite.graph import TensorSpec
from hlocc.frontend.tflite.node import Node
from hlocc.ir.hlo.building.values import Value
from hlocc.support.errors import Error

Bounds = tuple[float, float]

UNBOUNDED = (-math.inf, math.inf)
CLAMPS: dict[str, Bounds] = {"RELU": (0, math.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}


def fused_bounds(node: Node) -> Bounds:
    name = node.option("fused_activation_function") or "NONE"
    if name != "NONE" and name not in CLAMPS:
        raise Error(f"LiteRT does not apply the fused activation {name} here, so its meaning is unclear")
    return CLAMPS.get(name, UNBOUNDED)


def bounded(x: Value, bounds: Bounds) -> Value:
    low, high = bounds
    return x if bounds == UNBOUNDED else x.max(low) if high == math.inf else clip(x, low, high)


def activated(node: Node, x: Value) -> Value:
    return bounded(x, fused_bounds(node))


def quantized_bounds(spec: TensorSpec, bounds: Bounds) -> tuple[int, int]:
    reach = np.clip(np.array(bounds, np.float32) / spec.scale, -(2**20), 2**20)
    low, high = np.clip(round_away(reach) + spec.zero_point, *spec.limits)
    return int(low), int(high)


def stored(x: Value, spec: TensorSpec, bounds: Bounds = UNBOUNDED) -> Value:
    """A number of steps of the scale, as an element of a quantised tensor."""
    return clip(x + spec.zero_point if spec.zero_point else x, *quantized_bounds(spec, bounds)).convert(spec.type)


def rescaling(node: Node, factor: float = 1) -> Multiplier:
    """From the first operand's scale, times a factor, to the output's. LiteRT works it out in doubles."""
    return rounding_twice(float(node.spec(0).scale) * factor / float(node.output.scale))


def requantized(x: Value, multiplier: Multiplier, spec: TensorSpec, bounds: Bounds = UNBOUNDED) -> Value:
    """A wide integer, brought to the scale of a quantised tensor and stored as its element."""
    if quantized_bounds(spec, bounds)[0] >= spec.zero_point:
        multiplier = multiplier.rectified()
    return stored(multiplier(x), spec, bounds)
