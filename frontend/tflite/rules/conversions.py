"""Changes of type and of quantisation, and the Fourier transform, which gives complex numbers."""

import numpy as np

from hlocc.frontend.layers.activations import clip
from hlocc.frontend.layers.arrays import along, pad
from hlocc.frontend.tflite.fixed_point import round_away
from hlocc.frontend.tflite.graph import TensorSpec
from hlocc.frontend.tflite.node import Node, Rule, on_any_type
from hlocc.ir.hlo.building.values import Value
from hlocc.ir.hlo.shapes import ArrayShape
from hlocc.ir.hlo.types import F32, S32
from hlocc.support.errors import Error

from .outputs import requantized, rescaling


def _parameters(spec: TensorSpec, x: Value) -> tuple[Value, Value]:
    """The scale and the zero point of each element."""
    if not spec.scales.size:
        raise Error(f"the tensor {spec.name!r} has no scale")
    zero_points = spec.zero_points if spec.zero_points.any() else 0
    return along(x.constant(spec.scales, F32), x, spec.axis), along(x.constant(zero_points), x, spec.axis)


def _quantize(node: Node) -> Value:
    x, output = node.real(), node.output
    scale, zero_point = _parameters(output, x)
    steps = (x / scale).apply("round-nearest-afz") + zero_point.convert(F32)
    return clip(steps, *output.limits).convert(output.type)


def _requantize(node: Node) -> Value:
    return requantized(node.centred(), rescaling(node), node.output)


def dequantized(x: Value, spec: TensorSpec) -> Value:
    scale, zero_point = _parameters(spec, x)
    return (x.convert(S32) - zero_point).convert(F32) * scale


def _fake_quantize(node: Node) -> Value:
    """Rounds floats to a grid whose ends are moved so that zero lies on it."""
    low, high, steps = np.float32(node.option("min")), np.float32(node.option("max")), node.option("num_bits")
    if not (low <= 0 <= high and low < high and 2 <= steps <= 16):
        raise Error("its range must hold zero, in 2 to 16 bits")
    scale = (high - low) / (2**steps - 1)
    zero_point = round_away(np.clip(-low / scale, 0, 2**steps - 1))
    first, last = float(-zero_point * scale), float((2**steps - 1 - zero_point) * scale)
    return ((clip(node.real(), first, last) - first) * float(1 / scale)).apply("round-nearest-afz") * float(
        scale
    ) + first


def _cast(node: Node) -> Value:
    for option in ("in_data_type", "out_data_type"):  # LiteRT goes by the tensors' types.
        node.option(option)
    x, element = node.input(), node.output.type
    return (x if element.is_complex else x.real).convert(element)


def _bitcast(node: Node) -> Value:
    x, element = node.input(), node.output.type
    parts = x.type.bits // element.bits
    dims = x.dims[:-1] if not parts else x.dims if parts == 1 else (*x.dims, parts)
    return x.make("bitcast-convert", x, shape=ArrayShape(element, dims))


def _real_fft(node: Node) -> Value:
    x, lengths = node.real(), node.ints(1)
    edges = [(0, length - size) for length, size in zip(lengths, x.dims[-2:], strict=True)]
    return x.make("fft", pad(x, [(0, 0)] * (x.rank - 2) + edges), kind="RFFT", sizes=lengths)


RULES = {
    "BITCAST": Rule(_bitcast),
    "CAST": on_any_type(_cast),
    "DENSIFY": on_any_type(Node.input),
    "DEQUANTIZE": Rule(lambda node: node.real().convert(F32), lambda node: dequantized(node.input(), node.spec(0))),
    "FAKE_QUANT": Rule(_fake_quantize),
    "QUANTIZE": Rule(_quantize, _requantize),
    "RFFT2D": Rule(_real_fft),
}
