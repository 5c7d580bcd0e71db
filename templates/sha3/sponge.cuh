// The sponge: one message in, one output out, by whichever method.
#pragma once

#include "spread_state.cuh"
#include "thread_state.cuh"

namespace sha3 {

struct Message {
  const uint8_t* data;
  uint64_t length;
};

template <class P, Method method = P::method>
struct State : SpreadState<P> {};

template <class P>
struct State<P, Method::thread> : ThreadState<P> {};

template <class P>
class Sponge {
  State<P> state_;

  template <int unroll, int first, int end>
  __device__ __forceinline__ void rounds() {
#pragma unroll(unroll)
    for (int number = first; number < end; ++number) state_.round(number);
  }

 public:
  // The first and last rounds stand outside the loop. The compiler can then drop what a short message's zeros
  // make needless, and what does not reach the digest: two thirds of the last round.
  __device__ __forceinline__ void absorb(Message message, bool aligned) {
    for (;; message.data += P::rate, message.length -= P::rate) {
      const Chunk<P> chunk{message.data,
                           message.length < Chunk<P>::plenty ? uint32_t(message.length) : Chunk<P>::plenty};
      state_.absorb(chunk, aligned);
      state_.round(0);
      rounds<P::fast || P::fast_length == 0 ? P::unroll : 1, 1, kRounds - 1>();
      if (chunk.is_last()) break;
      state_.round(kRounds - 1);
    }
    state_.round(kRounds - 1);
  }

  // Takes the next block off a message at any address. Returns whether it was the last.
  __device__ __forceinline__ bool absorb_block(Message& rest) {
    const Chunk<P> chunk{rest.data, rest.length < Chunk<P>::plenty ? uint32_t(rest.length) : Chunk<P>::plenty};
    state_.absorb(chunk, false);
    state_.round(0);
    rounds<P::unroll, 1, kRounds - 1>();
    state_.round(kRounds - 1);
    rest.data += P::rate;
    rest.length -= P::rate;
    return chunk.is_last();
  }

  __device__ __forceinline__ void squeeze(uint8_t* to, uint64_t size) {
    for (;; to += P::rate, size -= P::rate) {
      state_.squeeze(to, size < P::rate ? uint32_t(size) : P::rate);
      if (size <= P::rate) break;
      rounds<1, 0, kRounds>();
    }
  }
};

}  // namespace sha3
