// An S-box with a table of its own. `start` is its place in shared memory, if it goes there.
#pragma once

#include "block.cuh"
#include "field.cuh"
#include "policy.cuh"

namespace aes {

// A byte an entry. In shared memory each word of four entries is repeated `replicas` times, so 32
// gives Tezcan's packed S[64][32][4], which has a copy in every bank.
template <Memory memory, bool inverse, int start = 0, int replicas = 1>
struct ByteSBox {
  static constexpr int bytes = memory == Memory::shared ? 256 * replicas : 0;

  __device__ void fill() const {
    if constexpr (memory == Memory::shared) {
      uint32_t* words = reinterpret_cast<uint32_t*>(gpu::dynamic_shared() + start);
      for (uint32_t i = threadIdx.x; i < bytes / 4; i += blockDim.x) {
        words[i] = load_bytes<4>(&global_sbox<inverse>.at[i / replicas * 4]).column[0];
      }
    }
  }

  __device__ uint32_t operator()(uint32_t x) const {
    if constexpr (memory == Memory::constant) return constant_sbox<inverse>.at[x];
    else if constexpr (memory == Memory::global) return global_sbox<inverse>.at[x];
    else return gpu::dynamic_shared()[start + (x / 4 * 4 * replicas | threadIdx.x % replicas * 4 | x % 4)];
  }
};

// A word an entry, in shared memory.
template <bool inverse, int start, int replicas>
struct WideSBox {
  static constexpr int bytes = 1024 * replicas;

  __device__ static uint32_t* words() { return reinterpret_cast<uint32_t*>(gpu::dynamic_shared() + start); }

  __device__ void fill() const {
    for (uint32_t i = threadIdx.x; i < bytes / 4; i += blockDim.x) words()[i] = global_sbox<inverse>.at[i / replicas];
  }

  __device__ uint32_t operator()(uint32_t x) const { return words()[x * replicas | threadIdx.x % replicas]; }
};

struct NoSBox {
  static constexpr int bytes = 0;
  __device__ void fill() const {}
};

// The last round's, for the T-table method.
template <class P, int start, LastRound kind = P::last_round>
struct LastSBox : ByteSBox<P::memory, P::inverse, start, kind == LastRound::packed ? 32 : 1> {};

template <class P, int start>
struct LastSBox<P, start, LastRound::wide> : WideSBox<P::inverse, start, (P::replicas < 8 ? P::replicas : 8)> {};

template <class P, int start>
struct LastSBox<P, start, LastRound::ttable> : NoSBox {};

}  // namespace aes
