// The values that the host and the kernels exchange.
#pragma once

#include "portable.cuh"

namespace aes {

// Row r of a column is its byte r, so a block loads and stores with no byte swaps.
struct alignas(16) Block {
  uint32_t column[4];
};

__device__ __forceinline__ Block operator^(Block a, const Block& b) {
#pragma unroll
  for (int c = 0; c < 4; ++c) a.column[c] ^= b.column[c];
  return a;
}

__device__ __forceinline__ uint32_t byte_of(uint32_t word, int row) { return word >> 8 * row & 0xff; }

constexpr int kMaxRounds = 14;

struct Schedule {
  Block keys[kMaxRounds + 1];
  Block turned[kMaxRounds + 1];  // The same with each column rotated by 16 bits, for two tables.
};

// A 128-bit big-endian counter, as two numbers.
struct Counter {
  uint64_t high, low;
};

}  // namespace aes
