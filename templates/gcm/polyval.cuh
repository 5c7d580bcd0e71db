// GHASH's field, as POLYVAL's (RFC 8452, appendix A): with each block's bytes reversed, bits need no reversing.
// The modulus is x^128 + x^127 + x^126 + x^121 + 1, and every product is also divided by x^128.
#pragma once

#include "aes/block.cuh"
#include "carryless.cuh"
#include "policy.cuh"

namespace gcm {

using aes::Block;

constexpr uint64_t kModulusTop = 0xc200000000000000;  // x^127 + x^126 + x^121, as a high word.

__device__ __forceinline__ uint32_t reversed(uint32_t word) { return gpu::permute(word, 0, 0x0123); }

__device__ __forceinline__ Element element_of(const Block& block) {
  return {uint64_t(reversed(block.column[2])) << 32 | reversed(block.column[3]),
          uint64_t(reversed(block.column[0])) << 32 | reversed(block.column[1])};
}

__device__ __forceinline__ Block block_of(const Element& a) {
  return {{reversed(uint32_t(a.high >> 32)), reversed(uint32_t(a.high)), reversed(uint32_t(a.low >> 32)),
           reversed(uint32_t(a.low))}};
}

__device__ __forceinline__ Element times_x(const Element& a) {
  const uint64_t carry = a.high >> 63;
  return {a.low << 1 | carry, (a.high << 1 | a.low >> 63) ^ (kModulusTop & (0 - carry))};
}

// H, from the encryption of the zero block.
__device__ __forceinline__ Element hash_key(const Block& encrypted_zero) { return times_x(element_of(encrypted_zero)); }

// The last block that GHASH takes.
__device__ __forceinline__ Element lengths_block(uint64_t aad_bytes, uint64_t bytes) {
  return {8 * bytes, 8 * aad_bytes};
}

template <class P>
using ProductsOf = Products<P::hash == Hash::clmad>;

// Montgomery's reduction: adding each low word times the modulus clears that word.
template <bool by_clmad>
__device__ __forceinline__ Element reduce(Products<by_clmad> sum) {
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const uint64_t low = sum.word[i];
    if constexpr (by_clmad) sum.add(i + 1, low, kModulusTop);
    else sum.add(i + 1, {low << 63 ^ low << 62 ^ low << 57, low >> 1 ^ low >> 2 ^ low >> 7});
    sum.word[i + 2] ^= low;
  }
  return {sum.word[2], sum.word[3]};
}

template <bool by_clmad>
__device__ __forceinline__ Element multiply_inline(const Element& a, const Element& b) {
  Products<by_clmad> product;
  product.add(a, b);
  return reduce(product);
}

// Some 400 instructions, so its many callers outside the hot loops share one copy.
__device__ __attribute__((noinline)) inline Element multiply_by_integers(Element a, Element b) {
  return multiply_inline<false>(a, b);
}

template <class P>
__device__ __forceinline__ Element multiply(const Element& a, const Element& b) {
  if constexpr (P::hash == Hash::clmad) return multiply_inline<true>(a, b);
  else return multiply_by_integers(a, b);
}

template <class P>
__device__ __forceinline__ Element square(const Element& a) {
  ProductsOf<P> product;
  product.add_square(a);
  return reduce(product);
}

// h^n, for a power of two.
template <class P, int n>
__device__ __forceinline__ Element power(Element h) {
#pragma unroll 1
  for (int done = 1; done < n; done *= 2) h = square<P>(h);
  return h;
}

// a * h^exponent. The exponent is a place in the message, so it is public.
template <class P>
__device__ __forceinline__ Element times_power(Element a, Element h, uint64_t exponent) {
#pragma unroll 1
  for (;; h = square<P>(h)) {
    if (exponent & 1) a = multiply<P>(a, h);
    if ((exponent >>= 1) == 0) return a;
  }
}

}  // namespace gcm
