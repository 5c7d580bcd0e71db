// One of the state's 25 lanes, as two 32-bit words: its halves, or with interleaving its even and odd bits.
#pragma once

#include "logic.cuh"
#include "policy.cuh"

namespace sha3 {

// Swaps the bits of `mask` with those `distance` above them.
__device__ __forceinline__ uint32_t swap_bits(uint32_t x, uint32_t mask, int distance) {
  const uint32_t difference = (x ^ x >> distance) & mask;
  return x ^ difference ^ difference << distance;
}

// Gathers the even bits of each 16 in the low byte, and the odd bits in the high one.
__device__ __forceinline__ uint32_t unzip(uint32_t x) {
  return swap_bits(swap_bits(swap_bits(x, 0x22222222, 1), 0x0c0c0c0c, 2), 0x00f000f0, 4);
}

__device__ __forceinline__ uint32_t zip(uint32_t x) {
  return swap_bits(swap_bits(swap_bits(x, 0x00f000f0, 4), 0x0c0c0c0c, 2), 0x22222222, 1);
}

template <Rotation rotation>
struct alignas(8) Lane {
  uint32_t a, b;

  __device__ __forceinline__ static Lane of(uint64_t value) {
    const uint32_t low = uint32_t(value), high = uint32_t(value >> 32);
    if constexpr (rotation != Rotation::interleave) return {low, high};
    else return {__byte_perm(unzip(low), unzip(high), 0x6420), __byte_perm(unzip(low), unzip(high), 0x7531)};
  }

  __device__ __forceinline__ uint64_t value() const {
    if constexpr (rotation != Rotation::interleave) return uint64_t(b) << 32 | a;
    else return uint64_t(zip(__byte_perm(a, b, 0x7362))) << 32 | zip(__byte_perm(a, b, 0x5140));
  }

  // To the left, by 0 to 63 bits.
  __device__ __forceinline__ Lane rotated(uint32_t bits) const {
    if constexpr (rotation == Rotation::shifts) {
      return of(gpu::rotate_long_by_shifts(value(), bits));
    } else if constexpr (rotation == Rotation::funnel) {
      const uint32_t low = bits < 32 ? a : b, high = bits < 32 ? b : a;
      return {gpu::funnel_left(high, low, bits), gpu::funnel_left(low, high, bits)};
    } else {
      const uint32_t even = bits % 2 ? b : a, odd = bits % 2 ? a : b;
      return {gpu::funnel_left(even, even, (bits + 1) / 2), gpu::funnel_left(odd, odd, bits / 2)};
    }
  }

  __device__ __forceinline__ void operator^=(Lane other) { a ^= other.a, b ^= other.b; }
};

template <uint8_t table, class L>
__device__ __forceinline__ L logic(L x, L y, L z) {
  return {gpu::logic<table>(x.a, y.a, z.a), gpu::logic<table>(x.b, y.b, z.b)};
}

}  // namespace sha3
