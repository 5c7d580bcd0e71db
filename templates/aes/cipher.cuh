// AES encryption by T-tables.
#pragma once

#include "round_keys.cuh"
#include "sbox.cuh"
#include "tables.cuh"

namespace aes {

template <class P>
class Cipher {
  // Shared memory holds these in order. `shared_bytes` in template.toml is the sum of their sizes.
  using LastSBox = SBoxTable<P, Tables<P>::bytes>;
  const Tables<P> tables_{};
  const LastSBox sbox_{};
  const RoundKeys<P, Tables<P>::bytes + LastSBox::bytes> keys_;

  // ShiftRows: the column from which `row` of column c comes.
  __device__ static uint32_t source(const Block& s, int c, int row) { return s.column[(c + row) % 4]; }

  __device__ uint32_t mix_column(const Block& s, int c, int round) const {
    if constexpr (P::tables == 2) {  // Rows 2 and 3 share one rotation.
      const uint32_t far = tables_.word(0, source(s, c, 2), 2) ^ tables_.word(1, source(s, c, 3), 3);
      return term(source(s, c, 0), 0) ^ term(source(s, c, 1), 1) ^
             rotate<P::rotation>(far ^ keys_.turned(round, c), 2);
    } else {
      return term(source(s, c, 0), 0) ^ term(source(s, c, 1), 1) ^ term(source(s, c, 2), 2) ^
             term(source(s, c, 3), 3) ^ keys_.word(round, c);
    }
  }

  __device__ uint32_t last_column(const Block& s, int c) const {
    constexpr bool from_ttable = P::last_round == LastRound::ttable;
    uint32_t found[4];
#pragma unroll
    for (int row = 0; row < 4; ++row) {
      if constexpr (from_ttable) found[row] = tables_.word(0, source(s, c, row), row);
      else found[row] = sbox_(byte_of(source(s, c, row), row));
    }
    constexpr uint32_t pair = from_ttable ? 0x51 : 0x40;  // Byte 1 of a table-0 entry is the bare S-box.
    const uint32_t low = gpu::permute(found[0], found[1], pair), high = gpu::permute(found[2], found[3], pair);
    return gpu::permute(low, high, 0x5410) ^ keys_.word(P::rounds, c);
  }

 public:
  // Every thread of the block must construct one.
  __device__ explicit Cipher(const Schedule& schedule) : keys_(schedule) {
    tables_.fill();
    sbox_.fill();
    keys_.fill();
    __syncthreads();
  }

  __device__ uint32_t term(uint32_t column, int row) const {
    return aes::term<P::tables, P::rotation>(tables_, column, row);
  }

  // Round 0 only adds the key, and the last round does not mix.
  __device__ __forceinline__ Block apply_round(const Block& s, int round) const {
    Block next;
#pragma unroll
    for (int c = 0; c < 4; ++c) {
      next.column[c] = round == 0           ? s.column[c] ^ keys_.word(0, c)
                       : round == P::rounds ? last_column(s, c)
                                            : mix_column(s, c, round);
    }
    return next;
  }

  // Takes n independent blocks from round `first` to the end, side by side.
  template <int first = 0, int n>
  __device__ __forceinline__ void encrypt(Block (&blocks)[n]) const {
#pragma unroll
    for (int round = first; round <= P::rounds; ++round) {
#pragma unroll
      for (int k = 0; k < n; ++k) blocks[k] = apply_round(blocks[k], round);
    }
  }
};

}  // namespace aes
