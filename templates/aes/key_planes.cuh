// The middle rounds' keys for the bitsliced method: folded, and as the planes of n copies.
#pragma once

#include "field.cuh"
#include "planes.cuh"
#include "share.cuh"

namespace aes {

// Where they go in shared memory, if they go there.
template <class P>
constexpr int kKeyPlanesStart = kStagingBytes<P>;

template <class P, KeyStore store = P::key_planes>
struct KeyPlanes;

template <class P>
struct KeyPlanes<P, KeyStore::parameters> {
  const SlicedSchedule& schedule;

  __device__ explicit KeyPlanes(const SlicedSchedule& parameters) : schedule(parameters) {}

  __device__ __forceinline__ uint32_t operator()(int round, int w, int b) const {
    return regroup<P::in_flight>([&](int row, int bit) { return schedule.planes[round - 1][row][bit]; }, w, b);
  }
};

template <class P>
struct KeyPlanes<P, KeyStore::shared> {
  static constexpr int words = 4 * P::in_flight;
  static constexpr int bytes = 4 * words * (P::rounds - 1);

  __device__ static uint32_t* keys() { return reinterpret_cast<uint32_t*>(gpu::dynamic_shared() + kKeyPlanesStart<P>); }

  __device__ explicit KeyPlanes(const SlicedSchedule& parameters) {
    const KeyPlanes<P, KeyStore::parameters> source(parameters);
    for (int i = threadIdx.x; i < (P::rounds - 1) * words; i += P::block_size) {
      keys()[i] = source(i / words + 1, i % words / 8, i % 8);
    }
    __syncthreads();
  }

  __device__ explicit KeyPlanes(const Schedule& parameters) {
    static_assert(P::in_flight == 8, "plane_of_copies makes 8 copies");
#pragma unroll 1
    for (int i = threadIdx.x; i < (P::rounds - 1) * words; i += P::block_size) {
      Block folded;
#pragma unroll
      for (int c = 0; c < 4; ++c) folded.column[c] = fold(parameters.keys[i / words + 1].column[c]);
      keys()[i] = plane_of_copies(folded, i % words);
    }
    __syncthreads();
  }

  __device__ __forceinline__ uint32_t operator()(int round, int w, int b) const {
    return keys()[(round - 1) * words + 8 * w + b];
  }
};

}  // namespace aes
