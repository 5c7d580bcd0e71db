// GF(2^8), and the S-boxes and T-tables that FIPS 197 defines over it, built at compile time.
// The functions on words work on four bytes at once.
#pragma once

#include "portable.cuh"

namespace aes {

__host__ __device__ constexpr uint32_t times_two(uint32_t x) {
  return (x & 0x7f7f7f7f) << 1 ^ (x >> 7 & 0x01010101) * 0x1b;
}

// Brings row r + rows to row r.
__host__ __device__ constexpr uint32_t rows_up(uint32_t column, int rows) {
  return column >> 8 * rows | column << (32 - 8 * rows);
}

__host__ __device__ constexpr uint32_t mix(uint32_t column) {
  const uint32_t pairs = column ^ rows_up(column, 1);
  return times_two(pairs) ^ rows_up(column, 1) ^ rows_up(pairs, 2);
}

// InvMixColumns' polynomial is MixColumns' times 4x^2 + 5.
__host__ __device__ constexpr uint32_t unmix(uint32_t column) {
  return mix(column ^ times_two(times_two(column ^ rows_up(column, 2))));
}

// A folded key k goes in halfway through MixColumns, which makes 2k + rows_up(k, 2) of it. Doing that twice
// multiplies by 5, and 0x52 is 1 / 5.
__host__ __device__ constexpr uint32_t fold(uint32_t column) {
  uint32_t folded = 0, term = times_two(column) ^ rows_up(column, 2);
  for (int bits = 0x52; bits != 0; bits >>= 1, term = times_two(term)) folded ^= bits & 1 ? term : 0;
  return folded;
}

// Rotates each byte left.
__host__ __device__ constexpr uint32_t rotate_bits(uint32_t x, int bits) {
  const uint32_t wrapped = 0x01010101u * ((1u << bits) - 1);
  return (x << bits & ~wrapped) | (x >> (8 - bits) & wrapped);
}

__host__ __device__ constexpr uint32_t affine(uint32_t x) {
  return x ^ rotate_bits(x, 1) ^ rotate_bits(x, 2) ^ rotate_bits(x, 3) ^ rotate_bits(x, 4) ^ 0x63636363;
}

__host__ __device__ constexpr uint32_t inverse_affine(uint32_t x) {
  return rotate_bits(x, 1) ^ rotate_bits(x, 3) ^ rotate_bits(x, 6) ^ 0x05050505;
}

// Of the key schedule's n-th step, from 1.
__host__ __device__ constexpr uint32_t round_constant(int n) { return n <= 8 ? 1u << (n - 1) : 0x1bu << (n - 9); }

struct SBox {
  uint8_t at[256];
};

// at[r][x] is what byte x in row r adds to its column: SubBytes, then MixColumns.
struct TTables {
  uint32_t at[4][256];
};

__host__ __device__ constexpr SBox make_sbox(bool inverse) {
  uint8_t power[255] = {1};  // 3 generates the field, and the inverse of 3^i is 3^(255 - i).
  for (int i = 1; i < 255; ++i) power[i] = uint8_t(times_two(power[i - 1]) ^ power[i - 1]);
  SBox sbox = {};
  for (int i = 0; i < 256; ++i) {
    const uint8_t x = i < 255 ? power[i] : 0, y = uint8_t(affine(i < 255 ? power[(255 - i) % 255] : 0));
    sbox.at[inverse ? y : x] = inverse ? x : y;
  }
  return sbox;
}

__host__ __device__ constexpr TTables make_ttables(const SBox& sbox, bool inverse) {
  TTables tables = {};
  for (int x = 0; x < 256; ++x) {
    uint32_t word = inverse ? unmix(sbox.at[x]) : mix(sbox.at[x]);
    for (int row = 0; row < 4; ++row, word = word << 8 | word >> 24) tables.at[row][x] = word;
  }
  return tables;
}

// Templates, so that a kernel builds and carries only the tables it reads.
template <bool inverse>
constexpr SBox kSBox = make_sbox(inverse);
template <bool inverse>
__device__ const SBox global_sbox = kSBox<inverse>;
template <bool inverse>
__constant__ const SBox constant_sbox = kSBox<inverse>;

template <bool inverse>
constexpr TTables kTTables = make_ttables(kSBox<inverse>, inverse);
template <bool inverse>
__device__ const TTables global_ttables = kTTables<inverse>;
template <bool inverse>
__constant__ const TTables constant_ttables = kTTables<inverse>;

}  // namespace aes
