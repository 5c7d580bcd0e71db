// The bitsliced method: a thread encrypts or decrypts several blocks at once, by logic instructions alone.
#pragma once

#include "cipher.cuh"
#include "inverse_sbox_circuit.cuh"
#include "key_planes.cuh"
#include "sbox_circuit.cuh"

namespace aes {

template <class P>
class Cipher<P, Method::bitsliced> {
  static constexpr int n = P::in_flight;

  const KeyPlanes<P> keys_;

  __device__ __forceinline__ static Planes<n> substitute_and_shift(Planes<n> s) {
#pragma unroll
    for (int w = 0; w < s.words; ++w) {
      if constexpr (P::inverse) unsubstitute_planes(s.word[w]);
      else substitute_planes(s.word[w]);
    }
    if constexpr (P::inverse) return unshift_rows(s);
    else return shift_rows(s);
  }

 public:
  const Schedule& schedule;

  // Every thread of the block must construct one.
  template <class Keys>
  __device__ explicit Cipher(const Keys& schedule) : keys_(schedule), schedule(schedule) {}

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
      if constexpr (P::inverse) {
        s = unmix_columns(substitute_and_shift(s), [&](int w, int b) { return keys_(round, w, b); });
      } else {
        s = mix_columns(substitute_and_shift(s), [&](int w, int b) { return keys_(round, w, b); });
      }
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
    return apply_alone<P::rounds>(BytewiseRounds<Memory::circuit, P::inverse>{}, schedule, block);
  }
};

}  // namespace aes
