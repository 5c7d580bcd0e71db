// The byte-wise method: the four steps of a round, as FIPS 197 writes them.
#pragma once

#include "sbox.cuh"
#include "sbox_circuit.cuh"

namespace aes {

// The four products of the bytes of a and b.
__device__ __forceinline__ uint32_t multiply(uint32_t a, uint32_t b) {
  uint32_t product = 0;
#pragma unroll
  for (int bit = 0; bit < 8; ++bit, a = times_two(a)) product ^= a & (b >> bit & 0x01010101) * 0xff;
  return product;
}

// Each byte to the power 254, which is its inverse, or 0 for 0.
__device__ __forceinline__ uint32_t invert(uint32_t x) {
  uint32_t power = x;
#pragma unroll 1
  for (int step = 0; step < 13; ++step) power = multiply(power, step % 2 ? x : power);
  return power;
}

// The bitsliced S-box, with only four of each plane's 32 places in use.
__device__ __forceinline__ uint32_t substitute_by_circuit(uint32_t x) {
  uint32_t planes[8], result = 0;
#pragma unroll
  for (int b = 0; b < 8; ++b) planes[b] = x >> b;
  substitute_planes(planes);
#pragma unroll
  for (int b = 0; b < 8; ++b) result |= planes[b] << b & 0x01010101u << b;
  return result;
}

// `start` and `replicas` are those of an S-box in shared memory.
template <Memory memory, bool inverse, int start = 0, int replicas = 1>
class BytewiseRounds {
  const ByteSBox<memory, inverse, start, replicas> sbox_{};

  __device__ static uint32_t mix_columns(uint32_t column) { return inverse ? unmix(column) : mix(column); }

 public:
  static constexpr int bytes = ByteSBox<memory, inverse, start, replicas>::bytes;
  static constexpr bool turns_keys = false;

  __device__ void fill() const { sbox_.fill(); }

  __device__ uint32_t sub_bytes(uint32_t x) const {
    if constexpr (memory == Memory::computed) return inverse ? invert(inverse_affine(x)) : affine(invert(x));
    else if constexpr (memory == Memory::circuit)
      return inverse ? inverse_affine(substitute_by_circuit(inverse_affine(x))) : substitute_by_circuit(x);
    else
      return sbox_(byte_of(x, 0)) | sbox_(byte_of(x, 1)) << 8 | sbox_(byte_of(x, 2)) << 16 | sbox_(byte_of(x, 3)) << 24;
  }

  __device__ static uint32_t shift_rows(const Block& s, int c) {
    uint32_t column = 0;
#pragma unroll
    for (int row = 0; row < 4; ++row) column |= s.column[(inverse ? c + 4 - row : c + row) % 4] & 0xffu << 8 * row;
    return column;
  }

  template <bool last>
  __device__ __forceinline__ Block round(Block s, const Block& key) const {
    Block next;
#pragma unroll
    for (int c = 0; c < 4; ++c) s.column[c] = sub_bytes(s.column[c]);
#pragma unroll
    for (int c = 0; c < 4; ++c) next.column[c] = last ? shift_rows(s, c) : mix_columns(shift_rows(s, c));
    return next ^ key;
  }
};

}  // namespace aes
