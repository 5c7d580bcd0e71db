// A thread a message: the whole state is in its registers.
#pragma once

#include "chunk.cuh"
#include "keccak.cuh"

namespace sha3 {

// The warp loads its 32 chunks lane by lane, so that neighbouring threads read neighbouring addresses, and
// hands them over in shared memory. The chunks must be of one size.
template <class P>
__device__ __forceinline__ void read_staged(const Chunk<P>& chunk, typename Chunk<P>::Lanes& to) {
  constexpr uint32_t lanes = Chunk<P>::lanes, pitch = lanes | 1;  // An odd pitch has no bank conflicts.
  const uint32_t own = threadIdx.x % 32;
  uint64_t* stage = reinterpret_cast<uint64_t*>(gpu::dynamic_shared()) + (threadIdx.x - own) * pitch;
  const uint64_t address = uint64_t(chunk.data);
#pragma unroll
  for (uint32_t k = 0; k < lanes; ++k) {
    const uint32_t owner = (32 * k + own) / lanes, i = (32 * k + own) % lanes;
    const uint32_t low = __shfl_sync(~0u, uint32_t(address), owner);
    const uint32_t high = __shfl_sync(~0u, uint32_t(address >> 32), owner);
    to[k] = Chunk<P>{reinterpret_cast<const uint8_t*>(uint64_t(high) << 32 | low), chunk.size}.lane(i);
  }
  __syncwarp();
#pragma unroll
  for (uint32_t k = 0; k < lanes; ++k) stage[(32 * k + own) / lanes * pitch + (32 * k + own) % lanes] = to[k];
  __syncwarp();
#pragma unroll
  for (uint32_t i = 0; i < lanes; ++i) to[i] = stage[own * pitch + i];
}

template <class P>
class ThreadState {
  using L = Lane<P::rotation>;
  static constexpr uint32_t rate_lanes = Chunk<P>::lanes;

  L lanes_[kLanes] = {};

 public:
  static constexpr uint32_t threads = 1;

  __device__ __forceinline__ void absorb(const Chunk<P>& chunk, bool aligned) {
    uint64_t values[rate_lanes];
    if constexpr (P::staging == Staging::shared) read_staged(chunk, values);
    else chunk.read(aligned, values);
    values[rate_lanes - 1] ^= uint64_t(chunk.is_last()) << 63;
#pragma unroll
    for (uint32_t i = 0; i < rate_lanes; ++i) lanes_[i] ^= L::of(values[i]);
  }

  __device__ __forceinline__ void round(int number) {
    constexpr Offsets rho = rho_offsets();
    L parities[5], turned[kLanes];
#pragma unroll
    for (int x = 0; x < 5; ++x) {
      parities[x] = column_parity(lanes_[x + 20], lanes_[x + 15], lanes_[x + 10], lanes_[x + 5], lanes_[x]);
    }
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      turned[i] = theta(lanes_[i], parities[(i + 4) % 5], parities[(i + 1) % 5]).rotated(rho.at[i]);
    }
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      const int x = i % 5, y = i / 5;
      lanes_[i] = chi(turned[pi_source(x, y)], turned[pi_source(x + 1, y)], turned[pi_source(x + 2, y)]);
    }
    lanes_[0] ^= round_constants<P::rotation>.at[number];
  }

  __device__ __forceinline__ void squeeze(uint8_t* to, uint32_t size) const {
    constexpr uint32_t count = P::extendable ? rate_lanes : (P::digest_bytes + 7) / 8;
    uint64_t values[count];
#pragma unroll
    for (uint32_t i = 0; i < count; ++i) values[i] = lanes_[i].value();
    store(to, size, values);
  }
};

}  // namespace sha3
