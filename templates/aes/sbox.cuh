// The S-box of the last round, when it has a table of its own. `start` is its place in shared memory.
#pragma once

#include "block.cuh"
#include "field.cuh"
#include "policy.cuh"

namespace aes {

template <class P, int start>
class SBoxTable {
  static constexpr bool packed = P::last_round == LastRound::packed;
  static constexpr bool in_shared = P::memory == Memory::shared && P::last_round != LastRound::ttable;
  // Packed is Tezcan's S[64][32][4]: each word of the plain table, once in every bank.
  static constexpr int replicas = packed ? 32 : 1;

 public:
  static constexpr int bytes = in_shared ? 256 * replicas : 0;

  __device__ void fill() const {
    if constexpr (in_shared) {
      uint32_t* words = reinterpret_cast<uint32_t*>(gpu::dynamic_shared() + start);
      for (uint32_t i = threadIdx.x; i < bytes / 4; i += P::block_size) {
        const uint8_t* four = &global_sbox.at[i / replicas * 4];
        words[i] = four[0] | four[1] << 8 | four[2] << 16 | uint32_t(four[3]) << 24;
      }
    }
  }

  __device__ uint32_t operator()(uint32_t x) const {
    if constexpr (P::memory == Memory::constant) return constant_sbox.at[x];
    else if constexpr (P::memory == Memory::global) return global_sbox.at[x];
    else return gpu::dynamic_shared()[start + x / 4 * 4 * replicas + threadIdx.x % replicas * 4 + x % 4];
  }
};

}  // namespace aes
