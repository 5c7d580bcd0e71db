// The T-table method: a look-up does SubBytes and MixColumns for one byte.
#pragma once

#include "sbox.cuh"
#include "tables.cuh"

namespace aes {

template <class P>
class TTableRounds {
  // Shared memory holds these in order. `shared_bytes` in template.toml is the sum of their sizes.
  const Tables<P> tables_{};
  const LastSBox<P, Tables<P>::bytes> sbox_{};

  // ShiftRows: the column from which `row` of column c comes.
  __device__ static uint32_t source(const Block& s, int c, int row) { return s.column[source_column(c, row)]; }

  // A word from which `combine` takes the S-box of the byte in `row`.
  __device__ uint32_t find(uint32_t column, int row) const {
    if constexpr (P::last_round == LastRound::ttable) return tables_.word(0, column, row);
    else return sbox_(byte_of(column, row));
  }

  // An entry of table 0 has the bare S-box in byte 1. For decryption, the XOR of its bytes is the S-box.
  __device__ static uint32_t combine(uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
    if constexpr (P::last_round == LastRound::ttable && P::inverse) {
      const uint32_t low = gpu::permute(a, b, 0x5140) ^ gpu::permute(a, b, 0x7362);
      const uint32_t high = gpu::permute(c, d, 0x5140) ^ gpu::permute(c, d, 0x7362);
      return gpu::permute(low, high, 0x5410) ^ gpu::permute(low, high, 0x7632);
    } else {
      constexpr uint32_t pair = P::last_round == LastRound::ttable ? 0x51 : 0x40;
      return gpu::permute(gpu::permute(a, b, pair), gpu::permute(c, d, pair), 0x5410);
    }
  }

 public:
  static constexpr int bytes = Tables<P>::bytes + LastSBox<P, Tables<P>::bytes>::bytes;
  // With two tables, rows 2 and 3 share one rotation. The key goes in before it, so it must come rotated.
  static constexpr bool turns_keys = P::tables == 2 && P::slice_bytes > 1;

  __device__ static constexpr int source_column(int c, int row) { return (P::inverse ? c + 4 - row : c + row) % 4; }

  __device__ void fill() const {
    tables_.fill();
    sbox_.fill();
  }

  // What the byte in `row` of `column` adds to its next column.
  __device__ uint32_t term(uint32_t column, int row) const {
    return aes::term<P::tables, P::rotation>(tables_, column, row);
  }

  __device__ uint32_t substitute_byte(uint32_t column, int row) const {
    return combine(find(column, row), 0, 0, 0) & 0xff;
  }

  // Row r of the result is the S-box of row r + up.
  __device__ uint32_t substitute_word(uint32_t column, int up) const {
    return combine(find(column, up), find(column, (1 + up) % 4), find(column, (2 + up) % 4),
                   find(column, (3 + up) % 4));
  }

  __device__ uint32_t middle_column(const Block& s, int c, uint32_t key) const {
    const uint32_t near = term(source(s, c, 0), 0) ^ term(source(s, c, 1), 1);
    if constexpr (turns_keys) {
      const uint32_t far = tables_.word(0, source(s, c, 2), 2) ^ tables_.word(1, source(s, c, 3), 3);
      return near ^ rotate<P::rotation>(far ^ key, 2);
    } else {
      return near ^ term(source(s, c, 2), 2) ^ term(source(s, c, 3), 3) ^ key;
    }
  }

  __device__ uint32_t last_column(const Block& s, int c, uint32_t key) const {
    return key ^ combine(find(source(s, c, 0), 0), find(source(s, c, 1), 1), find(source(s, c, 2), 2),
                         find(source(s, c, 3), 3));
  }

  // The first columns of the next state: as many as `key` has.
  template <bool last, int width>
  __device__ __forceinline__ Slice<width> round(const Block& s, Slice<width> key) const {
#pragma unroll
    for (int c = 0; c < key.columns; ++c) {
      key.column[c] = last ? last_column(s, c, key.column[c]) : middle_column(s, c, key.column[c]);
    }
    return key;
  }
};

}  // namespace aes
