// Logic and shift instructions for ciphers with no tables, as PTX so that the compiler cannot regroup them.
// They are not in portable.cuh, because a change there makes every template's results stale.
#pragma once

#include "portable.cuh"

namespace gpu {

// A function's truth table is its value on these three.
constexpr uint8_t kFirst = 0xf0, kSecond = 0xcc, kThird = 0xaa;

// Any function of three bits, at each of the 32 places.
template <uint8_t table>
__device__ __forceinline__ uint32_t logic(uint32_t a, uint32_t b, uint32_t c) {
#ifdef __CUDA_ARCH__
  uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, %4;" : "=r"(result) : "r"(a), "r"(b), "r"(c), "n"(int(table)));
  return result;
#else
  const auto where = [](int row, uint32_t places) { return table >> row & 1 ? places : 0; };
  return where(0, ~a & ~b & ~c) | where(1, ~a & ~b & c) | where(2, ~a & b & ~c) | where(3, ~a & b & c) |
         where(4, a & ~b & ~c) | where(5, a & ~b & c) | where(6, a & b & ~c) | where(7, a & b & c);
#endif
}

// The high word of (high:low) << bits % 32.
__device__ __forceinline__ uint32_t funnel_left(uint32_t low, uint32_t high, uint32_t bits) {
#ifdef __CUDA_ARCH__
  return __funnelshift_l(low, high, bits);
#else
  return uint32_t((uint64_t(high) << 32 | low) << bits % 32 >> 32);
#endif
}

// Rotates left by 0 to 63 bits with two 64-bit shifts.
__device__ __forceinline__ uint64_t rotate_long_by_shifts(uint64_t x, uint32_t bits) {
#ifdef __CUDA_ARCH__
  uint64_t high, low;
  asm("shl.b64 %0, %1, %2;" : "=l"(high) : "l"(x), "r"(bits));
  asm("shr.u64 %0, %1, %2;" : "=l"(low) : "l"(x), "r"(64 - bits));  // PTX gives 0 for a shift by 64.
  return high ^ low;
#else
  return x << bits | x >> (64 - bits) % 64;
#endif
}

}  // namespace gpu
