// The encrypted counters of a thread's slots, line by line.
#pragma once

#include "bitsliced.cuh"
#include "share.cuh"

namespace aes {

__device__ __forceinline__ Block counter_block(const Number& start, uint64_t steps) {
  Block block;
  count_up(start, steps, block.column);
  return block;
}

template <class P>
class PlainKeystream {
 protected:
  const Cipher<P>& cipher_;
  const Share<P>& share_;
  const Number origin_;

  __device__ uint32_t byte14(uint32_t line) const { return ((uint32_t(origin_.limb[0]) >> 8) + line) & 0xff; }

  __device__ __forceinline__ void counters(uint32_t line, SliceOf<P> (&slices)[P::in_flight]) const {
#pragma unroll
    for (int k = 0; k < P::in_flight; ++k) {
      Block block = counter_block(origin_, uint64_t(line) * kLineBlocks<P>);
      block.column[3] |= share_.slot(k) << 24 | share_.slot(k) >> 8 << 16;
      slices[k] = own_slice<P>(block);
    }
  }

 public:
  __device__ PlainKeystream(const Cipher<P>& cipher, const Share<P>& share, const Number& start)
      : cipher_(cipher), share_(share), origin_(line_origin<P>(start)) {}

  __device__ __forceinline__ void next(uint32_t line, SliceOf<P> (&slices)[P::in_flight]) const {
    counters(line, slices);
    cipher_.apply(slices);
  }
};

// Counter caching. Byte 14 of the counter reaches only column 1 in round one, so after round two the
// state is ripple(byte 14) ^ a part that a slot keeps for 256 lines. A line then costs five look-ups
// for rounds one and two, however many blocks are in flight, in place of 32 a block.
template <class P>
class CachedKeystream : PlainKeystream<P> {
  using Plain = PlainKeystream<P>;
  using Plain::cipher_, Plain::share_, Plain::origin_, Plain::counters, Plain::byte14;
  static constexpr int n = P::in_flight;

  uint32_t key_ = 0;     // The first round key's column 3, which holds byte 14 in row 2.
  uint32_t column_ = 0;  // Column 1 after round one, less byte 14's term.
  Block kept_[n] = {};

  // The whole warp asks for one entry here, which constant memory serves without the shared-memory pipe.
  // Its address depends on the key, so only the tables are timing-safe.
  __device__ uint32_t term(uint32_t column, int row) const {
    if constexpr (P::counter_cache == CounterCache::tables) {
      return cipher_.rounds.term(column, row);
    } else {
      return aes::term<1, Rotation::byte_perm>(StaticTables<Memory::constant, false>{}, column, row);
    }
  }

  __device__ uint32_t byte14_term(uint32_t line) const { return term(byte14(line) << 16 ^ key_, 2); }

  __device__ __forceinline__ Block ripple(uint32_t line) const {
    const uint32_t column = column_ ^ byte14_term(line);
    return {{term(column, 1), term(column, 0), term(column, 3), term(column, 2)}};
  }

  __device__ __forceinline__ void refresh(uint32_t line) {
    counters(line, kept_);
    cipher_.template apply<0, 1>(kept_);
    column_ = kept_[0].column[1] ^ byte14_term(line);
    cipher_.template apply<2, 2>(kept_);
    const Block moving = ripple(line);
#pragma unroll
    for (int k = 0; k < n; ++k) kept_[k] = kept_[k] ^ moving;
  }

 public:
  __device__ CachedKeystream(const Cipher<P>& cipher, const Share<P>& share, const Number& start)
      : Plain(cipher, share, start) {
    Block key[1] = {};
    cipher.template apply<0, 0>(key);
    key_ = key[0].column[3];
  }

  // Call it for each line of the share, in order.
  __device__ __forceinline__ void next(uint32_t line, Block (&blocks)[n]) {
    if (line == share_.first || byte14(line) == 0) refresh(line);
    const Block moving = ripple(line);
#pragma unroll
    for (int k = 0; k < n; ++k) blocks[k] = kept_[k] ^ moving;
    cipher_.template apply<3>(blocks);
  }
};

}  // namespace aes
