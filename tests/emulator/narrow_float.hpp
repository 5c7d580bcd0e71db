// CUDA's narrow floating-point types, as far as conversions to and from float go.
#pragma once

#include <math.h>
#include <stdint.h>

namespace emulator {

// It rounds to the nearest, with ties to even. Only finite values within its range are right.
template <class Bits, int exponent_bits>
struct NarrowFloat {
  static constexpr int fraction_bits = 8 * sizeof(Bits) - 1 - exponent_bits, bias = (1 << (exponent_bits - 1)) - 1;
  static constexpr int sign_bit = 1 << (8 * sizeof(Bits) - 1);
  Bits bits;

  NarrowFloat() = default;
  NarrowFloat(float value) {
    const int exponent = value == 0 || ilogbf(value) < 1 - bias ? 1 - bias : ilogbf(value);
    const int steps = int(nearbyintf(ldexpf(fabsf(value), fraction_bits - exponent)));
    bits = Bits((((exponent + bias - 1) << fraction_bits) + steps) | (value < 0 ? sign_bit : 0));
  }

  operator float() const {
    const int exponent = (bits & ~sign_bit) >> fraction_bits, fraction = bits & ((1 << fraction_bits) - 1);
    const int steps = exponent ? fraction | 1 << fraction_bits : fraction;
    return ldexpf(float(bits & sign_bit ? -steps : steps), (exponent ? exponent : 1) - bias - fraction_bits);
  }
};

}  // namespace emulator
