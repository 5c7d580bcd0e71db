// GF(2^8), and the S-box and T-tables that FIPS 197 defines over it, built at compile time.
#pragma once

#include "portable.cuh"

namespace aes {

struct SBox {
  uint8_t at[256];
};

// at[r][x] is what byte x in row r adds to its column: SubBytes, then MixColumns.
struct TTables {
  uint32_t at[4][256];
};

__host__ __device__ constexpr uint32_t times_two(uint32_t x) { return x << 1 ^ (x >> 7) * 0x11b; }

__host__ __device__ constexpr SBox make_sbox() {
  uint8_t power[255] = {1};  // 3 generates the field, and the inverse of 3^i is 3^(255 - i).
  for (int i = 1; i < 255; ++i) power[i] = uint8_t(times_two(power[i - 1]) ^ power[i - 1]);
  SBox sbox = {{0x63}};
  for (int i = 0; i < 255; ++i) {
    const uint32_t x = power[(255 - i) % 255];
    const uint32_t spread = x ^ x << 1 ^ x << 2 ^ x << 3 ^ x << 4;
    sbox.at[power[i]] = uint8_t(spread ^ spread >> 8 ^ 0x63);
  }
  return sbox;
}

__host__ __device__ constexpr TTables make_ttables() {
  const SBox sbox = make_sbox();
  TTables tables = {};
  for (int x = 0; x < 256; ++x) {
    const uint32_t s = sbox.at[x];
    uint32_t word = times_two(s) | s << 8 | s << 16 | (times_two(s) ^ s) << 24;
    for (int row = 0; row < 4; ++row, word = word << 8 | word >> 24) tables.at[row][x] = word;
  }
  return tables;
}

constexpr SBox kSBox = make_sbox();
constexpr TTables kTTables = make_ttables();

__device__ const SBox global_sbox = kSBox;
__device__ const TTables global_ttables = kTTables;
__constant__ const SBox constant_sbox = kSBox;
__constant__ const TTables constant_ttables = kTTables;

}  // namespace aes
