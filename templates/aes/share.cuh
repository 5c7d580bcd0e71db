// Which blocks a thread works on, for any grid that has a whole team.
#pragma once

#include "block.cuh"
#include "policy.cuh"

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
    const uint64_t thread = uint64_t(blockIdx.x) * P::workers + threadIdx.x % P::workers;
    const uint32_t teams = uint32_t(uint64_t(gridDim.x) * P::workers / team_size);
    // Saying that a warp is all in one team lets the compiler use uniform registers.
    const uint32_t team = __shfl_sync(~0u, uint32_t(thread / team_size), 0);
    member = uint32_t(thread % team_size);
    first = boundary(team, teams, items);
    end = boundary(team + 1, teams, items);
  }
};

template <class P>
constexpr uint32_t kLineBlocks = P::in_flight > 8 ? 32 * P::in_flight : 256;

// At the start of shared memory. Each thread has a row, with a block of padding against bank conflicts.
template <class P>
constexpr int kStagingBytes = P::staging == Staging::shared ? P::block_size * (P::in_flight + 1) * 16 : 0;

// The data is cut into lines of 256 blocks, or more if a warp holds more. A team takes a run of lines, and each
// member keeps the same slots in every line. CTR and the key search start `skew` slots into line 0, so that a
// slot is the end of the counter or key and a line shares all the rest.
template <class P>
class Share : public Portion<P, kLineBlocks<P> / P::in_flight * P::lanes> {
  using Slice = SliceOf<P>;
  using Slices = Slice[P::in_flight];
  static constexpr uint32_t n = P::in_flight, line_blocks = kLineBlocks<P>;
  static constexpr bool staged = P::staging == Staging::shared;
  // Addresses and guards are computed on the pipe that bounds this method, so it does without them where it can.
  static constexpr bool frugal = P::method == Method::bitsliced;
  static constexpr bool skips_guards = frugal || P::workers != P::block_size;

  uint64_t blocks_;
  uint32_t skew_;

  // The slot of a member's k-th access. Turning slots with the skew keeps a warp's accesses aligned with the data.
  __device__ uint32_t accessed(uint32_t member, uint32_t k) const {
    const uint32_t plain = member / P::lanes + k * (line_blocks / n);
    return frugal ? plain : (plain + skew_) % line_blocks;
  }

  __device__ bool needs_no_guard(uint32_t line) const {
    return skips_guards && line != 0 && line < blocks_ / line_blocks;
  }

  // The k-th access, in a line that needs no guard.
  template <class T>
  __device__ __forceinline__ T& at(T* data, uint32_t line, int k) const {
    if constexpr (frugal) return (data + index(line, 0))[k * (line_blocks / n)];
    else return (data + uint64_t(line) * line_blocks)[int32_t(accessed(this->member, k) - skew_)];
  }

  // Staging gives a lane n neighbours, in place of every 32nd of its warp's blocks.
  template <bool to_neighbours>
  __device__ __forceinline__ static void redistribute(Slices& slices) {
    const uint32_t lane = threadIdx.x % 32;
    Slice* rows = reinterpret_cast<Slice*>(gpu::dynamic_shared()) + (threadIdx.x - lane) * (n + 1);
    const auto place = [=](bool neighbours, uint32_t k) {
      const uint32_t i = neighbours ? lane * n + k : 32 * k + lane;
      return rows + i + i / n;
    };
#pragma unroll
    for (uint32_t k = 0; k < n; ++k) *place(!to_neighbours, k) = slices[k];
    __syncwarp();
#pragma unroll
    for (uint32_t k = 0; k < n; ++k) slices[k] = *place(to_neighbours, k);
    __syncwarp();
  }

 public:
  __device__ explicit Share(uint64_t blocks, uint32_t skew = 0)
      : Share::Portion(uint32_t((skew + blocks + line_blocks - 1) / line_blocks)), blocks_(blocks), skew_(skew) {}

  // Of the k-th block that this thread holds.
  __device__ uint32_t slot(int k) const {
    const uint32_t lane = this->member % 32, i = lane * n + k;
    return staged ? accessed(this->member - lane + i % 32, i / 32) : accessed(this->member, k);
  }

  // Of the k-th access. Slots before the start of the data wrap to a huge index, so one comparison guards both ends.
  __device__ uint64_t index(uint32_t line, int k) const {
    const uint64_t start = uint64_t(line) * line_blocks;
    if constexpr (frugal) return start + this->member - skew_ + k * (line_blocks / n);
    else return start + int64_t(int32_t(accessed(this->member, k) - skew_));
  }

  __device__ bool holds(uint64_t index) const { return index < blocks_; }

  __device__ __forceinline__ Slice load(const Slice* in, uint64_t index) const {
    return holds(index) ? in[index * P::lanes + own_part<P>()] : Slice{};
  }

  __device__ __forceinline__ void load(const Slice* in, uint32_t line, Slices& slices) const {
    if (needs_no_guard(line)) {
#pragma unroll
      for (int k = 0; k < P::in_flight; ++k) slices[k] = at(in, line, k);
    } else {
#pragma unroll
      for (int k = 0; k < P::in_flight; ++k) slices[k] = load(in, index(line, k));
    }
    if constexpr (staged) redistribute<true>(slices);
  }

  __device__ __forceinline__ void store(Slice* out, uint32_t line, Slices& slices) const {
    if constexpr (staged) redistribute<false>(slices);
    if (needs_no_guard(line)) {
#pragma unroll
      for (int k = 0; k < P::in_flight; ++k) at(out, line, k) = slices[k];
    } else {
#pragma unroll
      for (int k = 0; k < P::in_flight; ++k) {
        if (holds(index(line, k))) out[index(line, k) * P::lanes + own_part<P>()] = slices[k];
      }
    }
  }
};

// The number in slot 0 of `start`'s line.
template <class P>
__device__ __forceinline__ Number line_origin(Number start) {
  start.limb[0] -= start.limb[0] % kLineBlocks<P>;
  return start;
}

}  // namespace aes
