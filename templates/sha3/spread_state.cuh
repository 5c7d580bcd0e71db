// A warp or a block a message: each of 25 threads holds one lane, and seven more follow along.
#pragma once

#include "chunk.cuh"
#include "keccak.cuh"

namespace sha3 {

__device__ const Offsets rho_table = rho_offsets();

// One value from each thread, for all to read. `step` counts the three exchanges of a round.
template <class L, Method method>
struct Exchange;

template <class L>
struct Exchange<L, Method::warp> {
  const L own;

  __device__ Exchange(L value, int) : own(value) {}

  __device__ L operator[](uint32_t i) const { return {__shfl_sync(~0u, own.a, i), __shfl_sync(~0u, own.b, i)}; }
};

// Each step has its own array, so one barrier a step is enough.
template <class L>
struct Exchange<L, Method::block> {
  L* const all;

  __device__ Exchange(L value, int step) : all(reinterpret_cast<L*>(gpu::dynamic_shared()) + 32 * step) {
    all[threadIdx.x] = value;
    __syncthreads();
  }

  __device__ L operator[](uint32_t i) const { return all[i]; }
};

template <class P>
class SpreadState {
  using L = Lane<P::rotation>;
  using All = Exchange<L, P::method>;

  const uint32_t own_ = threadIdx.x % 32, x_ = own_ % 5, y_ = own_ / 5 % 5;
  const uint32_t rho_ = rho_table.at[x_ + 5 * y_];
  L lane_ = {};

 public:
  static constexpr uint32_t threads = 32;

  __device__ __forceinline__ void absorb(const Chunk<P>& chunk, bool) {
    const bool closes = chunk.is_last() && own_ == chunk.lanes - 1;
    if (own_ < chunk.lanes) lane_ ^= L::of(chunk.lane(own_) ^ uint64_t(closes) << 63);
  }

  __device__ __forceinline__ void round(int number) {
    const All lanes(lane_, 0);
    const auto below = [&](uint32_t rows) { return lanes[x_ + 5 * ((y_ + rows) % 5)]; };
    const L a = below(1), b = below(2), c = below(3), d = below(4);
    const All parities(column_parity(lane_, a, b, c, d), 1);
    const L left = parities[(x_ + 4) % 5], right = parities[(x_ + 1) % 5];
    const All turned(theta(lane_, left, right).rotated(rho_), 2);
    const L here = turned[pi_source(x_, y_)], next = turned[pi_source(x_ + 1, y_)];
    lane_ = chi(here, next, turned[pi_source(x_ + 2, y_)]);
    if (own_ == 0) lane_ ^= round_constants<P::rotation>.at[number];
  }

  __device__ __forceinline__ void squeeze(uint8_t* to, uint32_t size) const {
    const uint64_t value[1] = {lane_.value()};
    if (8 * own_ < size) store(to + 8 * own_, size - 8 * own_ < 8 ? size - 8 * own_ : 8, value);
  }
};

}  // namespace sha3
