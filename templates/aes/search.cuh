// Exhaustive key search over a bounded range, with the key schedule on the GPU: Tezcan's benchmark.
#pragma once

#include "share.cuh"
#include "ttable.cuh"

namespace aes {

// What keys that differ only in their last word share. That word is column `column` of round key
// `round`, and all that is computed before it comes in is the same for them.
template <class P>
struct Prefix {
  static constexpr int key_words = P::rounds - 6, round = (key_words - 1) / 4, column = (key_words - 1) % 4;

  Block state;  // Before that round key is added.
  Block terms;  // What the columns before `column` add to the next round.

  __device__ __forceinline__ Prefix(const TTableRounds<P>& rounds, const uint32_t (&key)[key_words],
                                    const Block& plaintext)
      : state(plaintext) {
    if constexpr (round == 1)
      state = rounds.template round<false>(plaintext ^ Block{{key[0], key[1], key[2], key[3]}}, Block{});
    Block keyed = state;
#pragma unroll
    for (int c = 0; c < column; ++c) keyed.column[c] ^= key[4 * round + c];
    terms = terms_of(rounds, keyed, 0, column);
  }

  __device__ __forceinline__ static Block terms_of(const TTableRounds<P>& rounds, const Block& s, int first, int end) {
    Block sum = {};
#pragma unroll
    for (int c = first; c < end; ++c) {
#pragma unroll
      for (int row = 0; row < 4; ++row) sum.column[(c + 4 - row) % 4] ^= rounds.term(s.column[c], row);
    }
    return sum;
  }
};

// One key's encryption of the plaintext, stopped before its last two rounds.
template <class P>
class Candidate {
  static constexpr int key_words = P::rounds - 6, last = P::rounds;

  const TTableRounds<P>& rounds_;
  uint32_t words_[4 * (last + 1)];  // Every index is known at compile time, so only the live ones take registers.
  Block state_;

  __device__ __forceinline__ Block round_key(int round) {
    Block key;
#pragma unroll
    for (int i = 4 * round; i < 4 * round + 4; ++i) {
      if (i >= key_words) {
        uint32_t previous = words_[i - 1];
        if (i % key_words == 0) previous = rounds_.substitute_word(previous, 1) ^ round_constant(i / key_words);
        else if (key_words == 8 && i % 8 == 4) previous = rounds_.substitute_word(previous, 0);
        words_[i] = words_[i - key_words] ^ previous;
      }
      key.column[i % 4] = words_[i];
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
  __device__ __forceinline__ Candidate(const TTableRounds<P>& rounds, const uint32_t (&key)[key_words],
                                       const Prefix<P>& prefix)
      : rounds_(rounds) {
    constexpr int first = Prefix<P>::round;
#pragma unroll
    for (int i = 0; i < key_words; ++i) words_[i] = key[i];
    state_ = prefix.terms ^ prefix.terms_of(rounds, prefix.state ^ round_key(first), Prefix<P>::column, 4);
    state_ = state_ ^ round_key(first + 1);
#pragma unroll
    for (int round = first + 2; round < last - 1; ++round)
      state_ = rounds_.template round<false>(state_, middle_key(round));
  }

  // Most keys are turned away by a part of the ciphertext. A hit agrees in all 128 bits.
  __device__ __forceinline__ bool gives(const Block& ciphertext) {
    const Block key = middle_key(last - 1);
    if constexpr (P::decide == Decide::byte) {
      // Whatever the key size, the last round key opens with a step that rotates and substitutes.
      const uint32_t key_byte = words_[4 * last - key_words] ^ rounds_.substitute_byte(words_[4 * last - 1], 1) ^
                                round_constant(4 * last / key_words);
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
  const TTableRounds<P> rounds{};
  rounds.fill();
  __syncthreads();
  const Share<P> share(keys, uint32_t(start.limb[0] % kLineBlocks<P>));
  const Number origin = line_origin<P>(start);
  uint32_t count = 0;
  for (uint32_t line = share.first; line < share.end;) {
    uint32_t key[key_words];
    count_up(origin, uint64_t(line) * kLineBlocks<P>, key);
    const Prefix<P> prefix(rounds, key, plaintext);
    uint32_t low = uint32_t(origin.limb[0]) + line * kLineBlocks<P>;
    do {  // With the key cache, until the last word wraps.
      key[key_words - 1] = gpu::permute(low | share.slot(0), 0, 0x0123);
      const uint64_t index = share.index(line, 0);
      const bool hit = Candidate<P>(rounds, key, prefix).gives(ciphertext), inside = share.holds(index);
      if (hit && inside) atomicMin(found, static_cast<unsigned long long>(index));
      count += inside;
      ++line, low += kLineBlocks<P>;
    } while (P::key_cache == KeyCache::on && line < share.end && low != 0);
  }
  for (uint32_t apart = 16; apart != 0; apart /= 2) count += __shfl_sync(~0u, count, threadIdx.x % 32 ^ apart);
  if (threadIdx.x % 32 == 0) atomicAdd(tried, static_cast<unsigned long long>(count));
}

}  // namespace aes
