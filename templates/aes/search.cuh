// Exhaustive key search over a bounded range, with the key schedule on the GPU: Tezcan's benchmark.
#pragma once

#include "share.cuh"
#include "traced.cuh"

namespace aes {

// One key's encryption of the plaintext, stopped before its last two rounds.
template <class P>
class Candidate {
  static constexpr int key_words = P::rounds - 6, last = P::rounds;
  // The key's last word comes in with round key 0 or 1, and has reached the whole state two rounds later.
  static constexpr int last_traced = P::key_cache == KeyCache::off ? 0 : (key_words - 1) / 4 + 2;

  const TTableRounds<P>& rounds_;
  Traced words_[4 * (last + 1)];  // Every index is known at compile time, so only the live ones take registers.
  Block state_;

  __device__ __forceinline__ Block round_key(int round) {
    Block key;
#pragma unroll
    for (int i = 4 * round; i < 4 * round + 4; ++i) {
      if (i >= key_words) {
        const TracedRounds<P> traced{rounds_};
        Traced previous = words_[i - 1];
        if (i % key_words == 0) {
          previous = traced.substitute_word(previous, 1) ^ Traced::fixed(round_constant(i / key_words));
        } else if (key_words == 8 && i % 8 == 4) {
          previous = traced.substitute_word(previous, 0);
        }
        words_[i] = words_[i - key_words] ^ previous;
      }
      key.column[i % 4] = words_[i].now;
    }
    return key;
  }

  // As a middle round takes it.
  __device__ __forceinline__ Block middle_key(int round) {
    Block key = round_key(round);
    if constexpr (TTableRounds<P>::turns_keys) {
#pragma unroll
      for (int c = 0; c < 4; ++c) key.column[c] = rotate<P::rotation>(key.column[c], 2);
    }
    return key;
  }

 public:
  __device__ __forceinline__ Candidate(const TTableRounds<P>& rounds, const Traced (&key)[key_words],
                                       const Block& plaintext)
      : rounds_(rounds) {
#pragma unroll
    for (int i = 0; i < key_words; ++i) words_[i] = key[i];
    Traced s[4];
#pragma unroll
    for (int c = 0; c < 4; ++c) s[c] = Traced::fixed(plaintext.column[c]) ^ key[c];
#pragma unroll
    for (int round = 1; round <= last_traced; ++round) {
      const Traced before[4] = {s[0], s[1], s[2], s[3]};
      round_key(round);
#pragma unroll
      for (int c = 0; c < 4; ++c) s[c] = TracedRounds<P>{rounds}.middle_column(before, c, words_[4 * round + c]);
    }
    state_ = {{s[0].now, s[1].now, s[2].now, s[3].now}};
#pragma unroll
    for (int round = last_traced + 1; round < last - 1; ++round)
      state_ = rounds_.template round<false>(state_, middle_key(round));
  }

  // Most keys are turned away by a part of the ciphertext. A hit agrees in all 128 bits.
  __device__ __forceinline__ bool gives(const Block& ciphertext) {
    const Block key = middle_key(last - 1);
    if constexpr (P::decide == Decide::byte) {
      // Whatever the key size, the last round key opens with a step that rotates and substitutes.
      const uint32_t key_byte = words_[4 * last - key_words].now ^ round_constant(4 * last / key_words) ^
                                rounds_.substitute_byte(words_[4 * last - 1].now, 1);
      const uint32_t byte = rounds_.substitute_byte(rounds_.middle_column(state_, 0, key.column[0]), 0);
      if ((byte ^ key_byte ^ ciphertext.column[0]) & 0xff) return false;
    }
    const Block s = rounds_.template round<false>(state_, key), last_key = round_key(last);
    if (P::decide != Decide::block && rounds_.last_column(s, 0, last_key.column[0]) != ciphertext.column[0])
      return false;
    const Block difference = rounds_.template round<true>(s, last_key) ^ ciphertext;
    return (difference.column[0] | difference.column[1] | difference.column[2] | difference.column[3]) == 0;
  }
};

// `found` starts as all ones and gets the lowest offset of a key that fits. `tried` starts at 0 and
// counts the keys tried, so that a gap in the range shows even when no key lies in it.
template <class P>
__global__ void __launch_bounds__(P::block_size, P::min_blocks)
    search_kernel(Block plaintext, Block ciphertext, Number start, uint64_t keys, unsigned long long* found,
                  unsigned long long* tried) {
  static_assert(P::in_flight == 1 && P::lanes == 1, "a thread tries one key at a time");
  constexpr int key_words = P::rounds - 6;
  constexpr bool cached = P::key_cache != KeyCache::off;
  const TTableRounds<P> rounds{};
  rounds.fill();
  __syncthreads();
  const Share<P> share(keys, uint32_t(start.limb[0] % kLineBlocks<P>));
  const Number origin = line_origin<P>(start);
  uint32_t count = 0;
  for (uint32_t line = share.first; line < share.end;) {
    uint32_t columns[key_words];
    count_up(origin, uint64_t(line) * kLineBlocks<P>, columns);
    Traced key[key_words];
#pragma unroll
    for (int i = 0; i < key_words; ++i) key[i] = Traced::fixed(columns[i]);
    // The key's last byte is the thread's slot, and the one before it counts lines.
    const uint32_t kept = (columns[key_words - 1] & 0xffff) | share.slot(0) << 24;
    uint32_t step = byte_of(columns[key_words - 1], 2);
    do {
      key[key_words - 1] = {kept | step << 16, kept, cached ? 0b0100 : kAllRows, 0b1000};
      const uint64_t index = share.index(line, 0);
      const bool hit = Candidate<P>(rounds, key, plaintext).gives(ciphertext), inside = share.holds(index);
      if (hit && inside) atomicMin(found, static_cast<unsigned long long>(index));
      count += inside;
      ++line, ++step;
    } while (cached && line < share.end && step < 256);
  }
  for (uint32_t apart = 16; apart != 0; apart /= 2) count += __shfl_sync(~0u, count, threadIdx.x % 32 ^ apart);
  if (threadIdx.x % 32 == 0) atomicAdd(tried, static_cast<unsigned long long>(count));
}

}  // namespace aes
