"""Rounds weights to 8 or 4 bits. On its own, this needs no samples, and leaves the activations as floats."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hlocc.frontend.layers.indexing import take
from hlocc.ir.hlo.attributes import IndexDims, Ints
from hlocc.ir.hlo.building.axes import other_axes
from hlocc.ir.hlo.building.values import Value
from hlocc.ir.hlo.module import Instruction, Module
from hlocc.ir.hlo.numbers import finfo
from hlocc.ir.hlo.types import BF16, F32, Array, ElementType, integer_type
from hlocc.passes.hlo.support.patterns import value_of

from .layers import Layer, relative_error, summed_axes
from .rewriting import map_instructions


@dataclass(frozen=True)
class Rounded:
    """Integers, and the scales that they share along `shared`. `dims` are those of the weights that they stand for."""

    steps: Array
    scales: Array
    shared: Ints
    dims: Ints
    turned: bool = False  # the weights are the transpose of that

    @property
    def values(self) -> Array:
        values = np.reshape(self.steps * self.scales, self.dims)
        return values.T if self.turned else values


def rounded(weights: Array, summed: Ints, bits: int = 8, group: int | None = None) -> Rounded:
    """Gives a scale to each channel; or to each `group` along the longest of the `summed` axes, if they divide it."""
    x, shared = weights.astype(np.float32), summed
    axis = max(summed, key=weights.shape.__getitem__, default=None)
    if group and axis is not None and x.shape[axis] % group == 0:
        x, shared = x.reshape(*x.shape[:axis], -1, group, *x.shape[axis + 1 :]), (axis + 1,)
    scales = abs(x).max(shared, keepdims=True) / 127 if bits == 8 else _scales_of_4_bits(x, shared, weights.dtype)
    return Rounded(_steps(x, scales, bits).astype(np.int8), scales, shared, weights.shape)


def _steps(x: Array, scales: Array, bits: int) -> Array:
    steps = np.divide(x, scales, out=np.zeros_like(x), where=abs(scales) >= np.finfo(np.float32).tiny)
    return np.asarray(np.rint(steps).clip(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1))


def _scales_of_4_bits(x: Array, shared: Ints, dtype: np.dtype[Any]) -> Array:
    """The 4-bit scales with the least error, among those that put the largest weight near -8, the longer end.

    None may round that weight up past the range of `dtype`.
    """
    low, high = x.min(shared, keepdims=True), x.max(shared, keepdims=True)
    peak = np.where(-low > high, low, high)
    ends = np.array([-7, -7.5, -8, -8.5, -9, -10, -12], np.float32)
    errors = [np.square(_steps(x, peak / end, 4) * (peak / end) - x).sum(shared, keepdims=True) for end in ends]
    largest = float(finfo(dtype).max)
    fits = [abs(peak.astype(np.float64) * _steps(peak, peak / end, 4) / end) <= largest for end in ends]
    return np.asarray(peak / ends[np.argmin(np.where(fits, errors, np.inf), axis=0)])


def with_narrow_weights(
    module: Module, layers: Sequence[Layer], bits: int, group: int | None
) -> tuple[Module, list[Layer]]:
    """Each layer's constant operand becomes integers times scales. So does a table whose rows are looked up."""
    element, reported = integer_type(bits, signed=True), []
    stored: dict[tuple[Instruction, Ints, bool], tuple[Rounded, Value, Value]] = {}
    replacements: dict[Instruction, dict[int, Instruction]] = {}

    def narrow(constant: Instruction, summed: Ints, *, turned: bool = False) -> tuple[Rounded, Value, Value]:
        if (key := (constant, summed, turned)) not in stored:
            weights = np.asarray(value_of(constant))
            found, origin = rounded(weights.T if turned else weights, summed, bits, group), Value.of(constant)
            steps, scales = found.steps.reshape(found.dims), found.scales.squeeze(found.shared)
            stored[key] = replace(found, turned=turned), origin.constant(steps, element), origin.constant(scales, F32)
        return stored[key]

    for layer in layers:
        i = layer.instruction
        side = next((side for side in (1, 0) if value_of(i.operands[side]) is not None), None)
        if side is None or layer.left_because:
            reported.append(replace(layer, left_because=layer.left_because or "neither operand is a constant"))
            continue
        weights = i.operands[side]
        # A matrix is stored with each output's weights in a row, which is how a product of a few rows reads it best.
        turned = i.opcode == "dot" and weights.array.rank == 2 and summed_axes(i, side) == (0,)
        found, steps, scales = narrow(weights, (1,) if turned else summed_axes(i, side), turned=turned)
        widened = _dequantized(steps, scales, found.steps.shape, found.shared, weights.array.type)
        replacements[i] = {side: (widened.transpose((1, 0)) if turned else widened).instruction}
        roundings = tuple((lambda _, found=found: found.values) if k == side else np.asarray for k in (0, 1))
        error = relative_error(found.values, np.asarray(value_of(weights), np.float32))
        reported.append(replace(layer, roundings=roundings, weight_error=error))

    def rule(old: Instruction, i: Instruction) -> Instruction:
        if _looks_up_rows(i):
            found, *tables = narrow(i.operands[0], (1,))
            steps, scales = (take(table, _row_numbers(i), 0) for table in tables)
            dims = (*steps.dims[:-1], *found.steps.shape[1:])
            return _dequantized(steps, scales, dims, (len(dims) - 1,), i.array.type).instruction
        new = replacements.get(old, {})
        return replace(i, operands=tuple(new.get(side, x) for side, x in enumerate(i.operands))) if new else i

    return map_instructions(module, rule), reported


def _dequantized(steps: Value, scales: Value, grouped: Ints, shared: Ints, element: ElementType) -> Value:
    # In a type with fewer bits of exponent than f32, a scale would lose its digits or vanish.
    wide = element if element is BF16 or element.bits >= 32 else F32
    factors = scales.convert(wide).broadcast(grouped, other_axes(len(grouped), shared))
    return (steps.convert(wide).reshape(grouped) * factors).reshape(steps.dims).convert(element)


def _looks_up_rows(i: Instruction) -> bool:
    """Whether it takes whole rows of a constant matrix of finite floats, as an embedding does."""
    table = value_of(i.operands[0]) if i.opcode == "gather" and i.array.type.is_float else None
    if table is None or table.ndim != 2 or i.attrs.sizes != (1, table.shape[1]) or not np.isfinite(table).all():
        return False
    return replace(i.attrs.indexing, index_vector_dim=0) == IndexDims((i.array.rank - 1,), (0,), (0,))


def _row_numbers(gather: Instruction) -> Value:
    return Value.of(gather).operands[1].reshape(gather.array.dims[:-1])
