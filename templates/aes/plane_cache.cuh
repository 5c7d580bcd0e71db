// Counter caching for the bitsliced method, with no table.
#pragma once

#include "keystream.cuh"

namespace aes {

// As in CachedKeystream, the state after round two is a ripple that depends on the line, plus a part that a
// slot keeps for 256 lines. Here that part is kept as planes, so the counters need no transposing either.
// The lanes of a warp compute the ripples of 32 lines at once.
template <class P>
class CachedPlanes : PlainKeystream<P> {
  using Plain = PlainKeystream<P>;
  using Plain::cipher_, Plain::share_, Plain::origin_, Plain::counters, Plain::byte14;
  static constexpr int n = P::in_flight;
  static_assert(kLineBlocks<P> == 256, "a line must share byte 14");

  Planes<n> kept_ = {};
  Block ripples_ = {};

  __device__ __forceinline__ Block ripple(uint32_t line) const {
    using Steps = BytewiseRounds<Memory::circuit, false>;
    const Block* keys = cipher_.schedule.keys;
    const Block counter = counter_block(origin_, uint64_t(line) * kLineBlocks<P>);
    const uint32_t column = mix(Steps{}.sub_bytes(Steps::shift_rows(counter ^ keys[0], 1))) ^ keys[1].column[1];
    const uint32_t bytes = Steps{}.sub_bytes(column);
    return {{mix(bytes & 0xff00), mix(bytes & 0xff), mix(bytes & 0xff000000), mix(bytes & 0xff0000)}};
  }

  // Lane 8r + b makes row r of plane b from the ripple that lane `source` holds, and then all read them all.
  __device__ __forceinline__ Planes<n> add_ripple(Planes<n> s, uint32_t source) const {
    const Block block = from_lane(ripples_, source);
    const uint32_t own = plane_of_copies(block, threadIdx.x % 32);
#pragma unroll
    for (int i = 0; i < 4 * n; ++i) {
      s[i] ^= regroup<n>([=](int row, int b) { return __shfl_sync(~0u, own, 8 * row + b); }, i / 8, i % 8);
    }
    return s;
  }

 public:
  using Plain::Plain;

  // Call it for each line of the share, in order.
  __device__ __forceinline__ void next(uint32_t line, Block (&blocks)[n]) {
    const uint32_t source = (line - share_.first) % 32;
    if (source == 0) ripples_ = ripple(line + threadIdx.x % 32);
    if (line == share_.first || byte14(line) == 0) {
      counters(line, blocks);
      kept_ = add_ripple(cipher_.template middle<1, 2>(cipher_.begin(blocks)), source);
    }
    cipher_.finish(cipher_.template middle<3>(add_ripple(kept_, source)), blocks);
  }
};

}  // namespace aes
