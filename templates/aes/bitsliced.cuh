// The bitsliced method: a thread encrypts several blocks at once, by logic instructions alone.
#pragma once

#include "cipher.cuh"
#include "planes.cuh"
#include "sbox_circuit.cuh"
#include "share.cuh"

namespace aes {

// The middle rounds' keys, as planes of n copies.
template <class P, KeyStore store = P::round_keys>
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

  __device__ static uint32_t* keys() { return reinterpret_cast<uint32_t*>(gpu::dynamic_shared() + kStagingBytes<P>); }

  __device__ explicit KeyPlanes(const SlicedSchedule& parameters) {
    const KeyPlanes<P, KeyStore::parameters> source(parameters);
    for (int i = threadIdx.x; i < (P::rounds - 1) * words; i += P::block_size) {
      keys()[i] = source(i / words + 1, i % words / 8, i % 8);
    }
    __syncthreads();
  }

  __device__ __forceinline__ uint32_t operator()(int round, int w, int b) const {
    return keys()[(round - 1) * words + 8 * w + b];
  }
};

template <class P>
class Cipher<P, Method::bitsliced> {
  static constexpr int n = P::in_flight;
  static_assert(!P::inverse, "the bitsliced method only encrypts");

  const KeyPlanes<P> keys_;

  __device__ __forceinline__ static Planes<n> substitute_and_shift(Planes<n> s) {
#pragma unroll
    for (int w = 0; w < s.words; ++w) substitute_planes(s.word[w]);
    return shift_rows(s);
  }

 public:
  const SlicedSchedule& schedule;

  // Every thread of the block must construct one.
  __device__ explicit Cipher(const SlicedSchedule& schedule) : keys_(schedule), schedule(schedule) {}

  // Round 0.
  __device__ __forceinline__ Planes<n> begin(Block (&blocks)[n]) const {
#pragma unroll
    for (int k = 0; k < n; ++k) blocks[k] = blocks[k] ^ schedule.keys[0];
    return to_planes(blocks);
  }

  template <int first, int final = P::rounds - 1>
  __device__ __forceinline__ Planes<n> middle(Planes<n> s) const {
#pragma unroll(P::unroll)
    for (int round = first; round <= final; ++round) {
      s = mix_columns(substitute_and_shift(s), [&](int w, int b) { return keys_(round, w, b); });
    }
    return s;
  }

  // The last round. Its key is added to whole blocks, where CTR adds the data in the same instruction.
  __device__ __forceinline__ void finish(const Planes<n>& s, Block (&blocks)[n]) const {
    from_planes(substitute_and_shift(s), blocks);
#pragma unroll
    for (int k = 0; k < n; ++k) blocks[k] = blocks[k] ^ schedule.keys[P::rounds];
  }

  __device__ __forceinline__ void apply(Block (&blocks)[n]) const { finish(middle<1>(begin(blocks)), blocks); }

  __device__ __forceinline__ Block alone(const Block& block) const {
    return apply_alone<P::rounds>(BytewiseRounds<Memory::circuit, false>{}, schedule, block);
  }
};

}  // namespace aes
