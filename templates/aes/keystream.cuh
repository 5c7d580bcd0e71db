// The encrypted counters of a thread's slots, line by line.
#pragma once

#include "cipher.cuh"
#include "share.cuh"

namespace aes {

__device__ __forceinline__ Block counter_block(Counter start, uint64_t steps) {
  const uint64_t low = start.low + steps, high = start.high + (low < steps);
  const auto big_endian = [](uint64_t x) { return gpu::permute(uint32_t(x), 0, 0x0123); };
  return {{big_endian(high >> 32), big_endian(high), big_endian(low >> 32), big_endian(low)}};
}

// Counter caching. Byte 14 of the counter reaches only column 1 in round one, so after round two the
// state is ripple(byte 14) ^ a part that a slot keeps for 256 lines. A line then costs five look-ups
// for rounds one and two, however many blocks are in flight, in place of 32 a block.
template <class P>
class Keystream {
  static constexpr int n = P::in_flight;

  const Cipher<P>& cipher_;
  const Share<P>& share_;
  const Counter origin_;  // Of line 0, slot 0.
  uint32_t key_ = 0;      // The first round key's column 3, which holds byte 14 in row 2.
  uint32_t column_ = 0;   // Column 1 after round one, less byte 14's term.
  Block kept_[n] = {};

  // The whole warp asks for one entry here, which constant memory serves without the shared-memory pipe.
  __device__ uint32_t term(uint32_t column, int row) const {
    if constexpr (P::counter_cache == CounterCache::tables) return cipher_.term(column, row);
    else return aes::term<1, Rotation::byte_perm>(StaticTables<Memory::constant>{}, column, row);
  }

  __device__ uint32_t byte14(uint32_t line) const { return ((uint32_t(origin_.low) >> 8) + line) & 0xff; }
  __device__ uint32_t byte14_term(uint32_t line) const { return term(byte14(line) << 16 ^ key_, 2); }

  __device__ __forceinline__ Block ripple(uint32_t line) const {
    const uint32_t column = column_ ^ byte14_term(line);
    return {{term(column, 1), term(column, 0), term(column, 3), term(column, 2)}};
  }

  __device__ Block counter(uint32_t line, int k) const {
    Block block = counter_block(origin_, uint64_t(line) * kLineBlocks);
    block.column[3] |= share_.slot(k) << 24;
    return block;
  }

  __device__ __forceinline__ void refresh(uint32_t line) {
    const Block first = counter_block(origin_, uint64_t(line) * kLineBlocks);
    column_ = cipher_.apply_round(cipher_.apply_round(first, 0), 1).column[1] ^ byte14_term(line);
    const Block moving = ripple(line);
#pragma unroll
    for (int k = 0; k < n; ++k) {
      Block s = counter(line, k);
#pragma unroll
      for (int round = 0; round <= 2; ++round) s = cipher_.apply_round(s, round);
      kept_[k] = s ^ moving;
    }
  }

 public:
  __device__ Keystream(const Cipher<P>& cipher, const Share<P>& share, Counter start)
      : cipher_(cipher), share_(share), origin_{start.high, start.low / kLineBlocks * kLineBlocks} {
    key_ = cipher.apply_round(Block{}, 0).column[3];
  }

  // Call it for each line of the share, in order.
  __device__ __forceinline__ void next(uint32_t line, Block (&blocks)[n]) {
    if constexpr (P::counter_cache == CounterCache::off) {
#pragma unroll
      for (int k = 0; k < n; ++k) blocks[k] = counter(line, k);
      cipher_.encrypt(blocks);
    } else {
      if (line == share_.first_line || byte14(line) == 0) refresh(line);
      const Block moving = ripple(line);
#pragma unroll
      for (int k = 0; k < n; ++k) blocks[k] = kept_[k] ^ moving;
      cipher_.template encrypt<3>(blocks);
    }
  }
};

}  // namespace aes
