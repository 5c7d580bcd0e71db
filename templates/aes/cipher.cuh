// AES under one key, in the policy's direction, by whichever method. Modes of operation see only this.
#pragma once

#include "bytewise.cuh"
#include "cooperate.cuh"
#include "round_keys.cuh"

namespace aes {

template <class P, Method method = P::method>
struct Rounds : TTableRounds<P> {};

template <class P>
struct Rounds<P, Method::bytewise> : BytewiseRounds<P::sbox, P::inverse> {};

template <class R>
__device__ __forceinline__ const Block* keys_for(const Schedule& schedule) {
  return R::turns_keys ? schedule.turned : schedule.keys;
}

// A whole block in one thread and little code, for the odd block that a mode treats apart.
template <int count, class R>
__device__ __forceinline__ Block apply_alone(const R& rounds, const Schedule& schedule, Block s) {
  const Block* keys = keys_for<R>(schedule);
  s = s ^ keys[0];
#pragma unroll 1
  for (int round = 1; round < count; ++round) s = rounds.template round<false>(s, keys[round]);
  return rounds.template round<true>(s, keys[count]);
}

// bitsliced.cuh has the one for its method.
template <class P, Method method = P::method>
class Cipher {
  using Slice = SliceOf<P>;

  const Schedule& schedule_;
  const RoundKeys<P, Rounds<P>::bytes> keys_;

  template <bool last>
  __device__ __forceinline__ Slice step(const Slice& s, const Slice& key) const {
    if constexpr (P::lanes == 1) return rounds.template round<last>(s, key);
    else return round_together<last>(rounds, s, key);
  }

 public:
  // Of shared memory.
  static constexpr int bytes = Rounds<P>::bytes + (P::round_keys == KeyStore::shared ? 16 * (P::rounds + 1) : 0);

  const Rounds<P> rounds{};

  // Every thread of the block must construct one.
  __device__ explicit Cipher(const Schedule& schedule) : schedule_(schedule), keys_(keys_for<Rounds<P>>(schedule)) {
    rounds.fill();
    __syncthreads();
  }

  // Takes n independent blocks through rounds `first` to `final`, side by side. Round 0 only adds the key.
  // The whole warp must call it together.
  template <int first = 0, int final = P::rounds, int n>
  __device__ __forceinline__ void apply(Slice (&slices)[n]) const {
    if constexpr (first == 0) {
      const Slice key = keys_[0];
#pragma unroll
      for (int k = 0; k < n; ++k) slices[k] = slices[k] ^ key;
    }
#pragma unroll(P::unroll)
    for (int round = first == 0 ? 1 : first; round <= (final == P::rounds ? final - 1 : final); ++round) {
      const Slice key = keys_[round];
#pragma unroll
      for (int k = 0; k < n; ++k) slices[k] = step<false>(slices[k], key);
    }
    if constexpr (final == P::rounds) {
      const Slice key = keys_[final];
#pragma unroll
      for (int k = 0; k < n; ++k) slices[k] = step<true>(slices[k], key);
    }
  }

  __device__ __forceinline__ Block alone(const Block& block) const {
    return apply_alone<P::rounds>(rounds, schedule_, block);
  }
};

}  // namespace aes
