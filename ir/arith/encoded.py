"""The float ops that work on the bits as they are stored, and conversions to and from integers."""

from dataclasses import replace

from . import blocks
from .formats import ONE, Float, Format, Specials, from_fixed, pack, rounds_up, unpack
from .signal import Signal, lift, mux


def with_sign(x: Signal, sign: Signal, form: Format) -> Signal:
    magnitude = x[: form.magnitude_bits]
    if form.specials is Specials.ZERO_NAN:
        sign = mux(magnitude.any(), sign, x[form.magnitude_bits])
    return (sign << form.magnitude_bits) + magnitude


def absolute(x: Signal, form: Format) -> Signal:
    return with_sign(x, lift(0), form)


def negate(x: Signal, form: Format) -> Signal:
    return with_sign(x, ~x[form.magnitude_bits], form)


def sign(x: Float) -> Float:
    return replace(ONE, sign=x.sign, zero=x.zero, nan=x.nan)


def is_finite(x: Signal, form: Format) -> Signal:
    value = unpack(x, form)
    return ~value.infinite if form.specials is Specials.IEEE else ~value.nan


def total_order(x: Signal, form: Format) -> Signal:
    """An integer that sorts as -NaN < -inf < -0 < +0 < inf < NaN."""
    magnitude, negative = x[: form.magnitude_bits], x[form.magnitude_bits]
    if form.specials is Specials.ZERO_NAN:  # Its NaN has the code of -0, and wraps round to come first.
        magnitude = (magnitude - negative)[: form.magnitude_bits]
    return magnitude ^ -negative


def _precedes(a: Signal, b: Signal, form: Format) -> Signal:
    """Whether `a` is below `b` in the total order. Where they are the same, either answer may come."""
    sign_a, sign_b = a[form.magnitude_bits], b[form.magnitude_bits]
    return mux(sign_a ^ sign_b, sign_a, (a[: form.magnitude_bits] < b[: form.magnitude_bits]) ^ sign_a)


def compare(a: Signal, b: Signal, direction: str, form: Format) -> Signal:
    x, y = unpack(a, form), unpack(b, form)
    ordered, same = ~(x.nan | y.nan), a.equals(b) | x.zero & y.zero
    if direction in ("EQ", "NE"):
        return ordered & same ^ (direction == "NE")
    below = _precedes(a, b, form) ^ (direction in ("GT", "GE"))
    return ordered & (below | same if direction in ("LE", "GE") else below & ~same)


def extreme(a: Signal, b: Signal, form: Format, *, largest: bool) -> Signal:
    """The maximum or minimum, with -0 below +0. A NaN on either side is the result."""
    first = unpack(a, form).nan | ~unpack(b, form).nan & (_precedes(a, b, form) ^ largest)
    if not form.flushes:
        return mux(first, a, b)
    result = mux(first, a, b)
    zero = mux(first, unpack(a, form).zero, unpack(b, form).zero)
    return (result >> form.fraction_bits << form.fraction_bits) + mux(zero, 0, result[: form.fraction_bits])


def convert(x: Signal, source: Format, target: Format) -> Signal:
    if source == target:
        return x
    same_range = replace(source, fraction_bits=target.fraction_bits) == target
    if not same_range or source.specials is not Specials.IEEE:
        return pack(unpack(x, source), target)
    # Only the fraction's length changes. Subnormals survive, and a carry into the exponent is right.
    extra = source.fraction_bits - target.fraction_bits
    if extra <= 0:
        return x << -extra
    rounded = ((x >> extra) + rounds_up(x, extra))[: target.magnitude_bits + 1]
    return mux(unpack(x, source).nan, x >> extra | 1 << target.fraction_bits - 1, rounded)


def scale_to_single(x: Signal) -> Signal:
    """f8e8m0fnu to f32. It is an f32's exponent, except that 0 stands for 2**-127 and all ones for NaN."""
    return (x << 23) + ((x.equals(0) | x.equals(255)) << 22)


def to_scale(x: Signal, form: Format) -> Signal:
    """f32 or f64 to f8e8m0fnu. Zero, negative numbers and overflows give NaN.

    Ties go up, and so, as in XLA, does all that is above the least value.
    """
    half, least = form.fraction_bits - 1, form.bias - 127
    exponent = x[half + 1 : form.magnitude_bits]
    up = x[half] | exponent.equals(least) & x[:half].any() if least else x[half] & ~x.equals(1 << half)
    code = exponent + up - least
    zero = x.equals(0) if form.bias == 127 else unpack(x, form).zero
    return mux(x[form.magnitude_bits] | zero | (code > 255), 255, blocks.maximum(code, 0)[:8])


def from_integer(x: Signal, form: Format) -> Signal:
    return pack(from_fixed(blocks.absolute(x), 0, sign=x.negative), form)


def to_integer(x: Float, bits: int, *, signed: bool) -> Signal:
    """Truncates and saturates. NaN gives 0."""
    whole = bits - signed
    value, limit = x.fixed(whole, 0), lift((1 << whole) - 1)
    if signed:
        value, limit = blocks.negate_if(x.sign, value), limit ^ -x.sign
    result = mux(x.infinite | x.at_least(whole), limit, value)
    return mux(x.nan | (0 if signed else x.sign), 0, result)


def round_to_integer(x: Float, opcode: str) -> Float:
    """floor, ceil, round-nearest-afz or round-nearest-even."""
    places = x.precision - 1
    whole = blocks.minimum(blocks.maximum(x.power, 0), places)
    fractional = blocks.shift_right((1 << places) - 1, whole)
    small = ~x.at_least(0)
    if opcode in ("floor", "ceil"):
        small_to_one = x.sign ^ (opcode == "ceil")
        addend = mux(small_to_one, fractional, 0)
    elif opcode == "round-nearest-afz":
        small_to_one = x.at_least(-1)
        addend = fractional ^ fractional >> 1
    else:
        small_to_one = x.at_least(-1) & x.fraction.any()
        unit = ((fractional << 1) + 1) ^ fractional
        addend = (fractional >> 1) + ((x.significand & unit).any() & fractional[0])
    total = x.fraction + addend
    return replace(
        x,
        exponent=mux(small, x.bias, x.exponent + total[places]),
        fraction=mux(small, 0, total[:places] & (fractional ^ -1)),
        zero=x.zero | small & ~small_to_one,
    )


def reduce_precision(x: Signal, form: Format, exponent_bits: int, fraction_bits: int) -> Signal:
    """Rounds an IEEE number to fewer bits in place. What would be subnormal with them becomes zero."""
    magnitude = x[: form.magnitude_bits]
    extra = max(form.fraction_bits - fraction_bits, 0)
    magnitude = (((magnitude >> extra) + rounds_up(magnitude, extra)) << extra)[: form.magnitude_bits]
    if exponent_bits < form.exponent_bits:
        reach, exponent = (1 << exponent_bits - 1) - 1, magnitude >> form.fraction_bits
        magnitude = mux(exponent <= form.bias - reach, 0, magnitude)
        magnitude = mux(exponent > form.bias + reach, form.largest + 1, magnitude)
    return mux(unpack(x, form).nan, x, (x[form.magnitude_bits] << form.magnitude_bits) + magnitude)
