// Blocks that are in registers already. The SHA-3 template's states load a block as they absorb it, and rely on other
// warps to fill the wait. Here there may be no other warp, so each block is loaded while the one before is permuted.
#pragma once

#include "sha3/chunk.cuh"

namespace parallelhash {

// Policies that give a state the chunks below.
template <class P>
struct AllLanesLoaded : P {};

template <class P>
struct OwnLaneLoaded : P {};

}  // namespace parallelhash

namespace sha3 {

// For a ThreadState.
template <class P>
struct Chunk<parallelhash::AllLanesLoaded<P>> {
  static constexpr uint32_t lanes = P::rate / 8;
  uint64_t values[lanes];
  bool last;

  __device__ bool is_last() const { return last; }

  __device__ __forceinline__ void read(bool, uint64_t (&to)[lanes]) const {
#pragma unroll
    for (uint32_t i = 0; i < lanes; ++i) to[i] = values[i];
  }
};

// For a SpreadState, of a message that has its padding already.
template <class P>
struct Chunk<parallelhash::OwnLaneLoaded<P>> {
  static constexpr uint32_t lanes = P::rate / 8;
  uint64_t value;

  __device__ bool is_last() const { return false; }
  __device__ uint64_t lane(uint32_t) const { return value; }
};

}  // namespace sha3
