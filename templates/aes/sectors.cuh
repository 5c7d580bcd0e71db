// Where the sectors of XTS lie, and the tweaks of their rows.
#pragma once

#include "tweaks.cuh"

namespace aes {

// A row is what a warp holds with one slice in each lane: 32 blocks, or fewer where lanes share a block.
template <class P>
constexpr uint32_t kRowBlocks = 32 / P::lanes;

template <class P>
__device__ __forceinline__ uint32_t block_in_row() {
  return threadIdx.x % 32 / P::lanes;
}

// The last sector may be short, but has 16 bytes or more.
struct Sectors {
  uint64_t size, bytes;

  __device__ uint32_t count() const { return uint32_t((bytes + size - 1) / size); }
  __device__ bool are_aligned() const { return size % 16 == 0; }
  __device__ bool are_whole_rows() const { return size % 512 == 0; }
  __device__ uint64_t start(uint32_t sector) const { return uint64_t(sector) * uint32_t(size); }

  __device__ uint32_t length(uint32_t sector) const {
    return uint32_t(bytes - start(sector) < size ? bytes - start(sector) : size);
  }

  // Those before the two that ciphertext stealing takes, if it does.
  __device__ uint32_t plain_blocks(uint32_t sector) const {
    const uint32_t own = length(sector);
    return own / 16 - (own % 16 != 0);
  }
};

// A lane's masks as its warp goes through up to 32 sectors of whole rows. Lane l knows the tweak of the l-th.
template <class P>
class RowMasks {
  static constexpr int n = P::in_flight;

  const Block& own_tweak_;
  const uint32_t sector_rows_;
  uint32_t next_sector_ = 0;
  uint32_t rows_left_ = 0;
  Block tweak_ = {};

  __device__ __forceinline__ SliceOf<P> next_row(bool may_start_sector) {
    if (may_start_sector && rows_left_ == 0) {
      tweak_ = times_x(from_lane(own_tweak_, next_sector_++), block_in_row<P>());
      rows_left_ = sector_rows_;
    }
    const SliceOf<P> mask = own_slice<P>(tweak_);
    tweak_ = times_x(tweak_, kRowBlocks<P>);
    --rows_left_;
    return mask;
  }

 public:
  __device__ RowMasks(const Block& own_tweak, uint32_t sector_rows)
      : own_tweak_(own_tweak), sector_rows_(sector_rows) {}

  // The whole warp must call it together.
  __device__ __forceinline__ void next(SliceOf<P> (&masks)[n]) {
    if (sector_rows_ % n == 0) {  // The usual case gets code with one branch.
#pragma unroll
      for (int k = 0; k < n; ++k) masks[k] = next_row(k == 0);
    } else {
#pragma unroll
      for (int k = 0; k < n; ++k) masks[k] = next_row(true);
    }
  }
};

}  // namespace aes
