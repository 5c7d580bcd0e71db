// The keystream of one message of a batch, whose key is expanded here. Each of the message's lanes has one.
#pragma once

#include "aes/hybrid.cuh"
#include "polyval.cuh"

namespace gcm {

// The rounds for key schedules and single blocks. Only their tables, if they have any, are shared by all messages.
template <class P, bool tabled = P::method == aes::Method::ttable || P::method == aes::Method::hybrid>
struct BlockRounds : aes::TTableRounds<P> {
  __device__ uint32_t sub_bytes(uint32_t column) const { return this->substitute_word(column, 0); }
};

template <class P>
struct BlockRounds<P, false> : aes::BytewiseRounds<P::sbox, false> {};

// A loop over the rounds cannot index registers.
template <class P>
constexpr bool kKeysInRegisters = P::method == aes::Method::ttable && P::message_keys == aes::KeyStore::registers;

template <class P, class Rounds>
class MessageCipher {
  static constexpr int n = P::in_flight, key_words = P::rounds - 6;
  static constexpr bool in_registers = kKeysInRegisters<P>;
  static constexpr bool caches = P::method == aes::Method::ttable && P::counter_cache != aes::CounterCache::off;
  static constexpr int unroll = P::method == aes::Method::ttable ? P::rounds : 1;

  const Rounds& rounds_;
  const uint32_t* const nonce_;
  Block* const shared_keys_;
  Block own_keys_[in_registers ? P::rounds + 1 : 1];

  // Only a counter's last byte changes within a run of 256, and it reaches only column 0 in round one. So the state
  // after round two is `kept_` plus five look-ups, in place of 32.
  uint32_t run_ = ~0u, last_key_ = 0, column_ = 0;
  Block kept_ = {};

  __device__ __forceinline__ Block key(int round) const {
    if constexpr (in_registers) return own_keys_[round];
    else return shared_keys_[round];
  }

  __device__ __forceinline__ Block counter_block(uint32_t counter) const {
    return {{nonce_[0], nonce_[1], nonce_[2], reversed(counter)}};
  }

  __device__ __forceinline__ Block middle_round(const Block& state, Block round_key) const {
#pragma unroll
    for (int c = 0; c < 4 && Rounds::turns_keys; ++c) round_key.column[c] = aes::rows_up(round_key.column[c], 2);
    return rounds_.template round<false>(state, round_key);
  }

  template <int first, int count>
  __device__ __forceinline__ void later_rounds(Block (&states)[count]) const {
#pragma unroll(unroll)
    for (int round = first; round < P::rounds; ++round) {
      const Block round_key = key(round);
#pragma unroll
      for (int k = 0; k < count; ++k) states[k] = middle_round(states[k], round_key);
    }
    const Block round_key = key(P::rounds);
#pragma unroll
    for (int k = 0; k < count; ++k) states[k] = rounds_.template round<true>(states[k], round_key);
  }

  __device__ __forceinline__ Block ripple(uint32_t column) const {
    return {{rounds_.term(column, 0), rounds_.term(column, 3), rounds_.term(column, 2), rounds_.term(column, 1)}};
  }

  __device__ __forceinline__ Block after_round_two(uint32_t counter) {
    if (counter >> 8 != run_) {
      const Block first_key = key(0), start = counter_block(counter) ^ first_key, state = middle_round(start, key(1));
      run_ = counter >> 8, last_key_ = first_key.column[3] >> 24;
      column_ = state.column[0] ^ rounds_.term(start.column[3], 3);
      kept_ = middle_round(state, key(2)) ^ ripple(state.column[0]);
    }
    return kept_ ^ ripple(column_ ^ rounds_.term((counter ^ last_key_) << 24, 3));
  }

  __device__ __forceinline__ static aes::Planes<n> substitute_and_shift(aes::Planes<n> s) {
#pragma unroll
    for (int w = 0; w < s.words; ++w) aes::substitute_planes(s.word[w]);
    return aes::shift_rows(s);
  }

  // Each round key is spread into planes as it is needed, since there is no room for those of every message.
  __device__ __forceinline__ void sliced_rounds(Block (&states)[n]) const {
    aes::Planes<n> s = aes::to_planes(states);
#pragma unroll 1
    for (int round = 1; round < P::rounds; ++round) {
      s = aes::mix_columns(substitute_and_shift(s), [](int, int) { return 0u; });
      const Block k = key(round);
#pragma unroll
      for (int row = 0; row < 4; ++row) {
        const uint32_t pair = 0x40 + 0x11 * row;
        const uint32_t bytes = gpu::permute(gpu::permute(k.column[0], k.column[1], pair),
                                            gpu::permute(k.column[2], k.column[3], pair), 0x5410);
#pragma unroll
        for (int bit = 0; bit < 8; ++bit) s.word[row][bit] ^= (bytes >> bit & 0x01010101) * 0xff;
      }
    }
    aes::from_planes(substitute_and_shift(s), states);
    const Block round_key = key(P::rounds);
#pragma unroll
    for (int k = 0; k < n; ++k) states[k] = states[k] ^ round_key;
  }

 public:
  // The whole warp must construct them together.
  __device__ __forceinline__ MessageCipher(const Rounds& rounds, const uint32_t* key, const uint32_t* nonce,
                                           Block* shared_keys)
      : rounds_(rounds), nonce_(nonce), shared_keys_(shared_keys) {
    uint32_t words[4 * (P::rounds + 1)];
    if constexpr (!in_registers) __syncwarp();  // The last message's keys are no longer read.
#pragma unroll
    for (int i = 0; i < 4 * (P::rounds + 1); ++i) {
      if (i < key_words) {
        words[i] = key[i];
      } else {
        uint32_t previous = words[i - 1];
        if (i % key_words == 0)
          previous = aes::rows_up(rounds.sub_bytes(previous), 1) ^ aes::round_constant(i / key_words);
        else if (key_words == 8 && i % 8 == 4) previous = rounds.sub_bytes(previous);
        words[i] = words[i - key_words] ^ previous;
      }
      if (i % 4 != 3) continue;
      const Block round_key = {{words[i - 3], words[i - 2], words[i - 1], words[i]}};
      if constexpr (in_registers) own_keys_[i / 4] = round_key;
      else if (threadIdx.x % P::message_lanes == 0) shared_keys[i / 4] = round_key;
    }
    if constexpr (!in_registers) __syncwarp();
  }

  __device__ __forceinline__ Block encrypted_zero() const {
    Block state[1] = {key(0)};
    later_rounds<1>(state);
    return state[0];
  }

  __device__ __forceinline__ void pads(const uint32_t (&counters)[n], Block (&blocks)[n]) {
#pragma unroll
    for (int k = 0; k < n; ++k) {
      if constexpr (caches) blocks[k] = after_round_two(counters[k]);
      else blocks[k] = counter_block(counters[k]) ^ key(0);
    }
    if constexpr (P::method == aes::Method::bitsliced) sliced_rounds(blocks);
    else later_rounds<caches ? 3 : 1>(blocks);
  }
};

}  // namespace gcm
