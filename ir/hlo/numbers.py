"""XLA's number formats in NumPy: widening, rounding, flushing and conversion."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from .types import BF16, F4E2M1FN, F8E8M0FNU, F32, F64, PRED, Array, ElementType, Kind, component_type, type_of

# NumPy's own know nothing of the narrow types.
finfo: Callable[[np.dtype[Any]], Any] = ml_dtypes.finfo
iinfo: Callable[[np.dtype[Any]], Any] = ml_dtypes.iinfo

_SMALLEST_NORMAL = {np.dtype(t): np.finfo(t).smallest_normal for t in (np.float32, np.float64)}
_FLUSHED_BELOW = 2.0**-126 * (1 - 2.0**-25)
"""What is less stays subnormal when it is rounded to 24 bits. NumPy would round it to fewer, and so perhaps up."""


def flush(x: Array) -> Array:
    """Replaces f32 and f64 subnormals, in complex numbers too, by zeros of the same sign."""
    if x.dtype.kind == "c":
        return make_complex(flush(x.real), flush(x.imag))
    smallest = _SMALLEST_NORMAL.get(x.dtype)
    if smallest is None:
        return x
    small = np.abs(x) < smallest
    return np.asarray(x * ~small) if np.count_nonzero(small) else x


def make_complex(real: Array, imag: Array) -> Array:
    """A complex array from its parts. Unlike `real + 1j * imag`, an infinite part does not turn the other to NaN."""
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), np.result_type(real, np.complex64))
    result.real, result.imag = real, imag
    return result


def native(x: Array) -> Array:
    """The same numbers in a type that NumPy computes with: narrow floats in f32, narrow integers in bytes."""
    element = type_of(x.dtype)
    if element.is_float and element.bits < 32:
        return x.astype(np.float32)
    if element.is_integer and element.bits < 8:
        return x.astype(np.int8 if element.kind is Kind.SIGNED else np.uint8)
    return x


def operand(x: Array) -> Array:
    """An array as arithmetic reads it: in a type that NumPy computes with, and with subnormals flushed."""
    return flush(native(x))


def precise(x: Array) -> Array:
    """An array as `operand` gives it, but with floats in double precision."""
    x = operand(x)
    return x.astype(np.promote_types(x.dtype, np.float64), copy=False) if x.dtype.kind in "fc" else x


def rounded(x: Array, element: ElementType) -> Array:
    """The result of arithmetic, in its type. Integers wrap; narrow floats are rounded from f32."""
    x = np.asarray(x)
    if x.dtype == np.float64 and element.is_float and element is not F64:
        x = np.asarray(x * ~(np.abs(x) < _FLUSHED_BELOW))
    if element.is_float and element.bits < 32:
        return flush(x.astype(np.float32, copy=False)).astype(element.dtype)
    return flush(x.astype(element.dtype, copy=False))


def to_bits(x: Array) -> Array:
    """The encoding of each element, as an unsigned integer."""
    element = type_of(x.dtype)
    bits = x.view(f"u{element.bytes}")
    return np.asarray(bits & (2**element.bits - 1)) if element.bits < 8 else bits


def from_bits(bits: Array, element: ElementType) -> Array:
    if element.bits < 8:
        bits = bits & (2**element.bits - 1)
    return np.asarray(bits).astype(f"u{element.bytes}", copy=False).view(element.dtype)


def total_order_key(x: Array) -> Array:
    """Integers in the order -NaN, -inf, -0, +0, inf, NaN. Other types are their own keys."""
    element = type_of(x.dtype)
    if not element.is_float:
        return native(x)
    if element.name.endswith("fnuz"):  # whose NaN has the code of -0, and widens to -NaN
        return total_order_key(native(x))
    bits: Array = to_bits(x).astype(np.int64)
    if float(finfo(x.dtype).min) > 0:  # no sign bit
        return bits
    magnitude: Array = bits & (2 ** (element.bits - 1) - 1)
    return np.where(bits == magnitude, magnitude, ~magnitude)


def convert(x: Array, element: ElementType) -> Array:
    """XLA's `convert`."""
    source = type_of(x.dtype)
    if source is element:
        return x
    if element is PRED:
        return np.asarray(operand(x) != 0)
    if element.is_complex:
        part = component_type(element)
        imag = convert(x.imag, part) if source.is_complex else np.zeros((), part.dtype)
        return make_complex(convert(x.real if source.is_complex else x, part), imag)
    if source.is_complex:
        return convert(x.real, element)
    x = native(x)
    if element is F4E2M1FN:  # which has no NaN
        x = np.where(np.isnan(x), -0.0, x)
    if element is F8E8M0FNU and x.dtype == np.float32:  # XLA rounds up all that is above its least value.
        x = np.where((x > 2.0**-127) & (x < 2.0**-126), np.float32(2.0**-126), x)
    if element.is_integer:
        return _saturate(x, element) if source.is_float else x.astype(element.dtype)
    if F64 in (source, element):
        x = flush(x)
        if element in (F32, BF16):
            return rounded(x, element)
        if element.bits < 32:
            x = _round_to_odd(x)
    elif element.bits < 32:
        x = x.astype(np.float32, copy=False)
    return x.astype(element.dtype)


def _round_to_odd(x: Array) -> Array:
    """f64 to f32, with the last bit set if any were lost, so that rounding again is rounding once."""
    near = x.astype(np.float32)
    towards_zero = np.where(np.abs(near) > np.abs(x), np.nextafter(near, np.float32(0)), near)
    return np.asarray(towards_zero.view(np.uint32) | (np.isfinite(x) & (near != x))).view(np.float32)


def _saturate(x: Array, element: ElementType) -> Array:
    limits = iinfo(element.dtype)
    carrier = np.int64 if element.kind is Kind.SIGNED else np.uint64
    x = np.trunc(x.astype(np.float64))
    high, low = x >= float(limits.max + 1), x < float(limits.min)
    inside = np.where(high | low | np.isnan(x), 0, x).astype(carrier)
    result = np.where(high, carrier(limits.max), np.where(low, carrier(limits.min), inside))
    return result.astype(element.dtype)


def as_index(x: Array) -> Array:
    """Indices in int64, cut to a range that no array reaches and no sum overflows."""
    x = native(x)
    if x.dtype == np.uint64:
        x = np.minimum(x, np.uint64(2**48))
    return np.asarray(np.clip(x.astype(np.int64), -(2**48), 2**48))
