// Where a thread finds its slice of each round key. The keys arrive with each launch, so streams
// never share them.
#pragma once

#include "block.cuh"
#include "policy.cuh"

namespace aes {

// `start` is the keys' place in shared memory, if they go there.
template <class P, int start, KeyStore store = P::round_keys>
struct RoundKeys;

template <class P, int start>
struct RoundKeys<P, start, KeyStore::parameters> {
  const Block* keys;

  __device__ explicit RoundKeys(const Block* parameters) : keys(parameters) {}

  __device__ SliceOf<P> operator[](int round) const {
    return gather_slice<P>([&](uint32_t c) { return keys[round].column[c]; });
  }
};

template <class P, int start>
struct RoundKeys<P, start, KeyStore::shared> {
  __device__ static Block* keys() { return reinterpret_cast<Block*>(gpu::dynamic_shared() + start); }

  __device__ explicit RoundKeys(const Block* parameters) {
    if (threadIdx.x <= P::rounds) keys()[threadIdx.x] = parameters[threadIdx.x];
  }

  __device__ SliceOf<P> operator[](int round) const {
    return gather_slice<P>([&](uint32_t c) { return keys()[round].column[c]; });
  }
};

// Lane l of each warp holds words l and l + 32 of the schedule.
template <class P, int start>
struct RoundKeys<P, start, KeyStore::shuffle> {
  uint32_t early, late;

  __device__ explicit RoundKeys(const Block* parameters) {
    const uint32_t round = threadIdx.x % 32 / 4, c = threadIdx.x % 4;
    early = parameters[round].column[c];
    late = round + 8 <= P::rounds ? parameters[round + 8].column[c] : 0;
  }

  __device__ SliceOf<P> operator[](int round) const {
    return gather_slice<P>([&](uint32_t c) { return __shfl_sync(~0u, round < 8 ? early : late, round % 8 * 4 + c); });
  }
};

template <class P, int start>
struct RoundKeys<P, start, KeyStore::registers> {
  SliceOf<P> keys[P::rounds + 1];

  // They come by shuffle, or the compiler would see through the copy and read the parameters after all.
  __device__ explicit RoundKeys(const Block* parameters) {
    const RoundKeys<P, start, KeyStore::shuffle> spread(parameters);
#pragma unroll
    for (int round = 0; round <= P::rounds; ++round) keys[round] = spread[round];
  }

  __device__ SliceOf<P> operator[](int round) const { return keys[round]; }
};

}  // namespace aes
