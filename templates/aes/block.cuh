// Blocks, the slices of them that cooperating threads hold, and the values that the host passes.
#pragma once

#include "portable.cuh"

namespace aes {

// Row r of a column is its byte r, so a block loads and stores with no byte swaps.
template <int bytes>
struct alignas(bytes) Slice {
  static constexpr int columns = bytes / 4;
  uint32_t column[columns];
};

template <>
struct Slice<1> {
  static constexpr int columns = 1;
  uint8_t column[1];
};

using Block = Slice<16>;

template <class P>
using SliceOf = Slice<P::slice_bytes>;

template <int bytes>
__device__ __forceinline__ Slice<bytes> operator^(Slice<bytes> a, const Slice<bytes>& b) {
#pragma unroll
  for (int c = 0; c < a.columns; ++c) a.column[c] ^= b.column[c];
  return a;
}

__device__ __forceinline__ uint32_t byte_of(uint32_t word, int row) { return word >> 8 * row & 0xff; }

// The block that `lane` holds. The whole warp must call it together.
__device__ __forceinline__ Block from_lane(const Block& own, uint32_t lane) {
  Block block;
#pragma unroll
  for (int c = 0; c < 4; ++c) block.column[c] = __shfl_sync(~0u, own.column[c], lane);
  return block;
}

// Which slice of its block this thread holds.
template <class P>
__device__ __forceinline__ uint32_t own_part() {
  return threadIdx.x % P::lanes;
}

// This thread's slice, given a function from a column's number to the column.
template <class P, class Columns>
__device__ __forceinline__ SliceOf<P> gather_slice(Columns column) {
  const uint32_t first = own_part<P>() * P::slice_bytes;
  SliceOf<P> slice;
#pragma unroll
  for (int c = 0; c < slice.columns; ++c) {
    if constexpr (P::slice_bytes == 1) slice.column[c] = uint8_t(byte_of(column(first / 4), first % 4));
    else slice.column[c] = column(first / 4 + c);
  }
  return slice;
}

template <class P>
__device__ __forceinline__ SliceOf<P> own_slice(const Block& block) {
  // A run-time index would move the block to local memory.
  const uint32_t a = block.column[0], b = block.column[1], c = block.column[2], d = block.column[3];
  return gather_slice<P>([=](uint32_t i) { return i < 2 ? (i == 0 ? a : b) : (i == 2 ? c : d); });
}

// The first `count` bytes at an address of any alignment replace those of `slice`.
template <int bytes>
__device__ __forceinline__ Slice<bytes> load_bytes(const uint8_t* from, int count = bytes, Slice<bytes> slice = {}) {
#pragma unroll
  for (int i = 0; i < bytes; ++i) {
    if (i < count) slice.column[i / 4] ^= (byte_of(slice.column[i / 4], i % 4) ^ from[i]) << 8 * (i % 4);
  }
  return slice;
}

template <int bytes>
__device__ __forceinline__ void store_bytes(uint8_t* to, const Slice<bytes>& slice, int count = bytes) {
#pragma unroll
  for (int i = 0; i < bytes; ++i) {
    if (i < count) to[i] = uint8_t(byte_of(slice.column[i / 4], i % 4));
  }
}

constexpr int kMaxRounds = 14;

// Round keys in the order of use. For decryption they are those of FIPS 197's equivalent inverse cipher.
struct Schedule {
  Block keys[kMaxRounds + 1];
  Block turned[kMaxRounds + 1];  // The same, with the middle rounds' columns rotated by 16 bits, for two tables.
};

// For the kernels that can be bitsliced: the middle rounds' keys again, folded, as the planes of 8 copies.
struct SlicedSchedule : Schedule {
  uint32_t planes[kMaxRounds - 1][4][8];
};

// Row r of plane b of 8 copies of a block, where `bit` is 8r + b: that bit of each column, spread over a byte.
__host__ __device__ constexpr uint32_t plane_of_copies(const Block& block, uint32_t bit) {
  uint32_t word = 0;
  for (int c = 0; c < 4; ++c) word += (block.column[c] >> bit & 1) * (0xffu << 8 * c);
  return word;
}

// A big-endian number of up to 256 bits, least significant limb first: a counter, or a key to count from.
struct Number {
  uint64_t limb[4];
};

// The number's last 4 * n bytes after adding `steps`, as columns.
template <int n>
__device__ __forceinline__ void count_up(const Number& start, uint64_t steps, uint32_t (&columns)[n]) {
#pragma unroll
  for (int i = 0; i < n / 2; ++i) {
    const uint64_t sum = start.limb[i] + steps;
    steps = sum < steps;
    columns[n - 1 - 2 * i] = gpu::permute(uint32_t(sum), 0, 0x0123);
    columns[n - 2 - 2 * i] = gpu::permute(uint32_t(sum >> 32), 0, 0x0123);
  }
}

}  // namespace aes
