// The element types that C++ lacks. They only store numbers: arithmetic is done in f32, s8 or u8, as XLA does it.
#pragma once

#include "hlocc_operators.h"

namespace hlocc {

template <class Wide, int BITS> struct NarrowInteger {
  u8 code = 0;

  NarrowInteger() = default;
  explicit NarrowInteger(Wide x) : code(x & low_bits(BITS)) {}
  explicit operator Wide() const { return Wide(Wide(code << (8 - BITS)) >> (8 - BITS)); }
};

template <class Wide, int BITS> struct Encoding<NarrowInteger<Wide, BITS>> {
  static u8 encode(NarrowInteger<Wide, BITS> x) { return x.code; }
  static NarrowInteger<Wide, BITS> decode(u8 bits) { return NarrowInteger<Wide, BITS>(Wide(bits)); }
};

// How a format spends its codes on what is no finite number.
enum class Specials {
  IEEE,      // The top exponent holds the infinities and NaNs.
  ONES_NAN,  // No infinity; all ones is NaN.
  ZERO_NAN,  // No infinity; -0 is NaN.
  NONE,
};

template <int EXPONENT, int FRACTION, int BIAS, Specials SPECIALS> struct NarrowFloat {
  static constexpr u32 SIGN = 1 << (EXPONENT + FRACTION);
  static constexpr u32 RESERVED = SPECIALS == Specials::IEEE ? 1 << FRACTION : SPECIALS == Specials::ONES_NAN;
  static constexpr u32 LARGEST = SIGN - 1 - RESERVED;
  typename Unsigned<(EXPONENT + FRACTION) / 8 + 1>::Type code = 0;

  NarrowFloat() = default;
  explicit NarrowFloat(f32 x) : code(rounded(x)) {}
  explicit NarrowFloat(f64 x) : code(rounded(x)) {}

  explicit operator f32() const {
#pragma HLS INLINE
    if (EXPONENT == 8) return from_bits<f32>(u32(code) << (23 - FRACTION));
    const u32 magnitude = code % SIGN, sign = u32(code / SIGN) << 31;
    if (SPECIALS == Specials::ZERO_NAN && code == SIGN) return from_bits<f32>(0xffc00000);
    if (SPECIALS == Specials::IEEE && magnitude == LARGEST + 1) return from_bits<f32>(sign | 0x7f800000);
    if (magnitude > LARGEST) return from_bits<f32>(sign | 0x7fc00000);
    // A subnormal is shifted until its leading bit stands for the least exponent.
    const u32 shift = magnitude >> FRACTION ? 0 : count_leading_zeros<FRACTION>(magnitude) + 1;
    const u32 wide = (magnitude << shift << (23 - FRACTION)) + ((127 - BIAS - shift) << 23);
    return from_bits<f32>(sign | (magnitude ? wide : 0));
  }

 private:
  template <class T> static u32 rounded(T x) {
#pragma HLS INLINE
    constexpr int WIDE_EXPONENT = Encoding<T>::EXPONENT_BITS, WIDE_FRACTION = Encoding<T>::FRACTION_BITS;
    const u64 bits = to_bits(x);
    const u32 sign = bits >> (WIDE_EXPONENT + WIDE_FRACTION) ? SIGN : 0;
    const int field = bits >> WIDE_FRACTION & low_bits(WIDE_EXPONENT);
    const u64 significand = (bits & low_bits(WIDE_FRACTION)) | u64(field != 0) << WIDE_FRACTION;
    const int exponent = maximum(field, 1) - int(low_bits(WIDE_EXPONENT - 1)) + BIAS;
    const int lost = minimum(WIDE_FRACTION - FRACTION + maximum(1 - exponent, 0), WIDE_FRACTION + 2);
    const u32 magnitude = (maximum(exponent - 1, 0) << FRACTION) + u32(round_off(significand, lost));

    if (x != x && SPECIALS == Specials::IEEE) return sign | (LARGEST + 1) | 1 << (FRACTION - 1);
    if (SPECIALS == Specials::NONE) return x != x ? SIGN : sign | minimum(magnitude, LARGEST);
    if (SPECIALS == Specials::ZERO_NAN) return magnitude > LARGEST ? SIGN : magnitude ? sign | magnitude : 0;
    return sign | minimum(magnitude, LARGEST + 1);
  }
};

template <int EXPONENT, int FRACTION, int BIAS, Specials SPECIALS>
struct Encoding<NarrowFloat<EXPONENT, FRACTION, BIAS, SPECIALS>> {
  using T = NarrowFloat<EXPONENT, FRACTION, BIAS, SPECIALS>;
  static constexpr int EXPONENT_BITS = EXPONENT, FRACTION_BITS = FRACTION;
  static Bits<T> encode(T x) { return x.code; }
  static T decode(Bits<T> bits) { T x; x.code = bits % (2 * T::SIGN); return x; }
};

// An f32's exponent alone, but that 0 stands for 2^-127. Ties round up. What is not positive becomes NaN.
struct PowerOfTwo {
  u8 code = 0;

  PowerOfTwo() = default;
  explicit PowerOfTwo(f32 x) : code(rounded(x)) {}
  explicit PowerOfTwo(f64 x) : code(rounded(flush(x))) {}
  explicit operator f32() const { return from_bits<f32>(u32(code) << 23 | u32(code == 0 || code == 255) << 22); }

 private:
  template <class T> static u8 rounded(T x) {
    constexpr int EXPONENT = Encoding<T>::EXPONENT_BITS, HALF = Encoding<T>::FRACTION_BITS - 1;
    const u64 bits = to_bits(x);
    const int code = int(bits >> (HALF + 1)) + int(bits >> HALF & 1) - int(low_bits(EXPONENT - 1)) + 127;
    // As in XLA, all that is above the least value rounds up. An f32 holds that value as a subnormal.
    const u64 least = EXPONENT == 8 ? u64(1) << HALF : (low_bits(EXPONENT - 1) - 127) << (HALF + 1);
    return bits == 0 ? 255 : bits <= least ? 0 : clamp(1, code, 255);
  }
};

template <> struct Encoding<PowerOfTwo> {
  static u8 encode(PowerOfTwo x) { return x.code; }
  static PowerOfTwo decode(u8 bits) { PowerOfTwo x; x.code = bits; return x; }
};

}  // namespace hlocc
