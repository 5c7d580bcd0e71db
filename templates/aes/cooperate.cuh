// One T-table round of a block that 2, 4 or 16 neighbouring lanes share.
#pragma once

#include "ttable.cuh"

namespace aes {

template <bool last, class P>
__device__ __forceinline__ SliceOf<P> round_together(const TTableRounds<P>& rounds, SliceOf<P> s, SliceOf<P> key) {
  const uint32_t part = own_part<P>();
  if constexpr (P::slice_bytes == 1) {
    // A lane looks up one byte, and the four lanes of a column add up what they found.
    const int row = part % 4;
    const uint32_t column =
        __shfl_sync(~0u, uint32_t(s.column[0]) << 8 * row, 4 * rounds.source_column(part / 4, row) + row, 16);
    if constexpr (last) {
      return key ^ Slice<1>{{uint8_t(rounds.substitute_byte(column, row))}};
    } else {
      uint32_t sum = rounds.term(column, row);
      sum ^= __shfl_sync(~0u, sum, part ^ 1, 16);
      sum ^= __shfl_sync(~0u, sum, part ^ 2, 16);
      return key ^ Slice<1>{{uint8_t(byte_of(sum, row))}};
    }
  } else {
    // A round treats all columns alike, so each lane can number them from its own.
    Block view;
#pragma unroll
    for (int c = 0; c < 4; ++c) {
      const uint32_t own = s.column[c % s.columns];
      view.column[c] = c < s.columns ? own : __shfl_sync(~0u, own, part + c / s.columns, P::lanes);
    }
    return rounds.template round<last>(view, key);
  }
}

}  // namespace aes
