// Blocks at any address. No access leaves the bytes that it is given.
#pragma once

#include "aes/block.cuh"
#include "logic.cuh"

namespace gcm {

using aes::Block;

__host__ __device__ constexpr uint64_t blocks_in(uint64_t bytes) { return (bytes + 15) / 16; }

__device__ __forceinline__ uint32_t past_boundary(const void* address, uint32_t boundary) {
  return uint32_t(reinterpret_cast<uint64_t>(address) % boundary);
}

// A block that is not aligned has 1 to 4 bytes before three aligned words, and 3 to 0 after them. Those loose bytes
// fill one word between them, and this is the place of its i-th.
__device__ __forceinline__ uint32_t loose_byte(uint32_t i, uint32_t before) { return i < before ? i : 12 + i; }

__device__ __forceinline__ Block load_unaligned(const uint8_t* from) {
  const uint32_t past = past_boundary(from, 4), before = 4 - past;
  const uint32_t* words = reinterpret_cast<const uint32_t*>(from + before);
  uint32_t loose = 0;
#pragma unroll
  for (uint32_t i = 0; i < 4; ++i) loose |= uint32_t(from[loose_byte(i, before)]) << 8 * i;
  const uint32_t selector = 0x3210 + 0x1111 * past, ends = gpu::funnel_left(loose, loose, 8 * past);
  return {{gpu::permute(ends, words[0], selector), gpu::permute(words[0], words[1], selector),
           gpu::permute(words[1], words[2], selector), gpu::permute(words[2], ends, selector)}};
}

__device__ __forceinline__ void store_unaligned(uint8_t* to, const Block& block) {
  const uint32_t before = 4 - past_boundary(to, 4);
  uint32_t* words = reinterpret_cast<uint32_t*>(to + before);
#pragma unroll
  for (int w = 0; w < 3; ++w) words[w] = gpu::permute(block.column[w], block.column[w + 1], 0x3210 + 0x1111 * before);
#pragma unroll
  for (uint32_t i = 0; i < 4; ++i)
    to[loose_byte(i, before)] = uint8_t((i < before ? block.column[0] : block.column[3]) >> 8 * i);
}

// The block at `from`, where the data has `left` more bytes. A partial one is filled up with zeros.
__device__ __forceinline__ Block load_block(const uint8_t* from, uint64_t left = 16) {
  if (left < 16) return aes::load_bytes<16>(from, int(left));
  return past_boundary(from, 16) == 0 ? *reinterpret_cast<const Block*>(from) : load_unaligned(from);
}

// Returns what it stored, filled up with zeros.
__device__ __forceinline__ Block store_block(uint8_t* to, Block block, uint64_t left = 16) {
  if (left < 16) {
    aes::store_bytes(to, block, int(left));
#pragma unroll
    for (uint32_t c = 0; c < 4; ++c) {
      if (left < 4 * c + 4) block.column[c] &= left > 4 * c ? (1u << left % 4 * 8) - 1 : 0;
    }
  } else if (past_boundary(to, 16) == 0) {
    *reinterpret_cast<Block*>(to) = block;
  } else {
    store_unaligned(to, block);
  }
  return block;
}

// `threads` threads share the work.
__device__ __forceinline__ void zero_bytes(uint8_t* data, uint64_t bytes, uint64_t thread, uint64_t threads) {
#pragma unroll 1
  for (uint64_t at = 16 * thread; at < bytes; at += 16 * threads) store_block(data + at, Block{}, bytes - at);
}

}  // namespace gcm
