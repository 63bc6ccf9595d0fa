"""Sums long runs of floats in blocks, and then sums the blocks, so that the error grows as a tree's does.

The hardware adds one term after another. Over n terms that loses up to n / 2 units in the last place, and a sum of
millions stops growing at all. This pass comes after all simplification, which would merge the levels again.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from hlocc.ir.hlo.attributes import DotDims
from hlocc.ir.hlo.building.functions import fold, repeat
from hlocc.ir.hlo.building.values import Value, replaced
from hlocc.ir.hlo.module import Computation, Instruction, Module
from hlocc.ir.hlo.reducers import plain_reducer, retyped, rounds
from hlocc.ir.hlo.shapes import ArrayShape
from hlocc.ir.hlo.types import F32, F64
from hlocc.targets.target import Target

from .desugar import desugar
from .desugar.core import accumulates, allowed, is_core
from .desugar.mapping import in_types_of
from .desugar.reductions.windows import reduce_by_halving
from .stream_weights import block_for_streaming
from .support.device import arithmetic_of, map_device_computations
from .support.patterns import is_splat
from .support.scope import transform

LONGEST_SUM, _SUM_BLOCK = 512, 128
"""The most terms that a reduction adds in a row, and about how many each block of a longer one has."""
LONGEST_CONTRACTION, _CONTRACTION_BLOCK = 8192, 512
"""The same for dots and convolutions, in which the engine's rows already add several terms at a time as a tree."""
_LONGEST_UNBLOCKED = 2048
"""The most terms that a window, or a scatter into one element, adds in f32."""


def split_sums(module: Module, target: Target) -> Module:
    def split(computation: Computation) -> Computation:
        while (changed := transform(computation, lambda i, scope: _in_blocks(i, target))) is not computation:
            computation = changed
        return computation

    instructions = (i for computation in module.computations for i in computation.instructions)
    # A pipeline adds in trees anyway.
    if target.architecture != "core" or not any(_in_blocks(i, target) for i in instructions):
        return module
    return desugar(map_device_computations(module, split), target)


def _in_blocks(i: Instruction, target: Target) -> Instruction | None:
    if i.opcode not in _RULES or not is_core(i) or allowed(i, target):
        return None
    blocked = _RULES[i.opcode](Value.of(i))
    return None if blocked is None else blocked.instruction


def _cut(sizes: Sequence[int], terms: int) -> tuple[int, int]:
    """Which of these axes to cut, and into blocks of what size, so that with the later axes a block has about `terms`.

    A size that divides the axis leaves no remainder, which would need launches of its own.
    """
    axis = max(k for k in range(len(sizes)) if math.prod(sizes[k:]) > 2 * terms)
    wanted = max(terms // math.prod(sizes[axis + 1 :]), 1)
    divisors = [n for n in range(-(-wanted // 8), 2 * wanted + 1) if not sizes[axis] % n and n < sizes[axis]]
    return axis, min(divisors, key=lambda n: abs(math.log(n / wanted)), default=wanted)


def _blocks(x: Value, axis: int, size: int) -> Value:
    """The whole blocks along an axis, which becomes two: the block, and the position in it."""
    count = x.dims[axis] // size
    return x.slice(axis, 0, count * size).reshape([*x.dims[:axis], count, size, *x.dims[axis + 1 :]])


def _remainder(x: Value, axis: int, size: int) -> Value:
    return x.slice(axis, x.dims[axis] // size * size, x.dims[axis])


def _shifted(axes: Sequence[int], cut: int) -> tuple[int, ...]:
    """The same axes after `_blocks`. The axis that was cut becomes the position in the block."""
    return tuple(axis + (axis >= cut) for axis in axes)


def _reduce(op: Value) -> Value | None:
    (x, *_, init), reducer, axes = op.operands, op.attrs.called[0], sorted(op.attrs.dimensions)
    sizes = [x.dims[axis] for axis in axes]
    if math.prod(sizes) <= LONGEST_SUM or not x.size or not any(rounds(reducer, y.type) for y in op.operands):
        return None
    if not plain_reducer(reducer):
        return reduce_by_halving(op)
    if reducer.root.opcode != "add":  # A product's relative error is the same in any order.
        return None
    number, size = _cut(sizes, _SUM_BLOCK)
    axis, inner = axes[number], axes[number:]
    # From +0 no sum gives -0, so the blocks may start there too, and share the total's kernel.
    zero = 0.0 if is_splat(init.instruction, 0) else -0.0
    partial = fold(_blocks(x, axis, size), _shifted(inner, axis), "add", zero)
    total = op.rebuilt([partial, init], op.shape, dimensions=(*axes[:number], axis))
    return total + fold(_remainder(x, axis, size), axes, "add", -0.0) if x.dims[axis] % size else total


def _in_double(op: Value, terms: int) -> Value | None:
    """Sums in f64 where blocks cannot be made: for overlapping windows, and for indices that come from data."""
    reducer = op.attrs.called[0]
    if terms <= _LONGEST_UNBLOCKED or not rounds(reducer, F32) or (wide := retyped(reducer, {F32: F64})) is reducer:
        return None
    return in_types_of(op, wide)


def _terms_in_block(op: Value, terms: int) -> int | None:
    """The terms in a contraction's block, or None if it needs none. Blocks grow to keep the partial sums small."""
    if terms <= LONGEST_CONTRACTION or not op.type.is_float or not op.size:
        return None
    balanced = op.size * terms // sum(x.size for x in op.operands)
    return min(max(balanced, _CONTRACTION_BLOCK), LONGEST_CONTRACTION // 2)


def _dot(op: Value) -> Value | None:
    """Splits a dot's sum into blocks, which become one more batch dimension."""
    (x, y), numbers, wide = op.operands, op.attrs.dot, arithmetic_of(op.instruction).sum_type
    pairs = sorted(zip(numbers.lhs_contracting, numbers.rhs_contracting, strict=True))
    sizes = [x.dims[left] for left, _ in pairs]
    if not (terms := _terms_in_block(op, math.prod(sizes))):
        return None
    number, size = _cut(sizes, terms)
    (left, right), (lefts, rights) = pairs[number], zip(*pairs, strict=True)
    size = block_for_streaming(op.instruction, (left, right), size)
    blocked = DotDims(
        _shifted(lefts[number:], left),
        _shifted(rights[number:], right),
        (left, *_shifted((*lefts[:number], *numbers.lhs_batch), left)),
        (right, *_shifted((*rights[:number], *numbers.rhs_batch), right)),
    )
    total = fold(_blocks(x, left, size).dot(_blocks(y, right, size), blocked, wide), range(number + 1), "add", 0)
    if x.dims[left] % size:
        total += _remainder(x, left, size).dot(_remainder(y, right, size), numbers, wide)
    return total.convert(op.type)


def _convolution(op: Value) -> Value | None:
    """Splits a convolution's sum into blocks, taken in a loop since they overlap in the image. Each may be recut."""
    (image, kernel), conv, window = op.operands, op.attrs.conv, list(op.attrs.window)
    assert conv
    length = math.prod(kernel.dims[axis] for axis in (conv.kernel_input, *conv.kernel_spatial))
    if not (terms := _terms_in_block(op, length)):
        return None
    # The features fill the engine's rows, so they stay whole where they can.
    whole = kernel.dims[conv.kernel_input] <= LONGEST_CONTRACTION // 2
    axis = max(conv.kernel_spatial, key=lambda axis: kernel.dims[axis]) if whole else conv.kernel_input
    size = max(kernel.dims[axis] * terms // length, 1)
    shape = ArrayShape(arithmetic_of(op.instruction).sum_type, op.dims)

    def some_features(image: Value, kernel: Value, start: Value, count: int) -> Value:
        feature, groups = conv.input_feature, op.attrs.feature_group_count
        taken = _blocks(image, feature, kernel.dims[axis]).window(feature + 1, start, count)
        taken = taken.reshape(replaced(image.dims, feature, groups * count))
        return op.rebuilt([taken, kernel.window(axis, start, count)], shape)

    def some_taps(image: Value, kernel: Value, start: Value, count: int) -> Value:
        span = (op.dims[conv.output_spatial[number]] - 1) * dim.stride + (count - 1) * dim.window_dilation + 1
        taps = kernel.window(axis, kernel.dims[axis] - count - start if dim.reversed else start, count)
        short = (*window[:number], replace(dim, size=count, pad_low=0, pad_high=0), *window[number + 1 :])
        return op.rebuilt([image.window(space, start * dim.window_dilation, span), taps], shape, window=short)

    part = some_features
    if axis != conv.kernel_input:
        number = conv.kernel_spatial.index(axis)
        part, dim, space = some_taps, window[number], conv.input_spatial[number]
        image = image.pad_axis(space, dim.pad_low, dim.pad_high)

    def step(block: Value, partial: Value, image: Value, kernel: Value) -> list[Value]:
        return [partial.updated(0, block, part(image, kernel, block * size, size))]

    count, rest = divmod(kernel.dims[axis], size)
    empty = op.constant(0, shape.type).broadcast([count, *op.dims])
    total = fold(repeat("blocks", count, [empty, image, kernel], step)[0], [0], "add", 0)
    return (total + part(image, kernel, op.constant(count * size), rest) if rest else total).convert(op.type)


_RULES: dict[str, Callable[[Value], Value | None]] = {
    "convolution": _convolution,
    "dot": _dot,
    "reduce": _reduce,
    "reduce-window": lambda op: _in_double(op, math.prod(dim.size for dim in op.attrs.window)),
    "scatter": lambda op: _in_double(op, op.operands[-1].dims[0] if accumulates(op.instruction) else 1),
}
