// Which blocks a thread works on, for any grid of 256 threads or more.
//
// The data is cut into lines of 256 blocks. A team of 256 / in_flight threads takes a run of
// consecutive lines, and each member keeps the same slots in every line. CTR starts the data `skew`
// slots into line 0, so that a slot is the counter's last byte and a line shares all the others.
#pragma once

#include "block.cuh"

namespace aes {

constexpr uint32_t kLineBlocks = 256;

template <class P>
class Share {
  static constexpr uint32_t team_size = kLineBlocks / P::in_flight;

  // The spare lines are spread over the whole grid, or the first SMs would get them all. Rounding
  // can only move a boundary, never open a gap: the result grows with `team`, from 0 to `lines`.
  __device__ static uint32_t boundary(uint32_t team, uint32_t teams, uint32_t lines) {
    if (team >= teams) return lines;
    const uint32_t spare = lines % teams, before = uint32_t(float(team) * (float(spare) / float(teams)));
    return lines / teams * team + (before < spare ? before : spare);
  }

  uint64_t blocks_;
  uint32_t skew_, member_;

 public:
  uint32_t first_line, end_line;

  __device__ explicit Share(uint64_t blocks, uint32_t skew = 0) : blocks_(blocks), skew_(skew) {
    const uint64_t thread = uint64_t(blockIdx.x) * P::block_size + threadIdx.x;
    const uint32_t teams = uint32_t(uint64_t(gridDim.x) * P::block_size / team_size);
    const uint32_t lines = uint32_t((skew + blocks + kLineBlocks - 1) / kLineBlocks);
    // A warp is all in one team. Saying so lets the compiler keep the line in uniform registers.
    const uint32_t team = __shfl_sync(~0u, uint32_t(thread / team_size), 0);
    member_ = uint32_t(thread % team_size);
    first_line = boundary(team, teams, lines);
    end_line = boundary(team + 1, teams, lines);
  }

  // Slots turn with the skew, so that a warp's accesses stay aligned with the data.
  __device__ uint32_t slot(int k) const { return (member_ + k * team_size + skew_) % kLineBlocks; }

  // Slots before the start of the data wrap to a huge index, so one comparison guards both ends.
  __device__ uint64_t index(uint32_t line, int k) const {
    return uint64_t(line) * kLineBlocks + int64_t(int32_t(slot(k) - skew_));
  }

  __device__ __forceinline__ void load(const Block* in, uint32_t line, Block (&blocks)[P::in_flight]) const {
#pragma unroll
    for (int k = 0; k < P::in_flight; ++k) blocks[k] = index(line, k) < blocks_ ? in[index(line, k)] : Block{};
  }

  __device__ __forceinline__ void store(Block* out, uint32_t line, const Block (&blocks)[P::in_flight]) const {
#pragma unroll
    for (int k = 0; k < P::in_flight; ++k) {
      if (index(line, k) < blocks_) out[index(line, k)] = blocks[k];
    }
  }
};

}  // namespace aes
