"""Other forms of core operations, for a target that forbids them. Each is tried in turn.

A form gives the same result, up to the order of a sum or a function's stated accuracy. It may itself use
forbidden operations, for which substitutes are then sought.
"""

import itertools
import math
from collections.abc import Callable

from hlocc.ir.hlo.attributes import DotDims, WindowDim
from hlocc.ir.hlo.building.axes import other_axes
from hlocc.ir.hlo.building.functions import fold
from hlocc.ir.hlo.building.values import Expander, Value, where
from hlocc.ir.hlo.ranges import Range
from hlocc.ir.hlo.types import F8E8M0FNU, F32, Kind

from .reductions.windows import MOST_TAPS, reduce_by_halving, reduce_window_by_taps, window_padding, window_taps

_INTEGER = (Kind.SIGNED, Kind.UNSIGNED)
_FLOAT = (Kind.FLOAT,)
_NUMBER = (*_INTEGER, Kind.FLOAT)
_BITS = (*_INTEGER, Kind.PRED)
_PRED = (Kind.PRED,)


def _for(kinds: tuple[Kind, ...], formula: Callable[..., Value]) -> Expander:
    """The formulas need zeros and signs, which f8e8m0fnu lacks."""

    def expand(op: Value) -> Value | None:
        element = op.operands[-1].type
        return formula(*op.operands) if element.kind in kinds and element is not F8E8M0FNU else None

    return expand


def _all_ones(x: Value) -> int:
    return -1 if x.type.kind is Kind.SIGNED else Range.of_type(x.type).high


def _extreme(direction: str) -> Expander:
    """Expands a maximum or a minimum to selects. NaN wins from either side, and −0 is below +0."""

    def choose(op: Value) -> Value:
        x, y = op.operands
        if not op.type.is_float:
            return where(x.apply("compare", y, direction=direction), x, y)
        ordered = where(x.apply("compare", y, direction=direction, comparison="TOTALORDER"), x, y)
        return where(x.is_nan(), x, where(y.is_nan(), y, ordered))

    return choose


def _wide(x: Value, op: Value) -> Value:
    """`x` in the type in which the contraction `op` sums."""
    return x.convert(F32 if op.type.is_float and op.type.bits < F32.bits else op.type)


def _dot_by_reduce(op: Value) -> Value:
    (x, y), numbers = op.operands, op.attrs.dot
    dims = [*op.dims, *(x.dims[axis] for axis in numbers.lhs_contracting)]
    summed = range(op.rank, len(dims))

    def spread(value: Value, batch: tuple[int, ...], contracting: tuple[int, ...], first_free: int) -> Value:
        free = other_axes(value.rank, batch + contracting)
        axes = [*range(len(batch)), *range(first_free, first_free + len(free)), *summed]
        return _wide(value, op).transpose([*batch, *free, *contracting]).broadcast(dims, axes)

    lhs = spread(x, numbers.lhs_batch, numbers.lhs_contracting, len(numbers.lhs_batch))
    rhs = spread(y, numbers.rhs_batch, numbers.rhs_contracting, x.rank - len(summed))
    return fold(lhs * rhs, summed, "add", 0).convert(op.type)


def _convolution_by_dots(op: Value) -> Value | None:
    """One dot for each position in the window, with the feature groups as its batch."""
    (image, kernel), conv, window = op.operands, op.attrs.conv, op.attrs.window
    assert conv
    if math.prod(dim.size for dim in window) > MOST_TAPS or not op.size:
        return None
    groups, features = op.attrs.feature_group_count, kernel.dims[conv.kernel_input]
    order = [conv.output_batch, conv.output_feature, *conv.output_spatial]
    batch, outputs, *spatial = (op.dims[axis] for axis in order)
    whole = [WindowDim(), WindowDim(), *window]
    image = image.transpose([conv.input_batch, conv.input_feature, *conv.input_spatial]).pad(window_padding(whole))
    kernel = kernel.transpose([*conv.kernel_spatial, conv.kernel_input, conv.kernel_output])
    total = None
    for offsets in itertools.product(*(range(dim.size) for dim in window)):
        taps = window_taps(image, whole, (0, 0, *offsets), [*image.dims[:2], *spatial])
        weights = kernel
        for offset, dim in zip(offsets, window, strict=True):
            weights = weights.at(0, dim.size - 1 - offset if dim.reversed else offset)
        term = weights.reshape([features, groups, outputs // groups]).dot(
            taps.reshape([batch, groups, features, *spatial]),
            DotDims((0,), (2,), (1,), (1,)),
            _wide(op, op).type,
        )
        total = term if total is None else total + term
    assert total is not None
    result = total.reshape([outputs, batch, *spatial]).move_axis(0, 1)
    return result.transpose([order.index(axis) for axis in range(op.rank)]).convert(op.type)


SUBSTITUTES: dict[str, tuple[Expander, ...]] = {
    "abs": (
        _for((Kind.UNSIGNED,), lambda x: x),
        _for(_NUMBER, lambda x: x.max(-x)),
        _for(_NUMBER, lambda x: where(x <= 0, 0 - x, x)),
    ),
    "add": (_for(_NUMBER, lambda x, y: x - -y),),
    "and": (_for(_BITS, lambda x, y: ~(~x | ~y)), _for(_PRED, lambda x, y: where(x, y, x))),
    "ceil": (_for(_FLOAT, lambda x: -(-x).apply("floor")),),
    "clamp": (_for((*_NUMBER, Kind.PRED), lambda low, x, high: x.max(low).min(high)),),
    "convolution": (_convolution_by_dots,),
    "dot": (_dot_by_reduce,),
    "floor": (_for(_FLOAT, lambda x: -(-x).apply("ceil")),),
    "is-finite": (_for(_FLOAT, lambda x: ~(x - x).is_nan()),),
    "logistic": (_for(_FLOAT, lambda x: 1 / ((-x).apply("exponential") + 1)),),
    "maximum": (
        _extreme("GT"),
        _for(_FLOAT, lambda x, y: -(-x).min(-y)),
        _for(_BITS, lambda x, y: ~(~x).min(~y)),
    ),
    "minimum": (
        _extreme("LT"),
        _for(_FLOAT, lambda x, y: -(-x).max(-y)),
        _for(_BITS, lambda x, y: ~(~x).max(~y)),
    ),
    "negate": (
        _for(_NUMBER, lambda x: -0.0 - x),
        _for(_FLOAT, lambda x: x * -1),
        _for(_INTEGER, lambda x: ~x + 1),
    ),
    "not": (
        _for(_BITS, lambda x: x ^ _all_ones(x)),
        _for(_INTEGER, lambda x: _all_ones(x) - x),
        _for(_PRED, lambda x: x.eq(False)),
    ),
    "or": (_for(_BITS, lambda x, y: ~(~x & ~y)), _for(_PRED, lambda x, y: where(x, x, y))),
    "reduce": (reduce_by_halving,),
    "reduce-window": (reduce_window_by_taps,),
    "remainder": (_for(_INTEGER, lambda x, y: x - x / y * y),),
    "rsqrt": (_for(_FLOAT, lambda x: 1 / x.apply("sqrt")),),
    "sign": (_for(_NUMBER, lambda x: where(x > 0, 1, where(x < 0, -1, x))),),
    "subtract": (_for(_NUMBER, lambda x, y: x + -y),),
    "xor": (_for(_BITS, lambda x, y: (x | y) & ~(x & y)), _for(_PRED, lambda x, y: x.ne(y))),
}
