// Products of 128-bit polynomials over GF(2), by the clmad instruction or by integer multiplies. Neither has an address
// or a branch that depends on its operands.
#pragma once

#include "portable.cuh"

namespace gcm {

// Bit i is the coefficient of x^i.
struct alignas(16) Element {
  uint64_t low, high;
};

__device__ __forceinline__ Element operator^(const Element& a, const Element& b) {
  return {a.low ^ b.low, a.high ^ b.high};
}

// An integer product of every fourth bit of a and b has at most 8 terms in a place, so its carries stay in the three
// places above, which are masked off.
__device__ __forceinline__ uint64_t integer_product(uint32_t a, uint32_t b) {
  uint64_t product = 0;
#pragma unroll
  for (int place = 0; place < 4; ++place) {
    uint64_t terms = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) terms ^= uint64_t(a & 0x11111111u << i) * (b & 0x11111111u << (place + 4 - i) % 4);
    product |= terms & uint64_t(0x1111111111111111) << place;
  }
  return product;
}

// Three products of halves, by Karatsuba's method.
__device__ __forceinline__ Element integer_product(uint64_t a, uint64_t b) {
  const uint64_t low = integer_product(uint32_t(a), uint32_t(b));
  const uint64_t high = integer_product(uint32_t(a >> 32), uint32_t(b >> 32));
  const uint64_t middle = integer_product(uint32_t(a ^ a >> 32), uint32_t(b ^ b >> 32)) ^ low ^ high;
  return {low ^ middle << 32, high ^ middle >> 32};
}

// sum + the product of a and b.
__device__ __forceinline__ Element clmad(uint64_t a, uint64_t b, Element sum) {
#if __CUDA_ARCH__ >= 800 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1303
  asm("clmad.lo.u64 %0, %1, %2, %0;" : "+l"(sum.low) : "l"(a), "l"(b));
  asm("clmad.hi.u64 %0, %1, %2, %0;" : "+l"(sum.high) : "l"(a), "l"(b));
  return sum;
#else
  return sum ^ integer_product(a, b);
#endif
}

// A sum of products, of 256 bits.
template <bool by_clmad>
struct Products {
  uint64_t word[4] = {};

  __device__ __forceinline__ void add(int at, uint64_t a, uint64_t b) {
    const Element sum = clmad(a, b, {word[at], word[at + 1]});
    word[at] = sum.low, word[at + 1] = sum.high;
  }

  __device__ __forceinline__ void add(int at, const Element& term) { word[at] ^= term.low, word[at + 1] ^= term.high; }

  __device__ __forceinline__ void add(const Element& a, const Element& b) {
    if constexpr (by_clmad) {
      add(0, a.low, b.low), add(2, a.high, b.high);
      add(1, a.low, b.high), add(1, a.high, b.low);
    } else {
      const Element low = integer_product(a.low, b.low), high = integer_product(a.high, b.high);
      add(0, low), add(2, high);
      add(1, integer_product(a.low ^ a.high, b.low ^ b.high) ^ low ^ high);
    }
  }

  // The cross terms of a square cancel, so it only spreads the bits.
  __device__ __forceinline__ void add_square(const Element& a) {
    if constexpr (by_clmad) {
      add(0, a.low, a.low), add(2, a.high, a.high);
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const uint32_t part = uint32_t((i < 2 ? a.low : a.high) >> i % 2 * 32);
        word[i] ^= integer_product(part, part);
      }
    }
  }
};

}  // namespace gcm
