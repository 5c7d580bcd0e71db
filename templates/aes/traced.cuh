// Columns that know which of their bytes differ between neighbouring keys, so that the others are looked up once.
#pragma once

#include "ttable.cuh"

namespace aes {

constexpr int kAllRows = 0xf;

// Once the rounds are unrolled, the sets of rows are constants. Whatever is computed from `kept` alone is the same
// in every line, and the compiler moves it out of the loop.
struct Traced {
  uint32_t now;
  uint32_t kept;  // The same as `now`, but for the moving rows.
  int moving;     // The rows that change from line to line.
  int own;        // The rows that differ between the threads of a warp.

  __device__ static Traced fixed(uint32_t value, int own = 0) { return {value, value, 0, own}; }

  __device__ bool moves(int row) const { return moving >> row & 1; }
};

__device__ __forceinline__ Traced operator^(const Traced& a, const Traced& b) {
  const int moving = a.moving | b.moving;
  return {moving ? a.now ^ b.now : a.kept ^ b.kept, a.kept ^ b.kept, moving, a.own | b.own};
}

template <class P>
struct TracedRounds {
  const TTableRounds<P>& rounds;

  // Where the whole warp asks for one entry, constant memory serves it without the shared-memory pipe.
  __device__ __forceinline__ uint32_t moving_term(const Traced& column, int row) const {
    if (P::key_cache != KeyCache::constant || column.own >> row & 1) return rounds.term(column.now, row);
    return term<1, Rotation::byte_perm>(StaticTables<Memory::constant, false>{}, column.now, row);
  }

  // Row r of the result is the S-box of row r + up.
  __device__ __forceinline__ Traced substitute_word(const Traced& column, int up) const {
    const auto raised = [=](int rows) { return (rows | rows << 4) >> up & kAllRows; };
    if (column.moving == kAllRows) return {rounds.substitute_word(column.now, up), 0, kAllRows, kAllRows};
    Traced result = Traced::fixed(rounds.substitute_word(column.kept, up), raised(column.own));
    result.moving = raised(column.moving);
#pragma unroll
    for (int r = 0; r < 4; ++r) {
      const int row = (r + up) % 4, bare = 4 + (row + 1) % 4;  // That byte of a term is the S-box.
      const uint32_t selector = 0x3210 + ((bare - r) << 4 * r);
      if (column.moves(row)) result.now = gpu::permute(result.now, moving_term(column, row), selector);
    }
    return result;
  }

  // Column c after a middle round.
  __device__ __forceinline__ Traced middle_column(const Traced (&s)[4], int c, const Traced& key) const {
    uint32_t kept = 0, fresh = 0;
    int moving = 0, own = 0;
#pragma unroll
    for (int row = 0; row < 4; ++row) {
      const Traced& source = s[(c + row) % 4];
      if (source.moves(row)) fresh ^= moving_term(source, row), moving = kAllRows;
      else kept ^= rounds.term(source.kept, row);
      if (source.own >> row & 1) own = kAllRows;
    }
    return Traced{kept ^ fresh, kept, moving, own} ^ key;
  }
};

}  // namespace aes
