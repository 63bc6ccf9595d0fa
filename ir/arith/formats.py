"""Floating-point formats, and the way between their bits and the form that arithmetic works on."""

from dataclasses import dataclass, field, replace
from decimal import Decimal
from enum import Enum, auto
from functools import cache

from hlocc.ir.hlo.numbers import finfo
from hlocc.ir.hlo.types import ElementType

from .blocks import maximum, minimum, normalize, shift_right, shift_right_sticky
from .precise import scaled
from .signal import Signal, Value, lift, mux

_SINGLE = 24
"""The precision of an f32."""


class Specials(Enum):
    """How a format encodes infinities and NaNs."""

    IEEE = auto()  # The top exponent holds the infinities and NaNs.
    ONES_NAN = auto()  # No infinity; all ones is NaN.
    ZERO_NAN = auto()  # No infinity; -0 is NaN.
    NONE = auto()


@dataclass(frozen=True)
class Format:
    exponent_bits: int
    fraction_bits: int
    bias: int
    specials: Specials

    @property
    def precision(self) -> int:
        return self.fraction_bits + 1

    @property
    def magnitude_bits(self) -> int:
        return self.exponent_bits + self.fraction_bits

    @property
    def flushes(self) -> bool:
        """Whether subnormals count as zero. XLA computes narrow types in f32, where f16's are normal."""
        return self.exponent_bits >= 8

    @property
    def largest(self) -> int:
        """The code of the largest finite number."""
        reserved = {Specials.IEEE: 1 << self.fraction_bits, Specials.ONES_NAN: 1}.get(self.specials, 0)
        return (1 << self.magnitude_bits) - 1 - reserved


@cache
def format_of(element: ElementType) -> Format:
    info = finfo(element.dtype)
    if element.bits < 8:
        specials = Specials.NONE
    elif element.name.endswith("fnuz"):
        specials = Specials.ZERO_NAN
    else:
        specials = Specials.ONES_NAN if "fn" in element.name else Specials.IEEE
    return Format(int(info.nexp), int(info.nmant), 1 - int(info.minexp), specials)


@dataclass(frozen=True, eq=False)
class Float:
    """±1.fraction × 2**(exponent - bias), with `precision - 1` bits of fraction and any exponent.

    The flags override that value: `nan` first, then `infinite`, then `zero`. The bias is carried along
    so that it costs one adder, at the end, or none.
    """

    sign: Signal
    exponent: Signal
    fraction: Signal
    precision: int
    bias: int = 0
    zero: Signal = field(default=lift(0))
    infinite: Signal = field(default=lift(0))
    nan: Signal = field(default=lift(0))

    @property
    def significand(self) -> Signal:
        return self.fraction + (1 << self.precision - 1)

    @property
    def power(self) -> Signal:
        return self.exponent - self.bias

    @property
    def order(self) -> Signal:
        """Sorts the unpacked numbers of one format by magnitude, from zero to NaN."""
        return (self.exponent << self.precision - 1) + self.fraction

    def at_least(self, power: int) -> Signal:
        """Whether the magnitude is 2**power or more, flags aside."""
        return self.exponent >= power + self.bias

    def resized(self, precision: int) -> "Float":
        """Truncated, or padded with zeros."""
        return replace(self, fraction=self.fraction << precision - self.precision, precision=precision)

    def fixed(self, whole: int, places: int) -> Signal:
        """The magnitude times 2**places, truncated. Garbage from 2**whole up, and if not finite."""
        if self.exponent.low - self.bias >= whole:
            return lift(0)
        top = min(whole - 1 + self.bias, self.exponent.high)
        distance = (top - self.exponent).within(0, top - self.exponent.low)
        aligned = self.significand << top - self.bias + places + 1 - self.precision
        return shift_right(aligned, distance + (self.zero << max(distance.width, aligned.width.bit_length())))

    def below_one(self, places: int) -> Signal:
        """`fixed`, held just short of 1 if it gets that far."""
        return mux(self.at_least(0) & ~self.zero, (1 << places) - 1, self.fixed(0, places))

    def rebiased(self, bias: int) -> "Float":
        return replace(self, exponent=self.exponent + (bias - self.bias), bias=bias)


ONE = Float(lift(0), lift(0), lift(0), 1)


def constant(value: Decimal, precision: int) -> Float:
    """A number from 1 to 2."""
    return from_fixed(lift(scaled(value, precision - 1)), precision - 1)


def from_near_one(value: Signal, places: int, exponent: Signal) -> Float:
    """value × 2**(exponent - places), for an approximation to a number from 1 to 2.

    If it strays a few units past either end, it borrows from or carries into the exponent, and is still
    as few units out. That saves normalising it.
    """
    return Float(lift(0), exponent + (value >> places), value[:places], places + 1, bias=1)


def from_fixed(magnitude: Signal, places: int, *, sign: Value = 0, scale: Value = 0, least: int | None = None) -> Float:
    """±magnitude × 2**(scale - places), exactly. `least` promises that the magnitude is 0 or at least that."""
    width = max(magnitude.width, 1)
    most = max(width - max(least or magnitude.low, 1).bit_length(), 0)
    bias = places - width + 1
    if most == 1:
        top = magnitude[width - 1]
        shifted, exponent, bias = mux(top, magnitude, magnitude << 1), top + scale, bias + 1
    else:
        shifted, count = normalize(magnitude, width, most)
        exponent = scale - count
    zero = lift(0) if magnitude.low else ~shifted[width - 1]
    return Float(lift(sign), exponent, shifted[: width - 1], width, bias, zero)


def alike(a: Float, b: Float) -> tuple[Float, Float]:
    """The same two numbers, with one precision and one bias."""
    precision, bias = max(a.precision, b.precision), a.bias if b.exponent.is_constant else b.bias
    return a.resized(precision).rebiased(bias), b.resized(precision).rebiased(bias)


def choose(condition: Signal, a: Float, b: Float) -> Float:
    """`mux` for floats."""
    a, b = alike(a, b)
    return Float(
        mux(condition, a.sign, b.sign),
        mux(condition, a.exponent, b.exponent),
        mux(condition, a.fraction, b.fraction),
        b.precision,
        b.bias,
        mux(condition, a.zero, b.zero),
        mux(condition, a.infinite, b.infinite),
        mux(condition, a.nan, b.nan),
    )


def unpack(bits: Signal, form: Format) -> Float:
    """Decodes a float's bits. `infinite` is set for an IEEE NaN as well."""
    magnitude, sign = bits[: form.magnitude_bits], bits[form.magnitude_bits]
    exponent, fraction = magnitude >> form.fraction_bits, magnitude[: form.fraction_bits]
    infinite = nan = lift(0)
    if form.specials is Specials.IEEE:
        infinite = exponent.equals((1 << form.exponent_bits) - 1)
        nan = infinite & fraction.any()
    elif form.specials is Specials.ONES_NAN:
        nan = magnitude > form.largest
    elif form.specials is Specials.ZERO_NAN:
        nan = sign & magnitude.equals(0)
    zero = exponent.equals(0)
    if not form.flushes:
        # The spare low bit makes zero's count larger than any other, so that it sorts first.
        shifted, count = normalize(((~zero << form.fraction_bits) + fraction) << 1, form.precision + 1)
        exponent, fraction, zero = (exponent | zero) - count, shifted[1 : form.precision], magnitude.equals(0)
    return Float(sign, exponent, fraction, form.precision, form.bias, zero, infinite, nan)


def rounds_up(x: Signal, places: int) -> Signal:
    """Whether `x >> places` needs 1 added to be the nearest integer, ties going to even."""
    return x[places - 1] & (x[: places - 1].any() | x[places]) if places > 0 else lift(0)


def _carries_as_single(x: Float) -> Signal:
    """Whether rounding to an f32's precision raises the exponent."""
    return x.resized(_SINGLE + 1).fraction.equals((1 << _SINGLE) - 1) if x.precision > _SINGLE else lift(0)


def pack(x: Float, form: Format) -> Signal:
    """Rounds to the nearest number of the format, ties to even."""
    exponent = x.rebiased(form.bias).exponent
    if form.flushes or exponent.low > 0:
        extra = x.precision - form.precision
        body = (exponent << form.fraction_bits) + (x.fraction >> extra) + rounds_up(x.significand, extra)
        # XLA flushes a narrow result while it is an f32, before it can round up to the least normal number.
        is_narrow = form.precision < _SINGLE
        zero = x.zero | (exponent + _carries_as_single(x) < 1 if is_narrow else body < 1 << form.fraction_bits)
    else:
        x = x.resized(max(x.precision, form.precision + 2))
        extra = x.precision - form.precision - 2
        kept = x.significand >> extra | x.significand[:extra].any()
        kept = shift_right_sticky(kept, minimum(maximum(1 - exponent, 0), form.precision + 2))
        body = (maximum(exponent - 1, 0) << form.fraction_bits) + (kept >> 2) + rounds_up(kept, 2)
        zero = x.zero
    infinite = x.infinite | ~x.zero & (body > form.largest)
    return _encode(x.sign, body[: form.magnitude_bits], zero, infinite, x.nan, form)


def _encode(sign: Signal, body: Signal, zero: Signal, infinite: Signal, nan: Signal, form: Format) -> Signal:
    """A float's bits. A format with no infinity uses NaN for it, and one with no NaN either its largest number."""
    top, beyond = 1 << form.magnitude_bits, infinite | nan
    if form.specials is Specials.IEEE:
        ones = (1 << form.exponent_bits) - 1
        exponent = mux(beyond, ones, mux(zero, 0, body >> form.fraction_bits))
        fraction = mux(beyond | zero, 0, body[: form.fraction_bits]) | nan << form.fraction_bits - 1
        return (sign & ~nan) * top + (exponent << form.fraction_bits) + fraction
    body = mux(zero, 0, body)
    if form.specials is Specials.ONES_NAN:
        return sign * top + mux(beyond, top - 1, body)
    if form.specials is Specials.ZERO_NAN:
        return mux(beyond, top, (sign & body.any()) * top + body)
    return mux(nan, top, sign * top + mux(infinite, top - 1, body))
