// Where a thread finds the round keys. They arrive with each launch, so streams never share them.
#pragma once

#include "block.cuh"
#include "policy.cuh"

namespace aes {

// `start` is the keys' place in shared memory, if they go there.
template <class P, int start>
class RoundKeys {
  static constexpr bool in_shared = P::round_keys == KeyStore::shared;

  __device__ const Schedule& schedule() const {
    if constexpr (in_shared) return *reinterpret_cast<const Schedule*>(gpu::dynamic_shared() + start);
    else return parameters_;
  }

  const Schedule& parameters_;

 public:
  __device__ explicit RoundKeys(const Schedule& parameters) : parameters_(parameters) {}

  __device__ void fill() const {
    if constexpr (in_shared) {
      Schedule& copy = *reinterpret_cast<Schedule*>(gpu::dynamic_shared() + start);
      if (threadIdx.x <= P::rounds) {
        copy.keys[threadIdx.x] = parameters_.keys[threadIdx.x];
        copy.turned[threadIdx.x] = parameters_.turned[threadIdx.x];
      }
    }
  }

  __device__ uint32_t word(int round, int c) const { return schedule().keys[round].column[c]; }
  __device__ uint32_t turned(int round, int c) const { return schedule().turned[round].column[c]; }
};

}  // namespace aes
