// Which blocks a thread works on, for any grid that has a whole team.
#pragma once

#include "block.cuh"

namespace aes {

// A run of consecutive items for each team of `team_size` threads, a whole number of warps.
template <class P, uint32_t team_size>
class Portion {
  // The spare items are spread over the whole grid, or the first SMs would get them all. Rounding
  // can only move a boundary, never open a gap: the result grows with `team`, from 0 to `items`.
  __device__ static uint32_t boundary(uint32_t team, uint32_t teams, uint32_t items) {
    if (team >= teams) return items;
    const uint32_t spare = items % teams, before = uint32_t(float(team) * (float(spare) / float(teams)));
    return items / teams * team + (before < spare ? before : spare);
  }

 public:
  uint32_t first, end, member;

  __device__ explicit Portion(uint32_t items) {
    const uint64_t thread = uint64_t(blockIdx.x) * P::block_size + threadIdx.x;
    const uint32_t teams = uint32_t(uint64_t(gridDim.x) * P::block_size / team_size);
    // Saying that a warp is all in one team lets the compiler use uniform registers.
    const uint32_t team = __shfl_sync(~0u, uint32_t(thread / team_size), 0);
    member = uint32_t(thread % team_size);
    first = boundary(team, teams, items);
    end = boundary(team + 1, teams, items);
  }
};

constexpr uint32_t kLineBlocks = 256;

// The data is cut into lines of 256 blocks. A team takes a run of lines, and each member keeps the
// same slots in every line. CTR and the key search start `skew` slots into line 0, so that a slot is
// the last byte of the counter or key and a line shares all the other bytes.
template <class P>
class Share : public Portion<P, kLineBlocks / P::in_flight * P::lanes> {
  using Slice = SliceOf<P>;
  using Slices = Slice[P::in_flight];

  uint64_t blocks_;
  uint32_t skew_;

 public:
  __device__ explicit Share(uint64_t blocks, uint32_t skew = 0)
      : Share::Portion(uint32_t((skew + blocks + kLineBlocks - 1) / kLineBlocks)), blocks_(blocks), skew_(skew) {}

  // Slots turn with the skew, so that a warp's accesses stay aligned with the data.
  __device__ uint32_t slot(int k) const {
    return (this->member / P::lanes + k * (kLineBlocks / P::in_flight) + skew_) % kLineBlocks;
  }

  // Slots before the start of the data wrap to a huge index, so one comparison guards both ends.
  __device__ uint64_t index(uint32_t line, int k) const {
    return uint64_t(line) * kLineBlocks + int64_t(int32_t(slot(k) - skew_));
  }

  __device__ bool holds(uint64_t index) const { return index < blocks_; }

  __device__ __forceinline__ Slice load(const Slice* in, uint64_t index) const {
    return holds(index) ? in[index * P::lanes + own_part<P>()] : Slice{};
  }

  __device__ __forceinline__ void load(const Slice* in, uint32_t line, Slices& slices) const {
#pragma unroll
    for (int k = 0; k < P::in_flight; ++k) slices[k] = load(in, index(line, k));
  }

  __device__ __forceinline__ void store(Slice* out, uint32_t line, const Slices& slices) const {
#pragma unroll
    for (int k = 0; k < P::in_flight; ++k) {
      if (holds(index(line, k))) out[index(line, k) * P::lanes + own_part<P>()] = slices[k];
    }
  }
};

// The number in slot 0 of `start`'s line.
__device__ __forceinline__ Number line_origin(Number start) {
  start.limb[0] -= start.limb[0] % kLineBlocks;
  return start;
}

}  // namespace aes
